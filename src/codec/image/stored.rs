//! An image's samples as its file holds them.

use super::mode::Meaning;
use crate::codec::pixels::picture::Picture;
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::sys::Scratch;
use crate::types::{DType, Result};

/// What a format's decoder gives.
pub(super) struct Stored<'a> {
    pub picture: &'a dyn Picture,
    /// The type of its samples. Only [`Mode::Raw`](super::Mode) is given other than `U8` and `U16`.
    pub dtype: DType,
    /// [`Mode::Raw`](super::Mode) ignores it.
    pub meaning: Meaning<'a>,
    /// The EXIF orientation that is to be applied, or 1.
    pub orientation: u16,
}

/// How the samples lie in a decoder's buffer. Each row begins on a byte.
#[derive(Clone, Copy)]
pub(super) enum Packing {
    /// A pixel's samples are neighbours.
    Interleaved,
    /// The same, with big-endian 16-bit samples.
    BigEndian,
}

impl<'a> Stored<'a> {
    /// An upright picture of unsigned samples.
    pub fn new(picture: &'a dyn Picture, meaning: Meaning<'a>) -> Self {
        let dtype = if meaning.bits > 8 { DType::U16 } else { DType::U8 };
        Self { picture, dtype, meaning, orientation: 1 }
    }

    /// Splits `samples` into a plane for each channel, with a byte or two for each sample.
    pub fn unpack(
        samples: &[u8],
        (width, height): (usize, usize),
        packing: Packing,
        meaning: Meaning<'a>,
        scratch: &'a Scratch,
    ) -> Result<Self> {
        let (bits, channels) = (meaning.bits, meaning.colour.channels());
        let extents = Extents { channels, height, width, depth: bits.div_ceil(8) };
        let mut planes = PlanesMut::new(extents, scratch)?;
        let stride = (width * channels * bits).div_ceil(8);
        for (channel, y) in (0..height).flat_map(|y| (0..channels).map(move |c| (c, y))) {
            let (from, to) = (&samples[y * stride..][..stride], planes.row(channel, y));
            match (bits, channels) {
                (8, 1) => to.copy_from_slice(from),
                (8, 3) => every::<3>(from, channel, to),
                (8, 4) => every::<4>(from, channel, to),
                (16, _) => {
                    let from = from.as_chunks::<2>().0.iter().skip(channel).step_by(channels);
                    for (to, &from) in to.as_chunks_mut().0.iter_mut().zip(from) {
                        let big = matches!(packing, Packing::BigEndian);
                        *to = if big { u16::from_be_bytes(from).to_ne_bytes() } else { from };
                    }
                }
                _ => {
                    for (x, to) in to.iter_mut().enumerate() {
                        let bit = (x * channels + channel) * bits;
                        *to = (from[bit / 8] << (bit % 8)) >> (8 - bits);
                    }
                }
            }
        }
        Ok(Self::new(scratch.put(planes.freeze())?, meaning))
    }
}

fn every<const N: usize>(from: &[u8], at: usize, to: &mut [u8]) {
    to.iter_mut().zip(from.as_chunks::<N>().0).for_each(|(to, pixel)| *to = pixel[at]);
}
