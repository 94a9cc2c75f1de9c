//! Writes finished rows in the layout and the dtype of their column.

use super::floats::{Channels, Floats};
use super::lazy::Image;
use crate::Sample;
use crate::codec::pixels::planes::{Extents, Planes};
use crate::sys::{Simd, prefetch, streaming};
use crate::types::{DType, Result};

/// The most bytes of a channel that are fetched ahead of the stores.
const PREFETCHED: usize = 4096;

/// Receives an image a few rows at a time.
pub(super) struct RowWriter<'c> {
    bytes: &'c mut [u8],
    extents: Extents,
    stored: DType,
    floats: Option<&'c Floats>,
    simd: Simd,
    /// Whether pixels that need no conversion bypass the cache too.
    streamed: bool,
    /// A buffer for one row of all the channels, if they are to be interleaved.
    packed: Option<&'c mut [u8]>,
}

impl<'c> RowWriter<'c> {
    pub fn new(
        bytes: &'c mut [u8],
        image: &Image<'c>,
        channels_last: bool,
        streamed: bool,
        sample: &Sample<'c>,
    ) -> Result<Self> {
        let (extents, Image { floats, stored, .. }) = (image.extents(), *image);
        let row = || sample.scratch.zeroed(extents.width * extents.channels * extents.depth);
        let packed = (channels_last && extents.channels > 1).then(row).transpose()?;
        Ok(Self { bytes, extents, stored, floats, simd: sample.simd, streamed, packed })
    }

    /// Stores a strip whose first row is `y`.
    pub fn put(&mut self, y: usize, strip: Planes<'_>) {
        let Extents { height, width, depth, .. } = strip.extents;
        if self.packed.is_none() && strip.stride == width * depth {
            let planes = strip.data.map(|plane| plane.get(..height * strip.stride).unwrap_or(&[]));
            return self.put_rows(y, height, planes);
        }
        (0..height).for_each(|row| self.put_rows(y + row, 1, strip.rows(row)));
    }

    /// Stores `count` rows from `y` on, given end to end for each channel.
    #[inline]
    fn put_rows(&mut self, y: usize, count: usize, rows: [&[u8]; 4]) {
        let Extents { channels, height, width, depth } = self.extents;
        let len = width * self.floats.map_or(depth, |floats| floats.dtype.size());
        let store = |to: &mut [u8], from: &[u8], which: Channels| match self.floats {
            Some(floats) => floats.convert(from, self.stored, which, to, self.simd),
            None if self.streamed => streaming::copy(from, to),
            None => to.copy_from_slice(from),
        };
        let Some(packed) = &mut self.packed else {
            for (channel, row) in rows.into_iter().enumerate().take(channels) {
                let to = &mut self.bytes[(channel * height + y) * len..][..count * len];
                store(to, row, Channels::One(channel));
                if self.floats.is_none() && !self.streamed {
                    // The next strip's lines then arrive while it is computed.
                    let next = &self.bytes[(channel * height + y + count) * len..];
                    next[..next.len().min(count * len).min(PREFETCHED)]
                        .iter()
                        .step_by(64)
                        .for_each(prefetch);
                }
            }
            return;
        };
        match (channels, depth) {
            (3, 1) => self.simd.vectorised(
                #[inline(always)]
                || interleave_rgb(rows, packed),
            ),
            _ => interleave(&rows[..channels], depth, packed),
        }
        store(
            &mut self.bytes[y * len * channels..][..len * channels],
            packed,
            Channels::All(channels),
        );
    }
}

impl Drop for RowWriter<'_> {
    fn drop(&mut self) {
        streaming::fence();
    }
}

#[inline(always)]
fn interleave_rgb([red, green, blue, _]: [&[u8]; 4], packed: &mut [u8]) {
    for (pixel, ((r, g), b)) in packed.chunks_exact_mut(3).zip(red.iter().zip(green).zip(blue)) {
        (pixel[0], pixel[1], pixel[2]) = (*r, *g, *b);
    }
}

fn interleave(rows: &[&[u8]], depth: usize, packed: &mut [u8]) {
    for (channel, row) in rows.iter().enumerate() {
        for byte in 0..depth {
            let targets = packed[channel * depth + byte..].iter_mut().step_by(rows.len() * depth);
            targets.zip(row[byte..].iter().step_by(depth)).for_each(|(to, from)| *to = *from);
        }
    }
}
