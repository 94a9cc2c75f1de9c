//! `random_solarize`.

use serde::Deserialize;

use super::colour_image;
use super::pixels::effects::Effect;
use crate::ops::arguments::{check_probability, half, require};
use crate::types::{Result, ValueType};
use crate::{Op, Sample, Value};

/// Inverts the levels from a threshold up, at random.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomSolarize {
    threshold: f64,
    #[serde(default = "half")]
    p: f64,
}

impl RandomSolarize {
    /// The threshold is a level, from 0 to 256. Half of the images are changed.
    pub fn new(threshold: f64) -> Self {
        Self { threshold, p: half() }
    }

    setters! {
        /// The chance of a change.
        p: f64,
    }
}

impl Op for RandomSolarize {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        require((0.0..=256.0).contains(&self.threshold), || {
            format!("threshold must be a level from 0 to 256, not {}", self.threshold)
        })?;
        check_probability(self.p)?;
        colour_image(input).map(ValueType::Image)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        if !sample.rng().chance(self.p) || self.threshold > 255.0 {
            return Ok(image.into());
        }
        Ok(image.with_effect(Effect::Solarize(self.threshold.ceil() as u8), sample)?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

lazy_op!(RandomSolarize);
