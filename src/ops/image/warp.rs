//! What the ops that draw a random warp share.

use std::fmt::Debug;
use std::sync::Arc;

use super::pixels::effects::Warp;
use super::{Boxes, Fill, GeometricOp, Interpolation};
use crate::codec::pixels::LONGEST_SIDE;
use crate::ops::arguments::require;
use crate::ops::roles::BuiltIn;
use crate::types::{ImageType, Result, Rng};
use crate::{Op, Sample, Value};

pub(super) trait RandomWarp: Op + Clone + Debug {
    /// The warp for an image of this height and width.
    fn draw(&self, size: (u32, u32), rng: &mut Rng) -> Warp;

    fn fill_mut(&mut self) -> &mut Fill;

    /// Whether the result grows to hold the whole image.
    fn expands(&self) -> bool {
        false
    }

    fn warp<'a>(&self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        Ok(self.draw(image.size(), sample.rng()).apply(image, sample)?.into())
    }
}

impl<T: RandomWarp> GeometricOp for T {
    fn move_boxes(&self, boxes: &mut Boxes<'_>, rng: &mut Rng) -> Result<()> {
        let warp = self.draw(boxes.size, rng);
        boxes.map(warp.size, |corner| warp.destination(corner));
        Ok(())
    }

    fn draws_size(&self) -> bool {
        self.expands()
    }

    fn with_fill(&self, fill: &Fill) -> Option<Arc<dyn BuiltIn>> {
        let mut op = self.clone();
        op.fill_mut().clone_from(fill);
        Some(Arc::new(op))
    }
}

/// The default filter.
pub(super) fn nearest() -> Interpolation {
    Interpolation::Nearest
}

pub(super) fn check_warp(
    center: Option<(f64, f64)>,
    interpolation: Interpolation,
    fill: &Fill,
    image: ImageType,
) -> Result<()> {
    interpolation.check_for_warp()?;
    let ((x, y), most) = (center.unwrap_or_default(), f64::from(LONGEST_SIDE));
    require(x.abs() <= most && y.abs() <= most, || {
        format!("center must lie within {most} pixels of the corner, not at ({x}, {y})")
    })?;
    fill.check(image)
}
