//! `color_jitter`.

use serde::Deserialize;

use super::colour_image;
use super::interval::{Interval, draw};
use super::pixels::effects::Effect;
use crate::ops::arguments::{check_probability, require};
use crate::types::{Result, ValueType};
use crate::{Op, Sample, Value};

/// Changes brightness, contrast, saturation and hue by random amounts, in a random order.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ColorJitter {
    brightness: Interval,
    contrast: Interval,
    saturation: Interval,
    hue: Interval,
    p: f64,
}

impl ColorJitter {
    /// Changes nothing, until a range is set.
    pub fn new() -> Self {
        let none = Interval::One(0.0);
        Self { brightness: none, contrast: none, saturation: none, hue: none, p: 1.0 }
    }

    setters! {
        /// The range of the factor, or how far it may lie from 1.
        brightness: impl Into<Interval>,
        /// The range of the factor, or how far it may lie from 1.
        contrast: impl Into<Interval>,
        /// The range of the factor, or how far it may lie from 1.
        saturation: impl Into<Interval>,
        /// The range of the turn, or how far it may go either way. A full circle is 1.
        hue: impl Into<Interval>,
        /// The chance that anything is changed.
        p: f64,
    }
}

default_is_new!(ColorJitter);

/// Checks the ranges of brightness, contrast and saturation, and that of the hue.
pub(super) fn check_ranges(factors: [Interval; 3], hue: Interval) -> Result<()> {
    for (name, range) in ["brightness", "contrast", "saturation"].into_iter().zip(factors) {
        range.check(name)?;
        if let Interval::Between(low, high) = range {
            require(low >= 0.0, || format!("{name} cannot be negative, as in ({low}, {high})"))?;
        }
    }
    hue.check("hue")?;
    let (low, high) = hue.around(0.0);
    require(-0.5 <= low && high <= 0.5, || {
        format!("hue must stay from -0.5 to 0.5, not ({low}, {high})")
    })
}

impl Op for ColorJitter {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let image = colour_image(input)?;
        let Self { brightness, contrast, saturation, hue, p } = *self;
        check_ranges([brightness, contrast, saturation], hue)?;
        check_probability(p)?;
        Ok(ValueType::Image(image))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (mut image, rng) = (value.into_image(sample)?, sample.rng());
        if !rng.chance(self.p) {
            return Ok(image.into());
        }
        let mut factor = |range: Interval| {
            let (low, high) = range.around(1.0);
            Some(draw((low.max(0.0), high), rng) as f32).filter(|&factor| factor != 1.0)
        };
        let hue = self.hue.around(0.0);
        let mut effects = [
            factor(self.brightness).map(Effect::Brightness),
            factor(self.contrast).map(Effect::Contrast),
            factor(self.saturation).map(Effect::Saturation),
            (hue != (0.0, 0.0)).then(|| Effect::hue(draw(hue, rng))),
        ];
        (1..4).for_each(|last| effects.swap(last, rng.below(last as u64 + 1) as usize));
        for effect in effects.into_iter().flatten() {
            image = image.with_effect(effect, sample)?;
        }
        Ok(image.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

lazy_op!(ColorJitter);
