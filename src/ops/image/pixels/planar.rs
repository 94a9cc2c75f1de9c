//! An image from the array that [`Image::to_planar`] gave.

use super::lazy::Image;
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::sys::Scratch;
use crate::types::{Array, Error, ErrorKind, Result};

impl<'a> Image<'a> {
    /// `array` is `[C, H, W]`. If it is `layered`, each channel is a mask.
    pub(crate) fn from_planar(
        array: Array<'_>,
        raw: bool,
        layered: bool,
        scratch: &'a Scratch,
    ) -> Result<Self> {
        let &[channels, height, width] = array.shape() else {
            return Err(Error::new(ErrorKind::Bug, "an image has three axes"));
        };
        let extents = Extents { channels, height, width, depth: array.dtype().size() };
        let planes = PlanesMut::new(extents, scratch)?;
        planes.bytes[..array.bytes().len()].copy_from_slice(array.bytes());
        let picture =
            if layered { planes.into_layers(scratch)? } else { planes.into_picture(scratch)? };
        Ok(Self { layered, ..Self::of_dtype(picture, array.dtype(), raw) })
    }

    pub(crate) fn is_layered(&self) -> bool {
        self.layered
    }
}
