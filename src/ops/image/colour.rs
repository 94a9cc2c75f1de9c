//! `color_jitter`, `grayscale`, `random_grayscale` and `random_solarize`.

use serde::Deserialize;

use super::arguments::{Interval, draw};
use super::colour_image;
use super::pixels::effects::Effect;
use crate::ops::arguments::{check_probability, require};
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{ImageType, Result, ValueType};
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

impl Op for ColorJitter {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let image = colour_image(input)?;
        let Self { brightness, contrast, saturation, hue, p } = *self;
        for (name, range) in
            [("brightness", brightness), ("contrast", contrast), ("saturation", saturation)]
        {
            range.check(name)?;
            if let Interval::Between(low, high) = range {
                require(low >= 0.0, || {
                    format!("{name} cannot be negative, as in ({low}, {high})")
                })?;
            }
        }
        hue.check("hue")?;
        let (low, high) = hue.around(0.0);
        require(-0.5 <= low && high <= 0.5, || {
            format!("hue must stay from -0.5 to 0.5, not ({low}, {high})")
        })?;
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
            (hue != (0.0, 0.0)).then(|| Effect::Hue((draw(hue, rng) * 255.0) as i32 as u8)),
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

impl BuiltIn for ColorJitter {
    fn roles(&self) -> Roles<'_> {
        Roles::lazy()
    }
}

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

impl BuiltIn for Grayscale {
    fn roles(&self) -> Roles<'_> {
        Roles::lazy()
    }
}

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

impl BuiltIn for RandomGrayscale {
    fn roles(&self) -> Roles<'_> {
        Roles::lazy()
    }
}

/// Inverts the levels from a threshold up, at random.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomSolarize {
    threshold: f64,
    #[serde(default = "default_p")]
    p: f64,
}

fn default_p() -> f64 {
    0.5
}

impl RandomSolarize {
    /// The threshold is a level, from 0 to 256. Half of the images are changed.
    pub fn new(threshold: f64) -> Self {
        Self { threshold, p: default_p() }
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

impl BuiltIn for RandomSolarize {
    fn roles(&self) -> Roles<'_> {
        Roles::lazy()
    }
}
