//! `resize`.

use std::fmt;

use serde::Deserialize;

use super::{Boxes, GeometricOp, Interpolation, Size, unscaled_image};
use crate::codec::pixels::LONGEST_SIDE;
use crate::ops::arguments::require;
use crate::types::{Error, ImageType, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

/// Resizes an image, always with antialiasing.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resize {
    /// It may be null, but must be given.
    #[serde(deserialize_with = "Option::deserialize")]
    size: Option<Size>,
    #[serde(default)]
    interpolation: Interpolation,
    max_size: Option<u32>,
}

impl Resize {
    /// One number sets the shorter side and keeps the aspect ratio.
    pub fn new(size: impl Into<Size>) -> Self {
        Self { size: Some(size.into()), interpolation: Interpolation::default(), max_size: None }
    }

    /// Sets the longer side and keeps the aspect ratio.
    pub fn longer_side(max_size: u32) -> Self {
        Self { size: None, interpolation: Interpolation::default(), max_size: Some(max_size) }
    }

    setters! {
        /// The filter. Bilinear by default.
        interpolation: Interpolation,
        /// A limit on the longer side, where `size` is one number.
        max_size: u32,
    }

    pub(super) fn size_for(&self, (height, width): (u32, u32)) -> Result<(u32, u32)> {
        let (mut short, mut long) = (u64::from(height.min(width)), u64::from(height.max(width)));
        match self.size {
            Some(Size::Exact(height, width)) => return Ok((height, width)),
            Some(Size::Side(side)) => (short, long) = (side.into(), u64::from(side) * long / short),
            None => {}
        }
        let most = self.max_size.map(u64::from);
        if let Some(most) = most.filter(|&most| long > most || self.size.is_none()) {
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
        let image = unscaled_image(input)?;
        let Some(given) = self.size.or(self.max_size.map(Size::Side)) else {
            return Err(Error::spec("it has no size").remedy("Give size, or max_size alone."));
        };
        let exact = given.checked()?;
        if let Some((size, most)) = self.size.zip(self.max_size) {
            require(matches!(size, Size::Side(side) if most > side), || {
                "max_size needs a size that is one number, and smaller than it".to_owned()
            })?;
        }
        let size = match given {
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

/// This text is a cache key, in which a size stands without `Some`.
impl fmt::Debug for Resize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size: &dyn fmt::Debug = match &self.size {
            Some(size) => size,
            none => none,
        };
        f.debug_struct("Resize")
            .field("size", size)
            .field("interpolation", &self.interpolation)
            .field("max_size", &self.max_size)
            .finish()
    }
}
