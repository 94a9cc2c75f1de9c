//! An image's samples as its file holds them.

use super::mode::PixelFormat;
use crate::codec::pixels::by_depth;
use crate::codec::pixels::picture::Picture;
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::sys::{Scratch, Simd};
use crate::types::{DType, Result};

/// What a format's decoder gives.
pub(super) struct StoredImage<'a> {
    pub picture: &'a dyn Picture,
    /// The type of its samples: `U8` or `U16`, except in [`Mode::Raw`](super::Mode).
    pub dtype: DType,
    /// [`Mode::Raw`](super::Mode) ignores it.
    pub format: PixelFormat<'a>,
    /// The EXIF orientation that is to be applied, or 1.
    pub orientation: u16,
}

impl<'a> StoredImage<'a> {
    /// An upright picture of unsigned samples.
    pub fn new(picture: &'a dyn Picture, format: PixelFormat<'a>) -> Self {
        let dtype = if format.bits > 8 { DType::U16 } else { DType::U8 };
        Self { picture, dtype, format, orientation: 1 }
    }

    /// Splits interleaved `samples` into a plane for each channel, with a byte or two for each
    /// sample. Each row begins on a byte, and 16-bit samples are in native order.
    pub fn unpack(
        samples: &[u8],
        (width, height): (usize, usize),
        format: PixelFormat<'a>,
        scratch: &'a Scratch,
    ) -> Result<Self> {
        let (bits, channels) = (format.bits, format.colour.channels());
        let extents = Extents { channels, height, width, depth: bits.div_ceil(8) };
        let mut planes = PlanesMut::new(extents, scratch)?;
        let stride = (width * channels * bits).div_ceil(8);
        for (channel, y) in (0..height).flat_map(|y| (0..channels).map(move |c| (c, y))) {
            let from = &samples[y * stride..][..stride];
            extract_channel(from, channel, channels, bits, planes.row(channel, y));
        }
        Ok(Self::new(scratch.put(planes.freeze())?, format))
    }
}

/// Copies a row of interleaved samples of `bits` each into row `y` of `planes`. Each pixel has
/// `channels` samples, and those that have no plane are dropped.
pub(super) fn split_row(
    from: &[u8],
    (channels, bits): (usize, usize),
    planes: &mut PlanesMut<'_>,
    y: usize,
    simd: Simd,
) {
    match (bits, channels, planes.extents.channels) {
        (8, 3, 3) => split_bytes::<3, 3>(from, planes, y, simd),
        (8, 4, 3) => split_bytes::<4, 3>(from, planes, y, simd),
        (8, 4, 4) => split_bytes::<4, 4>(from, planes, y, simd),
        (.., kept) => {
            (0..kept).for_each(|c| extract_channel(from, c, channels, bits, planes.row(c, y)));
        }
    }
}

fn split_bytes<const CHANNELS: usize, const KEPT: usize>(
    from: &[u8],
    planes: &mut PlanesMut<'_>,
    y: usize,
    simd: Simd,
) {
    let (Extents { height, width, .. }, stride) = (planes.extents, planes.stride);
    let mut rows = planes.rows_from(0, y).chunks_mut(height * stride);
    let rows = [(); KEPT].map(|()| rows.next().expect("a plane for each channel"));
    simd.vectorised(
        #[inline(always)]
        || {
            let (pixels, mut rows) = (&from.as_chunks::<CHANNELS>().0[..width], rows);
            let mut rows = rows.each_mut().map(|row| &mut row[..width]);
            for (x, pixel) in pixels.iter().enumerate() {
                for (row, &sample) in rows.iter_mut().zip(pixel) {
                    row[x] = sample;
                }
            }
        },
    );
}

/// Copies one channel out of a row of interleaved samples of `bits` each.
pub(super) fn extract_channel(
    from: &[u8],
    channel: usize,
    channels: usize,
    bits: usize,
    to: &mut [u8],
) {
    match (bits, channels) {
        (8 | 16 | 32 | 64, 1) => to.copy_from_slice(&from[..to.len()]),
        (8, 3) => extract_byte::<3>(from, channel, to),
        (8, 4) => extract_byte::<4>(from, channel, to),
        (8 | 16 | 32 | 64, _) => by_depth!(bits / 8, extract(from, channel, channels, to)),
        (1 | 2 | 4, _) => {
            for (x, to) in to.iter_mut().enumerate() {
                let bit = (x * channels + channel) * bits;
                *to = (from[bit / 8] << (bit % 8)) >> (8 - bits);
            }
        }
        (..8, _) => {
            for (x, to) in to.iter_mut().enumerate() {
                *to = packed(from, x * channels + channel, bits) as u8;
            }
        }
        _ => {
            for (x, to) in to.as_chunks_mut().0.iter_mut().enumerate() {
                *to = packed(from, x * channels + channel, bits).to_ne_bytes();
            }
        }
    }
}

fn extract_byte<const CHANNELS: usize>(from: &[u8], channel: usize, to: &mut [u8]) {
    to.iter_mut().zip(from.as_chunks::<CHANNELS>().0).for_each(|(to, pixel)| *to = pixel[channel]);
}

fn extract<const SIZE: usize>(from: &[u8], channel: usize, channels: usize, to: &mut [u8]) {
    let pixels = from.as_chunks::<SIZE>().0.chunks_exact(channels);
    to.as_chunks_mut().0.iter_mut().zip(pixels).for_each(|(to, pixel)| *to = pixel[channel]);
}

/// Sample number `index` of a row whose samples have under 16 `bits` each, highest bit first.
fn packed(row: &[u8], index: usize, bits: usize) -> u16 {
    let byte = |offset: usize| row.get(index * bits / 8 + offset).copied().unwrap_or(0);
    let word = u32::from_be_bytes([byte(0), byte(1), byte(2), 0]);
    (word << (index * bits % 8) >> (32 - bits)) as u16
}
