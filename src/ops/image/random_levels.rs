//! Ops that map each level of a channel to another, at random: `random_invert`,
//! `random_posterize`, `random_autocontrast` and `random_equalize`.

use serde::Deserialize;

use super::colour_image;
use super::pixels::effects::Effect;
use crate::ops::arguments::{check_probability, half, require};
use crate::types::{Result, ValueType};
use crate::{Op, Sample, Value};

/// The image, which has `effect` with probability `p`.
pub(super) fn by_chance<'a>(
    p: f64,
    effect: Effect,
    value: Value<'a>,
    sample: &mut Sample<'a>,
) -> Result<Value<'a>> {
    let image = value.into_image(sample)?;
    Ok(if sample.rng().chance(p) { image.with_effect(effect, sample)? } else { image }.into())
}

/// Declares an op whose only argument is the chance of its effect.
macro_rules! random_effect {
    ($(#[$doc:meta])* $op:ident, $effect:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $op {
            p: f64,
        }

        impl $op {
            /// Changes half of the images.
            pub fn new() -> Self {
                Self { p: half() }
            }

            setters! {
                /// The chance of a change.
                p: f64,
            }
        }

        default_is_new!($op);

        impl Op for $op {
            fn output(&self, input: &ValueType) -> Result<ValueType> {
                check_probability(self.p)?;
                colour_image(input).map(ValueType::Image)
            }

            fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
                by_chance(self.p, $effect, value, sample)
            }

            fn is_random(&self) -> bool {
                true
            }
        }

        lazy_op!($op);
    };
}

random_effect! {
    /// Replaces each level with 255 less it, at random.
    RandomInvert, Effect::INVERT
}

random_effect! {
    /// Stretches each channel's levels from black to white, at random.
    RandomAutocontrast, Effect::Autocontrast
}

random_effect! {
    /// Flattens each channel's histogram, at random.
    RandomEqualize, Effect::Equalize
}

/// Keeps only the upper bits of each level, at random.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomPosterize {
    bits: u32,
    #[serde(default = "half")]
    p: f64,
}

impl RandomPosterize {
    /// Keeps from 0 to 8 bits in half of the images.
    pub fn new(bits: u32) -> Self {
        Self { bits, p: half() }
    }

    setters! {
        /// The chance of a change.
        p: f64,
    }
}

impl Op for RandomPosterize {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        require(self.bits <= 8, || format!("bits must be from 0 to 8, not {}", self.bits))?;
        check_probability(self.p)?;
        colour_image(input).map(ValueType::Image)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        by_chance(self.p, Effect::Posterize(self.bits as u8), value, sample)
    }

    fn is_random(&self) -> bool {
        true
    }
}

lazy_op!(RandomPosterize);
