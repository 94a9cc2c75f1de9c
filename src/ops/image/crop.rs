//! `crop`, `center_crop`, `random_crop` and `random_resized_crop`.

use std::sync::Arc;

use serde::Deserialize;

use super::pixels::border::{Border, Window};
use super::{Boxes, Fill, GeometricOp, Interpolation, Padding, PaddingMode, Size, unscaled_image};
use crate::ops::arguments::require;
use crate::ops::roles::BuiltIn;
use crate::types::{Error, ImageType, Result, Rng, ValueType};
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
}

impl GeometricOp for CenterCrop {
    fn move_boxes(&self, boxes: &mut Boxes<'_>, _: &mut Rng) -> Result<()> {
        boxes.cut(self.window(boxes.size));
        Ok(())
    }
}

/// Cuts a window of a fixed size at a random position, after padding if asked.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomCrop {
    size: Size,
    padding: Option<Padding>,
    #[serde(default)]
    pad_if_needed: bool,
    #[serde(default)]
    fill: Fill,
    #[serde(default)]
    padding_mode: PaddingMode,
}

impl RandomCrop {
    /// One number gives a square.
    pub fn new(size: impl Into<Size>) -> Self {
        let (fill, padding_mode) = Default::default();
        Self { size: size.into(), padding: None, pad_if_needed: false, fill, padding_mode }
    }

    /// Pads every image by this much first.
    #[must_use]
    pub fn padding(self, padding: impl Into<Padding>) -> Self {
        Self { padding: Some(padding.into()), ..self }
    }

    setters! {
        /// Pads an image that is smaller than the crop, which is otherwise a bad record.
        pad_if_needed: bool,
        /// The colour of constant padding.
        fill: impl Into<Fill>,
        /// What the padding shows.
        padding_mode: PaddingMode,
    }

    /// The size of the padded image. It is an error if the crop does not fit in it.
    fn padded(&self, size: (u32, u32)) -> Result<(u32, u32)> {
        let (height, width) = self.padding.unwrap_or_default().around(size)?;
        let crop = self.size.height_and_width();
        if (height < crop.0 || width < crop.1) && !self.pad_if_needed {
            let cause = format!(
                "the image is {width}x{height}, smaller than the crop of {}x{}",
                crop.1, crop.0
            );
            return Err(Error::data(cause).remedy("Pass pad_if_needed=True, or resize it first."));
        }
        Ok((height, width))
    }

    fn draw(&self, image: (u32, u32), rng: &mut Rng) -> Result<Window> {
        let ((height, width), size) = (self.padded(image)?, self.size.height_and_width());
        let [left, top, ..] = self.padding.unwrap_or_default().0;
        // Torchvision adds all that an image lacks to both of its sides.
        let mut draw = |whole: u32, part: u32, before: i32| {
            let offset = rng.below(u64::from(whole.abs_diff(part)) + 1);
            offset as i64 - i64::from(part.saturating_sub(whole)) - i64::from(before)
        };
        Ok(Window::new(draw(height, size.0, top), draw(width, size.1, left), size))
    }
}

impl Op for RandomCrop {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let (image, size) = (unscaled_image(input)?, self.size.checked()?);
        self.fill.check(image)?;
        require(self.padding.unwrap_or_default().0.iter().all(|&side| side >= 0), || {
            "padding cannot be negative".to_owned()
        })?;
        if let Some(Err(error)) = image.size.map(|size| self.padded(size)) {
            return Err(Error::spec(error.cause()).remedy("Pass pad_if_needed=True, or crop less."));
        }
        Ok(ValueType::Image(ImageType { size: Some(size), ..image }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        let window = self.draw(image.size(), sample.rng())?;
        Ok(window.cut(image, self.fill.border(self.padding_mode), sample)?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl GeometricOp for RandomCrop {
    fn move_boxes(&self, boxes: &mut Boxes<'_>, rng: &mut Rng) -> Result<()> {
        boxes.cut(self.draw(boxes.size, rng)?);
        Ok(())
    }

    fn with_zero_fill(&self) -> Option<Arc<dyn BuiltIn>> {
        Some(Arc::new(self.clone().fill(0)))
    }
}

const MAX_TRIES: usize = 10;

/// Cuts a window of random area and aspect ratio, and resizes it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomResizedCrop {
    size: Size,
    #[serde(default = "default_scale")]
    scale: (f64, f64),
    #[serde(default = "default_ratio")]
    ratio: (f64, f64),
    #[serde(default)]
    interpolation: Interpolation,
}

fn default_scale() -> (f64, f64) {
    (0.08, 1.0)
}

fn default_ratio() -> (f64, f64) {
    (3.0 / 4.0, 4.0 / 3.0)
}

impl RandomResizedCrop {
    /// One number gives a square.
    pub fn new(size: impl Into<Size>) -> Self {
        let (scale, ratio) = (default_scale(), default_ratio());
        Self { size: size.into(), scale, ratio, interpolation: Interpolation::default() }
    }

    setters! {
        /// The least and the most of the image's area. 0.08 to 1 by default.
        scale: (f64, f64),
        /// The least and the most of width over height. 3/4 to 4/3 by default.
        ratio: (f64, f64),
        /// The filter. Bilinear by default.
        interpolation: Interpolation,
    }

    /// The window's top, left and size.
    fn draw(&self, (height, width): (u32, u32), rng: &mut Rng) -> (u32, u32, (u32, u32)) {
        let round = |side: f64| side.round_ties_even() as u32;
        let (narrowest, widest) = self.ratio;
        let (h, w) = (f64::from(height), f64::from(width));
        for _ in 0..MAX_TRIES {
            let area = h * w * rng.uniform(self.scale.0, self.scale.1);
            let ratio = libm::exp(rng.uniform(libm::log(narrowest), libm::log(widest)));
            let size = (round((area / ratio).sqrt()), round((area * ratio).sqrt()));
            if (1..=height).contains(&size.0) && (1..=width).contains(&size.1) {
                let top = rng.below(u64::from(height - size.0) + 1) as u32;
                return (top, rng.below(u64::from(width - size.1) + 1) as u32, size);
            }
        }
        let size = if w / h < narrowest {
            (round(w / narrowest).clamp(1, height), width)
        } else if w / h > widest {
            (height, round(h * widest).clamp(1, width))
        } else {
            (height, width)
        };
        ((height - size.0) / 2, (width - size.1) / 2, size)
    }
}

impl Op for RandomResizedCrop {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let (image, size) = (unscaled_image(input)?, self.size.checked()?);
        for (name, (low, high), least) in [("scale", self.scale, 0.0), ("ratio", self.ratio, 1e-9)]
        {
            require(least <= low && low <= high && high > 0.0 && high.is_finite(), || {
                format!("{name} must be a positive range from low to high, not ({low}, {high})")
            })?;
        }
        Ok(ValueType::Image(ImageType { size: Some(size), ..image }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        let (top, left, size) = self.draw(image.size(), sample.rng());
        let window = image.crop(top, left, size);
        Ok(window.resize(self.size.height_and_width(), self.interpolation, sample)?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl GeometricOp for RandomResizedCrop {
    fn move_boxes(&self, boxes: &mut Boxes<'_>, rng: &mut Rng) -> Result<()> {
        let (top, left, size) = self.draw(boxes.size, rng);
        boxes.cut(Window::new(top, left, size));
        boxes.resize(self.size.height_and_width());
        Ok(())
    }
}
