//! Pictures with any number of channels: a mask for each object, or the bands of a satellite image.
//!
//! Each channel is a picture of its own, a *layer*, so no kernel ever sees more than four.

use super::picture::{Picture, Region, Sink};
use super::planes::{Extents, PlanesMut};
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
        Err(Error::spec("this op does not work on a mask for each object, or on over 4 bands"))
    }

    fn layers(&self) -> Option<&[&dyn Picture]> {
        Some(self.layers)
    }
}

/// A picture whose channels are the one-channel pictures that `layer` gives.
pub(crate) fn stack<'a>(
    extents: Extents,
    scratch: &'a Scratch,
    mut layer: impl FnMut(usize) -> Result<&'a dyn Picture>,
) -> Result<&'a dyn Picture> {
    let empty: &dyn Picture = scratch.put(Layers { layers: &[], extents })?;
    let layers = scratch.filled(extents.channels, empty)?;
    for (number, slot) in layers.iter_mut().enumerate() {
        *slot = layer(number)?;
    }
    let extents = Extents { channels: layers.len(), ..layers.first().unwrap_or(&empty).extents() };
    Ok(scratch.put(Layers { layers, extents })?)
}

/// Applies `change` to `picture`, or to each of its layers if it has them.
pub(crate) fn map_layers<'a>(
    picture: &'a dyn Picture,
    scratch: &'a Scratch,
    change: impl Fn(&'a dyn Picture) -> Result<&'a dyn Picture>,
) -> Result<&'a dyn Picture> {
    match picture.layers() {
        Some(layers) => stack(picture.extents(), scratch, |number| change(layers[number])),
        None => change(picture),
    }
}

impl<'a> PlanesMut<'a> {
    /// These planes as a picture, which has layers if they are more than four.
    pub fn into_picture(self, scratch: &'a Scratch) -> Result<&'a dyn Picture> {
        if self.extents.channels <= 4 {
            return Ok(scratch.put(self.freeze())?);
        }
        self.into_layers(scratch)
    }

    pub fn into_layers(self, scratch: &'a Scratch) -> Result<&'a dyn Picture> {
        let (extents, plane) = (self.extents, self.into_channels());
        stack(extents, scratch, |channel| Ok(scratch.put(plane(channel))?))
    }
}
