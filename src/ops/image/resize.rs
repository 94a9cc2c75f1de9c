//! `resize`.

use serde::Deserialize;

use super::{Boxes, GeometricOp, Interpolation, Size, unscaled_image};
use crate::codec::pixels::LONGEST_SIDE;
use crate::ops::arguments::require;
use crate::types::{Error, ImageType, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

/// Resizes an image, always with antialiasing.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resize {
    size: Size,
    #[serde(default)]
    interpolation: Interpolation,
    max_size: Option<u32>,
}

impl Resize {
    /// One number sets the shorter side and keeps the aspect ratio.
    pub fn new(size: impl Into<Size>) -> Self {
        Self { size: size.into(), interpolation: Interpolation::default(), max_size: None }
    }

    setters! {
        /// The filter. Bilinear by default.
        interpolation: Interpolation,
        /// A limit on the longer side, where `size` is one number.
        max_size: u32,
    }

    fn size_for(&self, (height, width): (u32, u32)) -> Result<(u32, u32)> {
        let Size::Side(side) = self.size else { return Ok(self.size.height_and_width()) };
        let mut short = u64::from(side);
        let mut long = short * u64::from(height.max(width)) / u64::from(height.min(width));
        if let Some(most) = self.max_size.map(u64::from).filter(|&most| long > most) {
            (short, long) = (most * short / long, most);
        }
        if short == 0 || long > u64::from(LONGEST_SIDE) {
            let cause =
                format!("an image of {width}x{height} would get sides of {short} and {long}");
            return Err(Error::data(cause));
        }
        let (short, long) = (short as u32, long as u32);
        Ok(if width <= height { (long, short) } else { (short, long) })
    }
}

impl Op for Resize {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let (image, exact) = (unscaled_image(input)?, self.size.checked()?);
        if let Some(most) = self.max_size {
            require(matches!(self.size, Size::Side(side) if most > side), || {
                "max_size needs a size that is one number, and smaller than it".to_owned()
            })?;
        }
        let size = match self.size {
            Size::Exact(..) => Some(exact),
            Size::Side(_) => image.size.and_then(|size| self.size_for(size).ok()),
        };
        Ok(ValueType::Image(ImageType { size, ..image }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        Ok(image.resize(self.size_for(image.size())?, self.interpolation, sample)?.into())
    }
}

impl GeometricOp for Resize {
    fn move_boxes(&self, boxes: &mut Boxes<'_>, _: &mut Rng) -> Result<()> {
        boxes.resize(self.size_for(boxes.size)?);
        Ok(())
    }
}
