//! Images to and from arrays.

use super::lazy::Image;
use crate::Sample;
use crate::codec::pixels::LONGEST_SIDE;
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, ErrorKind, Result};

impl<'a> Image<'a> {
    /// The pixels, as an array of `[H, W, C]`. COCO's masks are `[N, H, W]`.
    pub fn to_array(&self, sample: &Sample<'a>) -> Result<Array<'a>> {
        let [channels, height, width] = self.shape();
        let shape = if self.layered { self.shape() } else { [height, width, channels] };
        self.write_array(&shape, true, sample)
    }

    /// The pixels, as an array of `[C, H, W]`.
    pub(crate) fn to_planar(self, sample: &Sample<'a>) -> Result<Array<'a>> {
        self.write_array(&self.shape(), false, sample)
    }

    fn write_array(&self, shape: &[usize], hwc: bool, sample: &Sample<'a>) -> Result<Array<'a>> {
        let shape = sample.scratch.copy(shape)?;
        let bytes = Array::room(self.dtype(), shape, sample.scratch)?;
        self.write(bytes, hwc, sample)?;
        Array::from_bytes(self.dtype(), shape, bytes)
    }

    /// The height and width of an array, if it is an image.
    pub(crate) fn size_of_array(array: Array<'_>) -> Result<(u32, u32)> {
        const SIDE: usize = LONGEST_SIDE as usize;
        let (&[height @ 1..=SIDE, width @ 1..=SIDE]
        | &[height @ 1..=SIDE, width @ 1..=SIDE, 1..=4]) = array.shape()
        else {
            let cause = format!("an array of shape {:?} is not an image", array.shape());
            return Err(Error::data(cause).remedy("Give [H, W], or [H, W, C] with C up to 4."));
        };
        Ok((height as u32, width as u32))
    }

    pub(crate) fn from_array(array: Array<'a>, scratch: &'a Scratch) -> Result<Self> {
        let (height, width) = Self::size_of_array(array)?;
        let (height, width) = (height as usize, width as usize);
        let channels = array.shape().get(2).copied().unwrap_or(1);
        let mut planes = PlanesMut::new(Extents { channels, height, width, depth: 1 }, scratch)?;
        for channel in 0..channels {
            let pixels = array.values::<u8>()?.chunks_exact(channels);
            let plane = planes.rows_from(channel, 0);
            plane.iter_mut().zip(pixels).for_each(|(to, pixel)| *to = pixel[channel]);
        }
        Ok(Self::new(scratch.put(planes.freeze())?, DType::U8, false))
    }

    /// The inverse of [`to_planar`](Self::to_planar). If `layered`, each channel is a mask.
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
        Ok(Self { layered, ..Self::new(picture, array.dtype(), raw) })
    }
}
