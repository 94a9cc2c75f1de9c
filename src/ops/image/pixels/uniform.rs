//! Images whose pixels all have one value.

use super::floats::Floats;
use super::lazy::Image;
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::codec::pixels::sample_value::encode;
use crate::sys::Scratch;
use crate::types::{DType, ImageType, Number, Result};

/// The value of every pixel. After `to_float` or `normalize`, it is a black picture with an offset.
#[derive(Clone, Debug)]
pub(crate) struct Uniform {
    value: f64,
    dtype: DType,
    floats: Option<Box<Floats>>,
}

impl Uniform {
    /// `value` must fit the image's dtype.
    pub fn new(value: Number, image: ImageType) -> Self {
        let (value, dtype) = (value.to_f64(), image.dtype);
        let floats = image.is_scaled().then(|| Box::new(Floats::new(&[-value], &[1.0], dtype)));
        Self { value, dtype, floats }
    }

    /// Whether the value survives a `normalize`, which replaces the offset.
    pub fn can_be_normalized(&self) -> bool {
        self.floats.is_none() || self.value == 0.0
    }

    /// `shape` is channels, height and width.
    pub fn image<'a>(
        &'a self,
        shape: &[usize],
        ImageType { raw, layered, .. }: ImageType,
        scratch: &'a Scratch,
    ) -> Result<Image<'a>> {
        let (value, stored) =
            if self.floats.is_some() { (0.0, DType::U8) } else { (self.value, self.dtype) };
        let (channels, depth) = (if layered { 1 } else { shape[0] }, stored.size());
        let extents = Extents { channels, height: shape[1], width: shape[2], depth };
        let planes = PlanesMut::new(extents, scratch)?;
        let sample = &encode(value, stored)[..depth];
        match depth {
            1 => planes.bytes.fill(sample[0]),
            _ => planes.bytes.chunks_exact_mut(depth).for_each(|to| to.copy_from_slice(sample)),
        }
        // Only 8-bit samples can be blended.
        let raw = raw || stored != DType::U8;
        let mut image = Image::new(planes.into_picture(scratch)?, stored, raw);
        if layered {
            image = Image::layered(shape[0], image.size(), scratch, |_| Ok(image.picture))?;
        }
        Ok(self.floats.as_deref().map_or(image, |floats| image.with_floats(floats)))
    }
}
