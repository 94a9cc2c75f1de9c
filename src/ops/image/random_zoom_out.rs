//! `random_zoom_out`.

use std::sync::Arc;

use serde::Deserialize;

use super::interval::draw_f32;
use super::pixels::border::Window;
use super::size::scaled_size;
use super::{Boxes, Fill, GeometricOp, PaddingMode, unscaled_image};
use crate::ops::arguments::{check_probability, require};
use crate::ops::roles::BuiltIn;
use crate::types::{ImageType, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

/// Puts an image at a random place on a larger canvas, as SSD is trained.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RandomZoomOut {
    fill: Fill,
    side_range: (f64, f64),
    p: f64,
}

impl RandomZoomOut {
    /// Puts half of the images on black, with sides of up to four times their own.
    pub fn new() -> Self {
        Self { fill: Fill::default(), side_range: (1.0, 4.0), p: 0.5 }
    }

    setters! {
        /// The colour of the canvas.
        fill: impl Into<Fill>,
        /// The least and the most that both sides are multiplied by.
        side_range: (f64, f64),
        /// The chance of a zoom.
        p: f64,
    }

    /// The canvas.
    fn draw(&self, size: (u32, u32), rng: &mut Rng) -> Result<Window> {
        if !rng.chance(self.p) {
            return Ok(Window::new(0, 0, size));
        }
        let ratio = draw_f32(self.side_range, rng);
        let grown = |side: u32| f64::from(side as f32 * ratio).max(side.into());
        let canvas = scaled_size(size, (grown(size.0), grown(size.1)))?;
        let mut offset = |slack: u32| -((slack as f32 * draw_f32((0.0, 1.0), rng)) as i64);
        Ok(Window::new(offset(canvas.0 - size.0), offset(canvas.1 - size.1), canvas))
    }
}

default_is_new!(RandomZoomOut);

impl Op for RandomZoomOut {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let (image, (low, high)) = (unscaled_image(input)?, self.side_range);
        self.fill.check(image)?;
        check_probability(self.p)?;
        require(1.0 <= low && low <= high && (high as f32).is_finite(), || {
            format!("side_range must go from 1 or more to high, not ({low}, {high})")
        })?;
        Ok(ValueType::Image(ImageType { size: None, ..image }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        let canvas = self.draw(image.size(), sample.rng())?;
        Ok(canvas.cut(image, self.fill.border(PaddingMode::Constant), sample)?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl GeometricOp for RandomZoomOut {
    fn draws_size(&self) -> bool {
        true
    }

    fn move_boxes(&self, boxes: &mut Boxes<'_>, rng: &mut Rng) -> Result<()> {
        boxes.cut(self.draw(boxes.size, rng)?);
        Ok(())
    }

    fn with_fill(&self, fill: &Fill) -> Option<Arc<dyn BuiltIn>> {
        Some(Arc::new(self.clone().fill(fill.clone())))
    }
}
