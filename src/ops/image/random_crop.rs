//! `random_crop`.

use std::sync::Arc;

use serde::Deserialize;

use super::enlarged::Enlarged;
use super::pixels::border::Window;
use super::{Boxes, Fill, GeometricOp, Padding, PaddingMode, Size, unscaled_image};
use crate::ops::arguments::require;
use crate::ops::roles::BuiltIn;
use crate::types::{Error, ImageType, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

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

    fn with_fill(&self, fill: &Fill) -> Option<Arc<dyn BuiltIn>> {
        Some(Arc::new(self.clone().fill(fill.clone())))
    }

    fn enlarged(&self, scale: u32, fill: Option<&Fill>) -> Option<Arc<dyn BuiltIn>> {
        // A reflection leaves out one pixel at any scale, and so would be shifted.
        let border = fill.unwrap_or(&self.fill).border(self.padding_mode);
        (border.mode != PaddingMode::Reflect).then(|| Enlarged::of(self, Self::draw, border, scale))
    }
}
