//! `random_adjust_sharpness`.

use serde::Deserialize;

use super::colour_image;
use super::pixels::effects::Effect;
use super::random_levels::by_chance;
use crate::ops::arguments::{check_probability, half, require};
use crate::types::{Result, ValueType};
use crate::{Op, Sample, Value};

/// Sharpens or blurs by a fixed factor, at random.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomAdjustSharpness {
    sharpness_factor: f64,
    #[serde(default = "half")]
    p: f64,
}

impl RandomAdjustSharpness {
    /// A factor of 0 blurs, 1 does nothing and 2 sharpens. Half of the images are changed.
    pub fn new(sharpness_factor: f64) -> Self {
        Self { sharpness_factor, p: half() }
    }

    setters! {
        /// The chance of a change.
        p: f64,
    }
}

impl Op for RandomAdjustSharpness {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let factor = self.sharpness_factor;
        require(factor >= 0.0 && (factor as f32).is_finite(), || {
            format!("sharpness_factor must be a float32 of 0 or more, not {factor:?}")
        })?;
        check_probability(self.p)?;
        colour_image(input).map(ValueType::Image)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        by_chance(self.p, Effect::Sharpness(self.sharpness_factor as f32), value, sample)
    }

    fn is_random(&self) -> bool {
        true
    }
}

lazy_op!(RandomAdjustSharpness);
