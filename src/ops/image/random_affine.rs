//! `random_affine`.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::interval::{Interval, draw};
use super::pixels::effects::Warp;
use super::warp::{RandomWarp, check_warp, nearest};
use super::{Fill, Interpolation, unscaled_image};
use crate::ops::arguments::{one_or_more, require};
use crate::types::{Result, Rng, ValueType};
use crate::{Op, Sample, Value};

/// Degrees of shear: one number or `(low, high)` along x, or `(low x, high x, low y, high y)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shear([Interval; 2]);

impl<T: Into<Interval>> From<T> for Shear {
    fn from(along_x: T) -> Self {
        Self([along_x.into(), Interval::One(0.0)])
    }
}

impl From<(f64, f64, f64, f64)> for Shear {
    fn from((low_x, high_x, low_y, high_y): (f64, f64, f64, f64)) -> Self {
        Self([(low_x, high_x).into(), (low_y, high_y).into()])
    }
}

impl<'de> Deserialize<'de> for Shear {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match one_or_more::<f64, D>(deserializer)?[..] {
            [radius] => Ok(radius.into()),
            [low, high] => Ok((low, high).into()),
            [low_x, high_x, low_y, high_y] => Ok((low_x, high_x, low_y, high_y).into()),
            _ => Err(D::Error::custom("expected 1, 2 or 4 numbers")),
        }
    }
}

/// Turns an image clockwise, and shifts, scales and shears it, all at random. Its size stays.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomAffine {
    degrees: Interval,
    translate: Option<(f64, f64)>,
    scale: Option<(f64, f64)>,
    shear: Option<Shear>,
    #[serde(default = "nearest")]
    interpolation: Interpolation,
    #[serde(default)]
    fill: Fill,
    center: Option<(f64, f64)>,
}

impl RandomAffine {
    /// One number allows that many degrees either way.
    pub fn new(degrees: impl Into<Interval>) -> Self {
        Self {
            degrees: degrees.into(),
            translate: None,
            scale: None,
            shear: None,
            interpolation: nearest(),
            fill: Fill::default(),
            center: None,
        }
    }

    setters! {
        /// The longest shift either way, as shares of the width and of the height.
        translate: (f64, f64),
        /// The least and the most that the image is magnified by.
        scale: (f64, f64),
        /// The filter. Nearest by default.
        interpolation: Interpolation,
        /// The colour of what lay outside the image.
        fill: impl Into<Fill>,
        /// The `(x, y)` to turn about. By default, the middle.
        center: (f64, f64),
    }

    /// The range of the shear.
    #[must_use]
    pub fn shear(self, shear: impl Into<Shear>) -> Self {
        Self { shear: Some(shear.into()), ..self }
    }
}

impl RandomWarp for RandomAffine {
    fn fill_mut(&mut self) -> &mut Fill {
        &mut self.fill
    }

    fn draw(&self, size: (u32, u32), rng: &mut Rng) -> Warp {
        let angle = draw(self.degrees.around(0.0), rng);
        let mut shift = |share: f64, side: u32| {
            let most = share * f64::from(side);
            draw((-most, most), rng).round_ties_even()
        };
        let (across, down) = self.translate.unwrap_or_default();
        let shift = (shift(across, size.1), shift(down, size.0));
        let scale = draw(self.scale.unwrap_or((1.0, 1.0)), rng);
        let shear = self.shear.unwrap_or(0.0.into()).0.map(|range| draw(range.around(0.0), rng));
        let warp = Warp::affine(size, self.center, angle, shift, scale, shear.into());
        Warp { interpolation: self.interpolation, fill: self.fill.levels(), ..warp }
    }
}

impl Op for RandomAffine {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let image = unscaled_image(input)?;
        self.degrees.check("degrees")?;
        if let Some((across, down)) = self.translate {
            require([across, down].iter().all(|share| (0.0..=1.0).contains(share)), || {
                format!("translate must be two shares from 0 to 1, not ({across}, {down})")
            })?;
        }
        if let Some((low, high)) = self.scale {
            require(low as f32 > 0.0, || format!("scale must be above 0, not ({low}, {high})"))?;
            Interval::Between(low, high).check("scale")?;
        }
        self.shear.iter().flat_map(|shear| shear.0).try_for_each(|range| range.check("shear"))?;
        check_warp(self.center, self.interpolation, &self.fill, image)?;
        Ok(ValueType::Image(image))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        self.warp(value, sample)
    }

    fn is_random(&self) -> bool {
        true
    }
}
