//! An image from the array that [`Image::to_planar`] gave.

use super::lazy::Image;
use super::picture::Picture;
use super::planes::{Extents, PlanesMut};
use crate::sys::Scratch;
use crate::types::{Array, Error, ErrorKind, Result};

impl<'a> Image<'a> {
    /// `array` is whole numbers of `[C, H, W]`. If it is `layered`, each channel is a mask.
    pub(crate) fn from_planar(
        array: Array<'_>,
        raw: bool,
        layered: bool,
        scratch: &'a Scratch,
    ) -> Result<Self> {
        let &[channels, height, width] = array.shape() else {
            return Err(Error::new(ErrorKind::Bug, "an image has three axes"));
        };
        let depth = array.dtype().size();
        let picture = |first: usize, channels: usize| -> Result<&'a dyn Picture> {
            let planes = PlanesMut::new(Extents { channels, height, width, depth }, scratch)?;
            let plane = height * width * depth;
            let pixels = &array.bytes()[first * plane..][..channels * plane];
            planes.bytes[..pixels.len()].copy_from_slice(pixels);
            Ok(scratch.put(planes.freeze())?)
        };
        if layered {
            let size = (height as u32, width as u32);
            return Self::layered(channels, size, scratch, |layer| picture(layer, 1));
        }
        Ok(Self::new(picture(0, channels)?, raw))
    }

    pub(crate) fn is_layered(&self) -> bool {
        self.picture.layers().is_some()
    }
}
