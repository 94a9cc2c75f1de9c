//! `random_photometric_distort`.

use serde::Deserialize;

use super::color_jitter::check_ranges;
use super::colour_image;
use super::interval::draw;
use super::pixels::effects::Effect;
use crate::ops::arguments::{check_probability, half};
use crate::types::{Result, ValueType};
use crate::{Op, Sample, Value};

/// SSD's distortion: changes brightness, contrast, saturation and hue, and shuffles the colour
/// channels, each by its own chance.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RandomPhotometricDistort {
    brightness: (f64, f64),
    contrast: (f64, f64),
    saturation: (f64, f64),
    hue: (f64, f64),
    p: f64,
}

impl RandomPhotometricDistort {
    /// Has the ranges of SSD's paper.
    pub fn new() -> Self {
        let (brightness, hue) = ((0.875, 1.125), (-0.05, 0.05));
        Self { brightness, contrast: (0.5, 1.5), saturation: (0.5, 1.5), hue, p: half() }
    }

    setters! {
        /// The range of the factor.
        brightness: (f64, f64),
        /// The range of the factor.
        contrast: (f64, f64),
        /// The range of the factor.
        saturation: (f64, f64),
        /// The range of the turn. A full circle is 1.
        hue: (f64, f64),
        /// The chance of each change.
        p: f64,
    }
}

default_is_new!(RandomPhotometricDistort);

impl Op for RandomPhotometricDistort {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let image = colour_image(input)?;
        let factors = [self.brightness, self.contrast, self.saturation];
        check_ranges(factors.map(Into::into), self.hue.into())?;
        check_probability(self.p)?;
        Ok(ValueType::Image(image))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (mut image, rng) = (value.into_image(sample)?, sample.rng());
        let mut amount = |range| rng.chance(self.p).then(|| draw(range, rng));
        let mut factor = |range| amount(range).map(|factor| factor as f32);
        let brightness = factor(self.brightness).map(Effect::Brightness);
        let contrast = factor(self.contrast).map(Effect::Contrast);
        let saturation = factor(self.saturation).map(Effect::Saturation);
        let hue = amount(self.hue).map(Effect::hue);
        let (early, late) = if rng.chance(0.5) { (contrast, None) } else { (None, contrast) };
        let shuffle = rng
            .chance(self.p)
            .then(|| Effect::Permute([rng.below(3) as usize, 1 + rng.below(2) as usize]));
        for effect in [brightness, early, saturation, hue, late, shuffle].into_iter().flatten() {
            image = image.with_effect(effect, sample)?;
        }
        Ok(image.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

lazy_op!(RandomPhotometricDistort);
