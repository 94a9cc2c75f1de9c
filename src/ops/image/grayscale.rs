//! `grayscale` and `random_grayscale`.

use serde::Deserialize;

use super::colour_image;
use super::pixels::effects::Effect;
use crate::ops::arguments::{check_probability, require};
use crate::types::{ImageType, Result, ValueType};
use crate::{Op, Sample, Value};

/// Keeps only the luma. Alpha is dropped.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grayscale {
    num_output_channels: usize,
}

impl Grayscale {
    /// Gives one channel.
    pub fn new() -> Self {
        Self { num_output_channels: 1 }
    }

    setters! {
        /// 1, or 3 that are alike.
        num_output_channels: usize,
    }
}

default_is_new!(Grayscale);

impl Op for Grayscale {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let (image, channels) = (colour_image(input)?, self.num_output_channels);
        require(matches!(channels, 1 | 3), || {
            format!("num_output_channels must be 1 or 3, not {channels}")
        })?;
        Ok(ValueType::Image(ImageType { channels: Some(channels), ..image }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let grey = Effect::Grey { channels: self.num_output_channels };
        Ok(value.into_image(sample)?.with_effect(grey, sample)?.into())
    }
}

lazy_op!(Grayscale);

/// Replaces each colour with its luma, at random. The number of channels stays.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RandomGrayscale {
    p: f64,
}

impl RandomGrayscale {
    /// Greys a tenth of the images.
    pub fn new() -> Self {
        Self { p: 0.1 }
    }

    setters! {
        /// The chance of grey.
        p: f64,
    }
}

default_is_new!(RandomGrayscale);

impl Op for RandomGrayscale {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        check_probability(self.p)?;
        colour_image(input).map(ValueType::Image)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        if !sample.rng().chance(self.p) || image.channels() < 3 {
            return Ok(image.into());
        }
        Ok(image.with_effect(Effect::Grey { channels: image.channels() }, sample)?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

lazy_op!(RandomGrayscale);
