//! `random_rotation`.

use std::sync::Arc;

use serde::Deserialize;

use super::interval::{Interval, draw};
use super::pixels::effects::Warp;
use super::{Boxes, Fill, GeometricOp, Interpolation, before_floats, check_center, nearest};
use crate::ops::roles::{BuiltIn, Roles};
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

    fn draw(&self, size: (u32, u32), rng: &mut Rng) -> Warp {
        let angle = draw(self.degrees.around(0.0), rng);
        let warp = Warp::rotation(size, self.center, angle, self.expand, self.interpolation);
        Warp { fill: self.fill.levels(), ..warp }
    }
}

impl Op for RandomRotation {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let image = before_floats(input)?;
        self.degrees.check("degrees")?;
        check_center(self.center)?;
        self.fill.check(image)?;
        Ok(ValueType::Image(ImageType { size: image.size.filter(|_| !self.expand), ..image }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        Ok(self.draw(image.size(), sample.rng()).apply(image, sample)?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl BuiltIn for RandomRotation {
    fn roles(&self) -> Roles<'_> {
        Roles::geometry(self)
    }
}

impl GeometricOp for RandomRotation {
    fn move_boxes(&self, boxes: &mut Boxes<'_>, rng: &mut Rng) -> Result<()> {
        let warp = self.draw(boxes.size, rng);
        boxes.map(warp.size, |corner| warp.destination(corner));
        Ok(())
    }

    fn with_zero_fill(&self) -> Option<Arc<dyn BuiltIn>> {
        Some(Arc::new(self.clone().fill(0)))
    }
}
