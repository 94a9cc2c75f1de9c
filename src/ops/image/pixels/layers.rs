//! Images with any number of channels, such as a mask for each object.
//!
//! Each channel is a picture of its own, so the work on pixels never sees more than four.

use super::lazy::Image;
use super::picture::{Picture, Region, Sink};
use super::planes::Extents;
use crate::Sample;
use crate::sys::Scratch;
use crate::types::{Error, Result};

struct Layers<'a> {
    layers: &'a [&'a dyn Picture],
    extents: Extents,
}

impl Picture for Layers<'_> {
    fn extents(&self) -> Extents {
        self.extents
    }

    fn read(&self, _: Region, _: &mut Sink<'_>) -> Result<()> {
        Err(Error::spec("this op does not work on a mask for each object"))
    }

    fn layers(&self) -> Option<&[&dyn Picture]> {
        Some(self.layers)
    }
}

impl<'a> Image<'a> {
    /// A raw image of `count` channels, each a picture of that size with one 8-bit channel.
    pub(crate) fn layered(
        count: usize,
        (height, width): (u32, u32),
        scratch: &'a Scratch,
        mut layer: impl FnMut(usize) -> Result<&'a dyn Picture>,
    ) -> Result<Self> {
        let extents =
            Extents { channels: count, height: height as usize, width: width as usize, depth: 1 };
        let none: &dyn Picture = scratch.put(Layers { layers: &[], extents })?;
        let layers = scratch.filled(count, none)?;
        for (number, place) in layers.iter_mut().enumerate() {
            *place = layer(number)?;
        }
        Ok(Self::new(scratch.put(Layers { layers, extents })?, true))
    }

    /// If the image has layers, what `change` makes of each, which must be a whole picture of `size`.
    pub(super) fn by_layer(
        self,
        size: (u32, u32),
        sample: &Sample<'a>,
        change: impl Fn(Self) -> Result<Self>,
    ) -> Option<Result<Self>> {
        let layers = self.picture.layers()?;
        let changed = |number: usize| Ok(change(Self { picture: layers[number], ..self })?.picture);
        Some(Self::layered(layers.len(), size, sample.scratch, changed))
    }

    /// Writes `layers`, which are this image's, as `[C, H, W]`.
    pub(super) fn write_layers(
        &self,
        layers: &[&dyn Picture],
        bytes: &mut [u8],
        sample: &Sample<'_>,
    ) -> Result<()> {
        let planes = bytes.chunks_exact_mut((self.bytes() / layers.len().max(1)).max(1));
        planes.zip(layers).try_for_each(|(plane, &picture)| {
            Image { picture, ..*self }.write(plane, false, sample)
        })
    }
}
