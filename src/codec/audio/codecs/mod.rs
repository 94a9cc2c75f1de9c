//! The codecs, apart from FLAC. They know nothing of containers.

mod adpcm;
mod blocks;
mod g72x;
mod gsm;
mod libopus;
pub(super) mod opus;
pub(super) mod packets;
mod pcm;
pub(super) mod symphonia;
pub(super) mod vorbis;

pub(super) use blocks::BlockCodec;
pub(super) use pcm::SampleType;

use super::sizes::Body;
use super::{Extent, Recording, check_extent};
use crate::sys::Scratch;
use crate::types::Result;

/// A coding whose length follows from the number of bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    Pcm { sample: SampleType, big_endian: bool },
    Blocks(BlockCodec),
}

/// What a header says of such samples.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// What messages call the file.
    pub format: &'static str,
    pub encoding: Encoding,
    pub rate: u32,
    pub channels: usize,
}

impl Layout {
    /// The fewest bytes that the data can lose and be shorter for it.
    pub fn step(&self) -> usize {
        match self.encoding {
            Encoding::Pcm { sample, .. } => (sample.width() * self.channels).max(1),
            Encoding::Blocks(_) => 1,
        }
    }

    /// The part `rest` of `file`, where such samples begin.
    pub fn body<'a>(
        &self,
        file: &'a [u8],
        rest: &'a [u8],
        is_chunk: fn(&[u8]) -> bool,
    ) -> Body<'a> {
        Body { format: self.format, step: self.step(), file, rest, is_chunk }
    }

    /// The recording in `data`, up to `limit` samples of each channel.
    pub fn open<'a>(
        self,
        data: &'a [u8],
        limit: Option<usize>,
        scratch: &'a Scratch,
    ) -> Result<&'a dyn Recording> {
        let Self { format, rate, channels, .. } = self;
        check_extent(rate, channels)?;
        let extent =
            |held: usize| Extent { rate, channels, length: held.min(limit.unwrap_or(held)) };
        Ok(match self.encoding {
            Encoding::Pcm { sample, big_endian } => {
                let extent = extent(data.len() / self.step());
                scratch.put(pcm::Pcm { extent, sample, big_endian, data })?
            }
            Encoding::Blocks(codec) => {
                let extent = extent(codec.length(format, data.len(), channels)?);
                scratch.put(blocks::Blocks { format, extent, codec, data })?
            }
        })
    }
}
