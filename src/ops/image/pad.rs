//! `pad`, and the `padding` argument.

use std::sync::Arc;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::pixels::border::Window;
use super::{Boxes, Fill, GeometricOp, PaddingMode, unscaled_image};
use crate::codec::pixels::LONGEST_SIDE;
use crate::ops::arguments::one_or_more;
use crate::ops::roles::BuiltIn;
use crate::types::{Error, ImageType, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

/// Pixels to add on each side: one number, `(left and right, top and bottom)`, or
/// `(left, top, right, bottom)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Padding(pub(super) [i32; 4]);

impl Padding {
    /// The size of an image with this padding.
    pub(super) fn around(self, (height, width): (u32, u32)) -> Result<(u32, u32)> {
        let [left, top, right, bottom] = self.0.map(i64::from);
        let side = |side: u32, before: i64, after: i64| {
            let left_over = i64::from(side) + before.min(0) + after.min(0);
            let padded = u32::try_from(i64::from(side) + before + after).ok();
            padded.filter(|&padded| left_over > 0 && padded <= LONGEST_SIDE)
        };
        side(height, top, bottom).zip(side(width, left, right)).ok_or_else(|| {
            Error::data(format!("an image of {width}x{height} cannot be padded by {:?}", self.0))
        })
    }
}

impl From<i32> for Padding {
    fn from(all: i32) -> Self {
        Self([all; 4])
    }
}

impl From<(i32, i32)> for Padding {
    fn from((across, down): (i32, i32)) -> Self {
        Self([across, down, across, down])
    }
}

impl From<(i32, i32, i32, i32)> for Padding {
    fn from(sides: (i32, i32, i32, i32)) -> Self {
        Self(sides.into())
    }
}

impl<'de> Deserialize<'de> for Padding {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match one_or_more::<i32, D>(deserializer)?[..] {
            [all] => Ok(all.into()),
            [across, down] => Ok((across, down).into()),
            [left, top, right, bottom] => Ok(Self([left, top, right, bottom])),
            _ => Err(D::Error::custom("expected 1, 2 or 4 numbers")),
        }
    }
}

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

    fn with_fill(&self, fill: &Fill) -> Option<Arc<dyn BuiltIn>> {
        Some(Arc::new(self.clone().fill(fill.clone())))
    }
}
