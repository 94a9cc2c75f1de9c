//! `letterbox`.

use std::sync::Arc;

use serde::Deserialize;

use super::pixels::border::Window;
use super::{Boxes, Fill, GeometricOp, Interpolation, PaddingMode, Size, unscaled_image};
use crate::ops::roles::BuiltIn;
use crate::types::{ImageType, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

/// Fits a whole image into a size, keeping its aspect ratio, and pads both sides as YOLO does.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Letterbox {
    size: Size,
    #[serde(default = "grey")]
    fill: Fill,
    #[serde(default)]
    interpolation: Interpolation,
}

fn grey() -> Fill {
    114.into()
}

impl Letterbox {
    /// One number gives a square.
    pub fn new(size: impl Into<Size>) -> Self {
        Self { size: size.into(), fill: grey(), interpolation: Interpolation::default() }
    }

    setters! {
        /// The colour of the padding. 114 by default.
        fill: impl Into<Fill>,
        /// The filter. Bilinear by default.
        interpolation: Interpolation,
    }

    /// The size that an image is resized to, and the result as a window around that.
    fn fit(&self, (height, width): (u32, u32)) -> ((u32, u32), Window) {
        let size = self.size.height_and_width();
        let (height, width) = (f64::from(height), f64::from(width));
        let ratio = (f64::from(size.0) / height).min(f64::from(size.1) / width);
        let scaled = |side: f64| ((side * ratio).round_ties_even() as u32).max(1);
        let fitted = (scaled(height), scaled(width));
        let offset = |whole: u32, part: u32| -i64::from((whole - part) / 2);
        (fitted, Window::new(offset(size.0, fitted.0), offset(size.1, fitted.1), size))
    }
}

impl Op for Letterbox {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let (image, size) = (unscaled_image(input)?, self.size.checked()?);
        self.fill.check(image)?;
        Ok(ValueType::Image(ImageType { size: Some(size), ..image }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        let (fitted, window) = self.fit(image.size());
        let image = image.resize(fitted, self.interpolation, sample)?;
        Ok(window.cut(image, self.fill.border(PaddingMode::Constant), sample)?.into())
    }
}

impl GeometricOp for Letterbox {
    fn move_boxes(&self, boxes: &mut Boxes<'_>, _: &mut Rng) -> Result<()> {
        let (fitted, window) = self.fit(boxes.size);
        boxes.resize(fitted);
        boxes.cut(window);
        Ok(())
    }

    fn with_fill(&self, fill: &Fill) -> Option<Arc<dyn BuiltIn>> {
        Some(Arc::new(self.clone().fill(fill.clone())))
    }
}
