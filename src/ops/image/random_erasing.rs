//! `random_erasing`.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::pixels::effects::{Paint, Patch};
use super::{Interval, suits_channels};
use crate::codec::pixels::sample_value;
use crate::ops::arguments::{check_probability, one_or_more, require};
use crate::types::{Error, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

const MAX_TRIES: usize = 10;
const MAX_COUNT: u32 = 100;

/// What an erased rectangle holds, in the units of the image at that point.
#[derive(Clone, Debug, PartialEq)]
pub enum Erasure {
    /// One value for all channels, or one for each.
    Values(Vec<f64>),
    /// Standard normal noise. A spec calls it `"random"`.
    Random,
}

impl From<f64> for Erasure {
    fn from(value: f64) -> Self {
        Self::Values(vec![value])
    }
}

impl<const N: usize> From<[f64; N]> for Erasure {
    fn from(values: [f64; N]) -> Self {
        Self::Values(values.into())
    }
}

impl<'de> Deserialize<'de> for Erasure {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            word if word == "random" => Ok(Self::Random),
            numbers => one_or_more(numbers)
                .map(Self::Values)
                .map_err(|_| D::Error::custom("expected a number, a list of them, or \"random\"")),
        }
    }
}

/// Paints over a rectangle of random area and aspect ratio, before or after `normalize`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RandomErasing {
    p: f64,
    scale: (f64, f64),
    ratio: (f64, f64),
    value: Erasure,
    max_count: u32,
    per_pixel: bool,
}

impl RandomErasing {
    /// Puts zeros in half of the images.
    pub fn new() -> Self {
        let (scale, ratio) = ((0.02, 0.33), (0.3, 3.3));
        Self { p: 0.5, scale, ratio, value: 0.0.into(), max_count: 1, per_pixel: true }
    }

    setters! {
        /// The chance of a rectangle.
        p: f64,
        /// The least and the most of the image's area. 0.02 to 0.33 by default.
        scale: (f64, f64),
        /// The least and the most of height over width. 0.3 to 3.3 by default.
        ratio: (f64, f64),
        /// What the rectangle holds.
        value: impl Into<Erasure>,
        /// As in timm, there are from 1 to this many rectangles, which share the area.
        max_count: u32,
        /// Whether [`Erasure::Random`] draws for each pixel, or one colour for the rectangle.
        per_pixel: bool,
    }

    /// One of `count` rectangles.
    fn draw(&self, (height, width): (u32, u32), count: u32, rng: &mut Rng) -> Option<Patch> {
        let round = |side: f64| side.round_ties_even() as u32;
        let mut sizes = (0..MAX_TRIES).map(|_| {
            let area =
                f64::from(height) * f64::from(width) * rng.uniform(self.scale.0, self.scale.1);
            let area = area / f64::from(count);
            let ratio = libm::exp(rng.uniform(libm::log(self.ratio.0), libm::log(self.ratio.1)));
            (round((area * ratio).sqrt()), round((area / ratio).sqrt()))
        });
        let size = sizes.find(|size| size.0 < height && size.1 < width)?;
        let top = rng.below(u64::from(height - size.0) + 1) as u32;
        let left = rng.below(u64::from(width - size.1) + 1) as u32;
        let paint = match &self.value {
            Erasure::Values(values) => {
                Paint::Flat(std::array::from_fn(|channel| values[channel % values.len()]))
            }
            Erasure::Random if self.per_pixel => Paint::Noise(rng.bits()),
            Erasure::Random => Paint::RandomColour(rng.bits()),
        };
        (size.0 > 0 && size.1 > 0).then_some(Patch { top, left, size, paint })
    }

    /// Fails with a cause if the number of values does not suit so many channels.
    fn check_channels(&self, channels: Option<usize>) -> Result<(), String> {
        let Erasure::Values(values) = &self.value else { return Ok(()) };
        let given = values.len();
        let why = match given {
            5.. => "over 4 channels must share one",
            _ if suits_channels(given, channels) => return Ok(()),
            _ => "needs one, or one for each channel",
        };
        Err(format!("value has {given} numbers, but {why}"))
    }
}

default_is_new!(RandomErasing);

impl Op for RandomErasing {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let (image, Self { scale, ratio, .. }) = (input.as_image()?, self);
        check_probability(self.p)?;
        require(0.0 <= scale.0 && scale.1 <= 1.0, || {
            format!("scale must stay from 0 to 1, not {scale:?}")
        })?;
        require(ratio.0 > 0.0, || format!("ratio must be above 0, not {ratio:?}"))?;
        Interval::from(*scale).check("scale")?;
        Interval::from(*ratio).check("ratio")?;
        require((1..=MAX_COUNT).contains(&self.max_count), || {
            format!("max_count must be from 1 to {MAX_COUNT}, not {}", self.max_count)
        })?;
        require(self.per_pixel || self.value == Erasure::Random, || {
            "per_pixel can only be turned off with value=\"random\"".into()
        })?;
        self.check_channels(image.channels).map_err(Error::spec)?;
        if let Erasure::Values(values) = &self.value {
            let (least, most) = sample_value::range(image.dtype);
            require(values.iter().all(|value| (least..=most).contains(value)), || {
                format!("{} cannot hold the value {values:?}", image.dtype)
            })?;
        }
        Ok(ValueType::Image(image))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (mut image, rng) = (value.into_image(sample)?, sample.rng());
        self.check_channels(Some(image.channels())).map_err(Error::data)?;
        let count = match self.max_count {
            _ if !rng.chance(self.p) => 0,
            1 => 1,
            most => 1 + rng.below(most.into()) as u32,
        };
        for _ in 0..count {
            if let Some(patch) = self.draw(image.size(), count, sample.rng()) {
                image = patch.apply(image, sample)?;
            }
        }
        Ok(image.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

lazy_op!(RandomErasing);
