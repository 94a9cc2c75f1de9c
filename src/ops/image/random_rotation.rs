//! `random_rotation`.

use serde::Deserialize;

use super::interval::{Interval, draw};
use super::pixels::effects::Warp;
use super::warp::{RandomWarp, check_warp, nearest};
use super::{Fill, Interpolation, unscaled_image};
use crate::types::{ImageType, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

/// Turns an image anticlockwise by a random angle.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomRotation {
    degrees: Interval,
    #[serde(default = "nearest")]
    interpolation: Interpolation,
    #[serde(default)]
    expand: bool,
    center: Option<(f64, f64)>,
    #[serde(default)]
    fill: Fill,
}

impl RandomRotation {
    /// One number allows that many degrees either way.
    pub fn new(degrees: impl Into<Interval>) -> Self {
        let (degrees, fill) = (degrees.into(), Fill::default());
        Self { degrees, interpolation: nearest(), expand: false, center: None, fill }
    }

    setters! {
        /// The filter. Nearest by default.
        interpolation: Interpolation,
        /// Makes the result large enough for the whole image, so that its size varies.
        expand: bool,
        /// The `(x, y)` to turn about. By default, the middle.
        center: (f64, f64),
        /// The colour of what lay outside the image.
        fill: impl Into<Fill>,
    }
}

impl RandomWarp for RandomRotation {
    fn fill_mut(&mut self) -> &mut Fill {
        &mut self.fill
    }

    fn expands(&self) -> bool {
        self.expand
    }

    fn draw(&self, size: (u32, u32), rng: &mut Rng) -> Warp {
        let angle = draw(self.degrees.around(0.0), rng);
        let warp = Warp::rotation(size, self.center, angle, self.expand, self.interpolation);
        Warp { fill: self.fill.levels(), ..warp }
    }
}

impl Op for RandomRotation {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let image = unscaled_image(input)?;
        self.degrees.check("degrees")?;
        check_warp(self.center, self.interpolation, &self.fill, image)?;
        Ok(ValueType::Image(ImageType { size: image.size.filter(|_| !self.expand), ..image }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        self.warp(value, sample)
    }

    fn is_random(&self) -> bool {
        true
    }
}
