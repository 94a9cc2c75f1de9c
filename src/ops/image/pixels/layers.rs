//! Lazy images whose picture has [layers](crate::codec::pixels::layers). Ops run on each layer.

use super::lazy::Image;
use crate::Sample;
use crate::codec::pixels::by_depth;
use crate::codec::pixels::layers::stack;
use crate::codec::pixels::picture::Picture;
use crate::codec::pixels::planes::Extents;
use crate::sys::Scratch;
use crate::types::{DType, Error, Result};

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
        Ok(Self { layered: true, ..Self::new(stack(extents, scratch, layer)?, DType::U8, true) })
    }

    /// If the image has layers, applies `change` to each. It must give an uncropped picture of
    /// `size`.
    pub(super) fn each_layer(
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

    /// These masks, less those that are not `kept`.
    pub(crate) fn keep_layers(self, kept: &[bool], scratch: &'a Scratch) -> Result<Self> {
        let layers = self.picture.layers().expect("masks have layers");
        let mut chosen =
            layers.iter().zip(kept).filter_map(|(&layer, &kept)| kept.then_some(layer));
        let extents = Extents { channels: chosen.clone().count(), ..self.picture.extents() };
        let picture = stack(extents, scratch, |_| Ok(chosen.next().expect("they were counted")))?;
        Ok(Self { picture, ..self })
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
        streamed: bool,
        sample: &Sample<'_>,
    ) -> Result<()> {
        let (len, size) = (self.bytes() / layers.len().max(1), self.dtype().size());
        let plane = sample.scratch.zeroed(if channels_last { len } else { 0 })?;
        for (channel, &picture) in layers.iter().enumerate() {
            let floats = self.floats.map(|floats| floats.of_layer(channel));
            let layer = Image { picture, floats, patch: None, ..*self };
            if !channels_last {
                layer.write_rows(&mut bytes[channel * len..][..len], false, streamed, sample)?;
                continue;
            }
            layer.write(plane, false, sample)?;
            by_depth!(size, scatter(plane, &mut bytes[channel * size..], layers.len()));
        }
        Ok(())
    }
}

/// Copies the samples of `from` into `to`, `step` samples apart.
fn scatter<const SIZE: usize>(from: &[u8], to: &mut [u8], step: usize) {
    let targets = to.as_chunks_mut::<SIZE>().0.iter_mut().step_by(step);
    targets.zip(from.as_chunks().0).for_each(|(to, from)| *to = *from);
}
