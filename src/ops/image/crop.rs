//! `crop` and `center_crop`.

use std::fmt::Debug;
use std::sync::Arc;

use serde::Deserialize;

use super::enlarged::Enlarged;
use super::pixels::border::{Border, Window};
use super::{Boxes, Fill, GeometricOp, PaddingMode, Size, unscaled_image};
use crate::ops::roles::BuiltIn;
use crate::types::{ImageType, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

/// Cuts a fixed window from an image, padding with black where it reaches outside.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Crop {
    top: i32,
    left: i32,
    height: u32,
    width: u32,
}

impl Crop {
    /// The window's top left corner, and its size.
    pub fn new(top: i32, left: i32, height: u32, width: u32) -> Self {
        Self { top, left, height, width }
    }

    fn window(&self) -> Window {
        Window::new(self.top, self.left, (self.height, self.width))
    }
}

impl Op for Crop {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let size = Some(Size::Exact(self.height, self.width).checked()?);
        Ok(ValueType::Image(ImageType { size, ..unscaled_image(input)? }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        Ok(self.window().cut(value.into_image(sample)?, Border::BLACK, sample)?.into())
    }
}

/// Cuts the middle of an image, padding with black where it is too small.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CenterCrop {
    size: Size,
}

impl CenterCrop {
    /// One number gives a square.
    pub fn new(size: impl Into<Size>) -> Self {
        Self { size: size.into() }
    }

    fn window(&self, (height, width): (u32, u32)) -> Window {
        // Torchvision rounds a crop's offset to even, but puts the odd pixel of padding last.
        let offset = |whole: u32, part: u32| match i64::from(whole) - i64::from(part) {
            spare @ 0.. => (spare as f64 / 2.0).round_ties_even() as i64,
            lacking => lacking / 2,
        };
        let size = self.size.height_and_width();
        Window::new(offset(height, size.0), offset(width, size.1), size)
    }
}

impl Op for CenterCrop {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let size = Some(self.size.checked()?);
        Ok(ValueType::Image(ImageType { size, ..unscaled_image(input)? }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        Ok(self.window(image.size()).cut(image, Border::BLACK, sample)?.into())
    }
}

impl GeometricOp for Crop {
    fn move_boxes(&self, boxes: &mut Boxes<'_>, _: &mut Rng) -> Result<()> {
        boxes.cut(self.window());
        Ok(())
    }

    fn with_fill(&self, fill: &Fill) -> Option<Arc<dyn BuiltIn>> {
        Some(Arc::new(Filled { op: self.clone(), window: |op, _| op.window(), fill: fill.clone() }))
    }

    fn enlarged(&self, scale: u32, fill: Option<&Fill>) -> Option<Arc<dyn BuiltIn>> {
        Some(Enlarged::of(self, |op, _, _| Ok(op.window()), border(fill), scale))
    }
}

impl GeometricOp for CenterCrop {
    fn move_boxes(&self, boxes: &mut Boxes<'_>, _: &mut Rng) -> Result<()> {
        boxes.cut(self.window(boxes.size));
        Ok(())
    }

    fn with_fill(&self, fill: &Fill) -> Option<Arc<dyn BuiltIn>> {
        Some(Arc::new(Filled { op: self.clone(), window: Self::window, fill: fill.clone() }))
    }

    fn enlarged(&self, scale: u32, fill: Option<&Fill>) -> Option<Arc<dyn BuiltIn>> {
        Some(Enlarged::of(self, |op, size, _| Ok(op.window(size)), border(fill), scale))
    }
}

fn border(fill: Option<&Fill>) -> Border {
    fill.map_or(Border::BLACK, |fill| fill.border(PaddingMode::Constant))
}

/// One of these crops for a follower, which pads with its own fill.
#[derive(Debug)]
struct Filled<T> {
    op: T,
    /// The op's window on an image of this height and width.
    window: fn(&T, (u32, u32)) -> Window,
    fill: Fill,
}

impl<T: Op> Op for Filled<T> {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        self.op.output(input)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (image, border) = (value.into_image(sample)?, border(Some(&self.fill)));
        Ok((self.window)(&self.op, image.size()).cut(image, border, sample)?.into())
    }
}

impl<T: Op + Debug> BuiltIn for Filled<T> {}
