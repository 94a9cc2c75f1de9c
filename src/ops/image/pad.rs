//! `pad`.

use std::sync::Arc;

use serde::Deserialize;

use super::pixels::border::Window;
use super::{Boxes, Fill, GeometricOp, Padding, PaddingMode, unscaled_image};
use crate::ops::roles::BuiltIn;
use crate::types::{Error, ImageType, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

/// Pads an image on all sides. Negative padding crops.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pad {
    padding: Padding,
    #[serde(default)]
    fill: Fill,
    #[serde(default)]
    padding_mode: PaddingMode,
}

impl Pad {
    /// Pads with black.
    pub fn new(padding: impl Into<Padding>) -> Self {
        Self {
            padding: padding.into(),
            fill: Fill::default(),
            padding_mode: PaddingMode::default(),
        }
    }

    setters! {
        /// The colour of constant padding.
        fill: impl Into<Fill>,
        /// What the new pixels show.
        padding_mode: PaddingMode,
    }
}

impl Op for Pad {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let image = unscaled_image(input)?;
        self.fill.check(image)?;
        let size = image.size.map(|size| self.padding.around(size)).transpose();
        let size = size.map_err(|error| Error::spec(error.cause()))?;
        Ok(ValueType::Image(ImageType { size, ..image }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        let size = self.padding.around(image.size())?;
        // Cropping comes first, so that a reflection does not see what was cut away.
        let [left, top, ..] = self.padding.0;
        let kept = Padding(self.padding.0.map(|side| side.min(0))).around(image.size())?;
        let image = image.crop(top.min(0).unsigned_abs(), left.min(0).unsigned_abs(), kept);
        let window = Window::new(-top.max(0), -left.max(0), size);
        Ok(window.cut(image, self.fill.border(self.padding_mode), sample)?.into())
    }
}

impl GeometricOp for Pad {
    fn move_boxes(&self, boxes: &mut Boxes<'_>, _: &mut Rng) -> Result<()> {
        let [left, top, ..] = self.padding.0.map(i64::from);
        boxes.cut(Window::new(-top, -left, self.padding.around(boxes.size)?));
        Ok(())
    }

    fn with_zero_fill(&self) -> Option<Arc<dyn BuiltIn>> {
        Some(Arc::new(self.clone().fill(0)))
    }
}
