//! Lazy images whose picture has [layers](crate::codec::pixels::layers). Ops run on each layer.

use super::lazy::Image;
use crate::Sample;
use crate::codec::pixels::layers::stack;
use crate::codec::pixels::picture::Picture;
use crate::codec::pixels::planes::Extents;
use crate::sys::Scratch;
use crate::types::{Error, Result};

impl<'a> Image<'a> {
    /// A raw image of `count` masks, each a picture of that size with one 8-bit channel.
    pub(crate) fn layered(
        count: usize,
        (height, width): (u32, u32),
        scratch: &'a Scratch,
        layer: impl FnMut(usize) -> Result<&'a dyn Picture>,
    ) -> Result<Self> {
        let extents =
            Extents { channels: count, height: height as usize, width: width as usize, depth: 1 };
        Ok(Self { layered: true, ..Self::new(stack(extents, scratch, layer)?, true) })
    }

    /// If the image has layers, what `change` makes of each, which must be a whole picture of `size`.
    pub(super) fn by_layer(
        self,
        (height, width): (u32, u32),
        sample: &Sample<'a>,
        change: impl Fn(usize, Self) -> Result<Self>,
    ) -> Option<Result<Self>> {
        let layers = self.picture.layers()?;
        let extents = Extents { height: height as usize, width: width as usize, ..self.extents() };
        let changed = |n: usize| Ok(change(n, Self { picture: layers[n], ..self })?.picture);
        Some(stack(extents, sample.scratch, changed).map(|picture| self.with_picture(picture)))
    }

    /// Ops hold a value for at most four channels, so more bands must share one.
    pub(super) fn check_fill<T: PartialEq>(&self, values: &[T; 4]) -> Result<()> {
        let bands = self.channels();
        if bands <= 4 || self.layered || values.iter().all(|value| *value == values[0]) {
            return Ok(());
        }
        Err(Error::data(format!("the image has {bands} bands, which cannot each have a fill"))
            .remedy("Give one number."))
    }

    /// Writes `layers`, which are this image's, as `[C, H, W]` or else `[H, W, C]`.
    pub(super) fn write_layers(
        &self,
        layers: &[&dyn Picture],
        bytes: &mut [u8],
        channels_last: bool,
        sample: &Sample<'_>,
    ) -> Result<()> {
        let (len, size) = (self.bytes() / layers.len().max(1), self.dtype().size());
        let plane = sample.scratch.zeroed(if channels_last { len } else { 0 })?;
        for (channel, &picture) in layers.iter().enumerate() {
            let floats = self.floats.map(|floats| floats.of_layer(channel));
            let layer = Image { picture, floats, erased: None, ..*self };
            if !channels_last {
                layer.write(&mut bytes[channel * len..][..len], false, sample)?;
                continue;
            }
            layer.write(plane, false, sample)?;
            let to = &mut bytes[channel * size..];
            match size {
                1 => scatter::<1>(plane, to, layers.len()),
                2 => scatter::<2>(plane, to, layers.len()),
                4 => scatter::<4>(plane, to, layers.len()),
                _ => scatter::<8>(plane, to, layers.len()),
            }
        }
        Ok(())
    }
}

/// Copies each sample of `from` to every `step`th place of `to`.
fn scatter<const SIZE: usize>(from: &[u8], to: &mut [u8], step: usize) {
    let places = to.as_chunks_mut::<SIZE>().0.iter_mut().step_by(step);
    places.zip(from.as_chunks().0).for_each(|(to, from)| *to = *from);
}
