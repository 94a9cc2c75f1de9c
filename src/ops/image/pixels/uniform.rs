//! Images whose pixels all have one value.

use super::floats::Floats;
use super::lazy::Image;
use super::planes::{Extents, PlanesMut};
use crate::sys::Scratch;
use crate::types::{DType, ImageType, Number, Result};

/// That value. A float is a black picture with an offset.
#[derive(Clone, Debug)]
pub(crate) struct Uniform {
    value: f64,
    dtype: DType,
    floats: Option<Box<Floats>>,
}

impl Uniform {
    /// `value` must fit `dtype`, which is one that images have.
    pub fn new(value: Number, dtype: DType) -> Self {
        let value = value.to_f64();
        let floats = dtype.is_float().then(|| Box::new(Floats::new(&[-value], &[1.0], dtype)));
        Self { value, dtype, floats }
    }

    /// Whether the value would outlast a `normalize`, which starts again from the picture.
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
        let depth = if self.dtype == DType::U16 { 2 } else { 1 };
        let channels = if layered { 1 } else { shape[0] };
        let extents = Extents { channels, height: shape[1], width: shape[2], depth };
        let planes = PlanesMut::new(extents, scratch)?;
        match self.dtype {
            DType::U8 => planes.bytes.fill(self.value as u8),
            DType::U16 => planes.bytes.as_chunks_mut().0.fill((self.value as u16).to_ne_bytes()),
            _ => {}
        }
        // Nearest is all that 16-bit samples have.
        let mut image = Image::new(scratch.put(planes.freeze())?, raw || depth == 2);
        if layered {
            image = Image::layered(shape[0], image.size(), scratch, |_| Ok(image.picture))?;
        }
        Ok(self.floats.as_deref().map_or(image, |floats| image.with_floats(floats)))
    }
}
