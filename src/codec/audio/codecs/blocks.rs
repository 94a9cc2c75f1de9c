//! Codecs whose blocks have a fixed size, and decode to 16-bit samples.

use std::ops::Range;

use super::{adpcm, g72x, gsm};
use crate::codec::audio::{AudioInfo, FileBytes, Recording, Window, damaged, unsupported};
use crate::sys::{Scratch, Simd};
use crate::types::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BlockCodec {
    /// IMA ADPCM as WAV has it, in blocks of this many bytes.
    Ima(usize),
    /// IMA ADPCM as Apple has it.
    AppleIma,
    /// Microsoft's ADPCM, in blocks of this many bytes.
    MsAdpcm(usize),
    Gsm,
    /// GSM as WAV has it, with two frames to a block.
    MsGsm,
    /// G.721 or G.723, with this many bits to a sample.
    G72x(usize),
}

impl BlockCodec {
    fn block_size(self, channels: usize) -> usize {
        match self {
            Self::Ima(size) | Self::MsAdpcm(size) => size,
            Self::AppleIma => adpcm::APPLE_BLOCK * channels,
            Self::Gsm => gsm::BLOCK,
            Self::MsGsm => gsm::MS_BLOCK,
            Self::G72x(bits) => 15 * bits,
        }
    }

    /// The samples of each channel in a block of `size` bytes. The last block may be short.
    fn samples(self, size: usize, channels: usize) -> usize {
        let blocks = size / self.block_size(channels);
        match self {
            Self::Ima(_) if channels == 1 => size.checked_sub(4).map_or(0, |rest| 1 + 2 * rest),
            Self::Ima(_) => (size / channels / 4).checked_sub(1).map_or(0, |words| 1 + 8 * words),
            Self::MsAdpcm(_) => {
                size.checked_sub(7 * channels).map_or(0, |rest| 2 + 2 * rest / channels)
            }
            Self::AppleIma => 64 * blocks,
            Self::Gsm => gsm::FRAME * blocks,
            Self::MsGsm => 2 * gsm::FRAME * blocks,
            Self::G72x(bits) => 8 * size / bits,
        }
    }

    /// Whether a block can be decoded without those before it.
    fn is_seekable(self) -> bool {
        matches!(self, Self::Ima(_) | Self::AppleIma | Self::MsAdpcm(_))
    }

    /// The samples of each channel in `size` bytes.
    pub(super) fn length(self, format: &str, size: usize, channels: usize) -> Result<usize> {
        if channels > 1 && !self.is_seekable() {
            return Err(unsupported(format!("GSM or G.72x audio of {channels} channels")));
        }
        let block = self.block_size(channels);
        if block == 0 || self.samples(block, channels) == 0 {
            return Err(damaged(format, format!("its blocks of {block} bytes hold no samples")));
        }
        Ok(size / block * self.samples(block, channels) + self.samples(size % block, channels))
    }
}

pub(super) struct Blocks<'a> {
    pub format: &'static str,
    pub info: AudioInfo,
    pub codec: BlockCodec,
    pub data: FileBytes<'a>,
}

impl Blocks<'_> {
    /// The blocks that decoding `samples` takes, and the number of the first.
    fn read(&self, samples: &Range<usize>) -> Result<(&[u8], usize)> {
        let size = self.codec.block_size(self.info.channels);
        let full = self.codec.samples(size, self.info.channels);
        let first = if self.codec.is_seekable() { samples.start / full } else { 0 };
        Ok((self.data.part(first * size..samples.end.div_ceil(full) * size).read()?, first))
    }
}

impl Recording for Blocks<'_> {
    fn info(&self) -> AudioInfo {
        self.info
    }

    fn decode(&self, window: &mut Window<'_>, scratch: &Scratch, _: Simd) -> Result<()> {
        let (codec, channels) = (self.codec, self.info.channels);
        let size = codec.block_size(channels);
        let full = codec.samples(size, channels);
        let buffer = scratch.zeroed::<i16>(full)?;
        let (blocks, first) = self.read(&window.range)?;
        let (mut gsm, mut g72x) = (gsm::Decoder::default(), g72x::Decoder::default());
        for (number, block) in (first..).zip(blocks.chunks(size)) {
            let samples = &mut buffer[..codec.samples(block.len(), channels)];
            for channel in 0..channels {
                let decoded = match codec {
                    BlockCodec::Ima(_) => adpcm::ima(block, channel, channels, samples),
                    BlockCodec::AppleIma => adpcm::apple_ima(block, channel, samples),
                    BlockCodec::MsAdpcm(_) => adpcm::microsoft(block, channel, channels, samples),
                    BlockCodec::Gsm => gsm.block(block, samples),
                    BlockCodec::MsGsm => gsm.ms_block(block, samples),
                    BlockCodec::G72x(bits) => g72x.block(block, bits, samples),
                };
                let invalid = || damaged(self.format, format!("its block {number} is invalid"));
                decoded.ok_or_else(invalid)?;
                let (wanted, output) =
                    window.overlap(channel, (number * full) as i64, samples.len());
                let pairs = output.iter_mut().zip(&samples[wanted]);
                pairs.for_each(|(to, &value)| *to = f32::from(value) / 32768.0);
            }
        }
        Ok(())
    }

    fn read_ahead(&self, samples: Range<usize>) -> Result<()> {
        self.read(&samples).map(drop)
    }
}
