//! A table of packets, and their way through a library's decoder.

use std::ops::Range;

use symphonia::core::codecs::audio::AudioCodecId;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_AAC, CODEC_ID_ALAC, CODEC_ID_MP3};

use super::{opus, vorbis};
use crate::codec::audio::list::List;
use crate::codec::audio::{Extent, Recording, Window, damaged, guarded};
use crate::sys::{Scratch, Simd};
use crate::types::Result;

/// More than a decoder or a container's reader puts on the heap for any ordinary file, tags aside.
pub(crate) const LIBRARY_HEAP: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Packet<'a> {
    bytes: &'a [u8],
    /// The samples in all packets up to and including this one.
    end: i64,
}

/// A file's packets, in order.
pub(crate) struct Table<'a>(List<'a, Packet<'a>>);

impl<'a> Table<'a> {
    pub fn new(scratch: &'a Scratch) -> Self {
        Self(List::new(scratch))
    }

    pub fn push(&mut self, bytes: &'a [u8], samples: u32) -> Result<()> {
        self.0.push(Packet { bytes, end: self.samples() + i64::from(samples) })
    }

    pub fn len(&self) -> usize {
        self.0.items().len()
    }

    pub fn samples(&self) -> i64 {
        self.0.items().last().map_or(0, |last| last.end)
    }

    /// The samples in the last packet.
    pub fn last_samples(&self) -> i64 {
        self.samples() - self.0.items().iter().nth_back(1).map_or(0, |before| before.end)
    }

    pub fn finish(self) -> &'a [Packet<'a>] {
        self.0.finish()
    }
}

/// A codec, with what its decoder needs before any packet.
#[derive(Clone, Copy)]
pub(crate) enum Codec<'a> {
    /// MPEG audio, AAC or ALAC.
    Symphonia(AudioCodecId, &'a [u8]),
    Vorbis(vorbis::Headers<'a>),
    Opus(opus::Header<'a>),
}

pub(super) trait Decoder {
    /// Decodes the next packet, and gives its channels and its samples in each. An error is a clause.
    fn decode(&mut self, packet: &[u8]) -> Result<(usize, usize), String>;

    /// Copies some of one channel's samples from the latest packet.
    fn copy(&self, channel: usize, samples: Range<usize>, to: &mut [f32]);
}

pub(crate) struct Packets<'a> {
    /// What messages call the file.
    pub format: &'static str,
    pub codec: Codec<'a>,
    pub table: &'a [Packet<'a>],
    /// The samples that the encoder put before the recording.
    pub delay: i64,
    /// For each channel of the result, the decoder's. It is empty if they are the same.
    pub order: &'static [usize],
    pub extent: Extent,
}

impl Packets<'_> {
    /// The packet to start from, for the one at `wanted` to come out as in a whole decode.
    fn run_up(&self, wanted: usize) -> usize {
        match self.codec {
            // AAC's noise generator and Opus's predictors run on through the whole file.
            Codec::Symphonia(CODEC_ID_AAC, _) | Codec::Opus(_) => 0,
            Codec::Symphonia(CODEC_ID_ALAC, _) => wanted,
            Codec::Vorbis(_) => wanted.saturating_sub(1),
            // Two frames fill the filters. Their data may begin 511 bytes earlier, not counting
            // headers.
            Codec::Symphonia(CODEC_ID_MP3, _) => {
                let (mut first, mut bytes) = (wanted.saturating_sub(2), 0);
                while first > 0 && bytes < 511 {
                    first -= 1;
                    bytes += self.table[first].bytes.len().saturating_sub(38);
                }
                first
            }
            Codec::Symphonia(..) => wanted.saturating_sub(2),
        }
    }

    fn heap(&self) -> usize {
        LIBRARY_HEAP
            + match &self.codec {
                Codec::Symphonia(_, setup) => 256 * setup.len(),
                Codec::Vorbis(headers) => headers.heap(),
                Codec::Opus(header) => header.heap(),
            }
    }

    fn decoder(&self) -> Result<Box<dyn Decoder + '_>, String> {
        Ok(match &self.codec {
            Codec::Symphonia(id, setup) => Box::new(super::symphonia::Decoder::new(*id, setup)?),
            Codec::Vorbis(headers) => headers.decoder()?,
            Codec::Opus(header) => Box::new(header.decoder(self.extent.rate)?),
        })
    }

    fn decode_from(&self, first: usize, wanted: usize, window: &mut Window<'_>) -> Result<()> {
        let mut decoder = self.decoder().map_err(|why| damaged(self.format, why))?;
        let (packets, channels) = (self.table, self.extent.channels);
        for (number, packet) in packets.iter().enumerate().skip(first) {
            let start = number.checked_sub(1).map_or(0, |before| packets[before].end) - self.delay;
            let len = (packet.end - self.delay - start) as usize;
            if start >= window.range.end as i64 {
                break;
            }
            let broken = |why: &str| damaged(self.format, format!("in its packet {number}, {why}"));
            let decoded = decoder.decode(packet.bytes).map_err(|why| broken(&why))?;
            if number < wanted || len == 0 {
                continue;
            }
            if decoded.0 != channels || decoded.1 < len {
                return Err(broken("samples are missing"));
            }
            for channel in 0..channels {
                let (kept, room) = window.share(channel, start, len);
                decoder.copy(*self.order.get(channel).unwrap_or(&channel), kept, room);
            }
        }
        Ok(())
    }
}

impl Recording for Packets<'_> {
    fn extent(&self) -> Extent {
        self.extent
    }

    fn decode(&self, window: &mut Window<'_>, scratch: &Scratch, _: Simd) -> Result<()> {
        let _heap = scratch.reserve(self.heap())?;
        let start = window.range.start as i64 + self.delay;
        let wanted = self.table.partition_point(|packet| packet.end <= start);
        let mut from = |first| guarded(self.format, || self.decode_from(first, wanted, window));
        let first = self.run_up(wanted);
        match (from(first), self.codec) {
            // An MP3 frame in the run-up can fail for want of those before it.
            (Err(_), Codec::Symphonia(CODEC_ID_MP3, _)) if first > 0 => from(0),
            (result, _) => result,
        }
    }
}
