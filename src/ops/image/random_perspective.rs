//! `random_perspective`.

use std::sync::Arc;

use serde::Deserialize;

use super::pixels::effects::Perspective;
use super::{Boxes, Fill, GeometricOp, Interpolation, unscaled_image};
use crate::ops::arguments::{check_probability, require};
use crate::ops::roles::BuiltIn;
use crate::types::{Result, Rng, ValueType};
use crate::{Op, Sample, Value};

/// Moves each corner of an image inwards at random, and the rest with them. Its size stays.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RandomPerspective {
    distortion_scale: f64,
    p: f64,
    interpolation: Interpolation,
    fill: Fill,
}

impl RandomPerspective {
    /// Warps half of the images, moving a corner by up to a quarter of each side.
    pub fn new() -> Self {
        let (interpolation, fill) = Default::default();
        Self { distortion_scale: 0.5, p: 0.5, interpolation, fill }
    }

    setters! {
        /// How far a corner may move, from 0 to 1, as a share of the way to the middle.
        distortion_scale: f64,
        /// The chance of a warp.
        p: f64,
        /// The filter. Bilinear by default.
        interpolation: Interpolation,
        /// The colour of what lay outside the image.
        fill: impl Into<Fill>,
    }

    /// `None` leaves the image as it is.
    fn draw(&self, (height, width): (u32, u32), rng: &mut Rng) -> Option<Perspective> {
        if !rng.chance(self.p) {
            return None;
        }
        let mut coordinate = |side: u32, is_far: bool| {
            let inset = rng.below((self.distortion_scale * f64::from(side / 2)) as u64 + 1) as f64;
            if is_far { f64::from(side - 1) - inset } else { inset }
        };
        let corners = [(false, false), (true, false), (true, true), (false, true)]
            .map(|(right, bottom)| (coordinate(width, right), coordinate(height, bottom)));
        Perspective::onto(corners, (height, width), self.interpolation, self.fill.levels())
    }
}

default_is_new!(RandomPerspective);

impl Op for RandomPerspective {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let image = unscaled_image(input)?;
        require((0.0..=1.0).contains(&self.distortion_scale), || {
            format!("distortion_scale must be from 0 to 1, not {}", self.distortion_scale)
        })?;
        check_probability(self.p)?;
        self.interpolation.check_for_warp()?;
        self.fill.check(image)?;
        Ok(ValueType::Image(image))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        let warp = self.draw(image.size(), sample.rng());
        Ok(warp.map_or(Ok(image), |warp| warp.apply(image, sample))?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl GeometricOp for RandomPerspective {
    fn move_boxes(&self, boxes: &mut Boxes<'_>, rng: &mut Rng) -> Result<()> {
        if let Some(warp) = self.draw(boxes.size, rng) {
            boxes.map(boxes.size, |point| warp.destination(point));
        }
        Ok(())
    }

    fn with_fill(&self, fill: &Fill) -> Option<Arc<dyn BuiltIn>> {
        Some(Arc::new(self.clone().fill(fill.clone())))
    }
}
