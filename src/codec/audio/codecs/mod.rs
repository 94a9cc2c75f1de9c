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

use super::{AudioInfo, FileBytes, Recording, check_format};
use crate::sys::Scratch;
use crate::types::Result;

/// An encoding whose number of samples follows from the number of bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    Pcm { sample: SampleType, big_endian: bool },
    Blocks(BlockCodec),
}

/// What a header says about samples in an [`Encoding`].
#[derive(Clone, Copy)]
pub(super) struct RawFormat {
    /// What messages call the file.
    pub format: &'static str,
    pub encoding: Encoding,
    pub rate: u32,
    pub channels: usize,
}

impl RawFormat {
    /// The bytes in one sample of all channels, or 1 for a block codec, whose last block may be
    /// short.
    pub fn frame_size(&self) -> usize {
        match self.encoding {
            Encoding::Pcm { sample, .. } => (sample.width() * self.channels).max(1),
            Encoding::Blocks(_) => 1,
        }
    }

    /// The recording in `data`, up to `limit` samples of each channel.
    pub fn open<'a>(
        self,
        data: FileBytes<'a>,
        limit: Option<usize>,
        scratch: &'a Scratch,
    ) -> Result<&'a dyn Recording> {
        let Self { format, rate, channels, .. } = self;
        check_format(rate, channels)?;
        let info =
            |held: usize| AudioInfo { rate, channels, length: held.min(limit.unwrap_or(held)) };
        Ok(match self.encoding {
            Encoding::Pcm { sample, big_endian } => {
                let info = info(data.len() / self.frame_size());
                scratch.put(pcm::Pcm { info, sample, big_endian, data })?
            }
            Encoding::Blocks(codec) => {
                let info = info(codec.length(format, data.len(), channels)?);
                scratch.put(blocks::Blocks { format, info, codec, data })?
            }
        })
    }
}
