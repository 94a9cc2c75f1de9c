//! Recordings that are a list of packets, which a library decodes.

use std::ops::Range;

use symphonia::core::codecs::audio::AudioCodecId;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_AAC, CODEC_ID_ALAC, CODEC_ID_MP3};

use super::{opus, vorbis};
use crate::codec::audio::list::List;
use crate::codec::audio::{AudioInfo, Recording, Window, catch_library_panic, damaged};
use crate::sys::{Scratch, Simd};
use crate::types::Result;

/// More than a decoder or a container's reader puts on the heap for any ordinary file, tags aside.
pub(crate) const LIBRARY_HEAP: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Packet<'a> {
    bytes: &'a [u8],
    /// The samples in all packets up to and including this one.
    end: i64,
}

/// A file's packets, in order.
pub(crate) struct PacketTable<'a>(List<'a, Packet<'a>>);

impl<'a> PacketTable<'a> {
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
    /// Decodes the next packet, and gives its number of channels and of samples in each. An error
    /// is a clause for a message.
    fn decode(&mut self, packet: &[u8]) -> Result<(usize, usize), String>;

    /// Copies some of one channel's samples from the latest packet.
    fn copy(&self, channel: usize, samples: Range<usize>, to: &mut [f32]);
}

pub(crate) struct PacketStream<'a> {
    /// What messages call the file.
    format: &'static str,
    codec: Codec<'a>,
    table: &'a [Packet<'a>],
    /// The samples that the encoder put before the recording.
    delay: i64,
    /// The decoder's channel for each channel of the result. It is empty if the order is the same.
    order: &'static [usize],
    info: AudioInfo,
}

impl<'a> PacketStream<'a> {
    /// The recording is the packets' samples in `span`. The encoder added any others.
    pub fn new(
        format: &'static str,
        codec: Codec<'a>,
        table: PacketTable<'a>,
        (rate, channels): (u32, usize),
        span: Range<i64>,
    ) -> Self {
        let info = AudioInfo { rate, channels, length: (span.end - span.start).max(0) as usize };
        Self { format, codec, table: table.0.finish(), delay: span.start, order: &[], info }
    }

    pub fn with_order(self, order: &'static [usize]) -> Self {
        Self { order, ..self }
    }

    /// The packet to start from, so that packet `wanted` decodes as it would from the file's start.
    fn preroll_start(&self, wanted: usize) -> usize {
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
            Codec::Opus(header) => Box::new(header.decoder(self.info.rate)?),
        })
    }

    fn decode_from(&self, first: usize, wanted: usize, window: &mut Window<'_>) -> Result<()> {
        let mut decoder = self.decoder().map_err(|why| damaged(self.format, why))?;
        let (packets, channels) = (self.table, self.info.channels);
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
                let (kept, output) = window.overlap(channel, start, len);
                decoder.copy(*self.order.get(channel).unwrap_or(&channel), kept, output);
            }
        }
        Ok(())
    }
}

impl Recording for PacketStream<'_> {
    fn info(&self) -> AudioInfo {
        self.info
    }

    fn decode(&self, window: &mut Window<'_>, scratch: &Scratch, _: Simd) -> Result<()> {
        let _heap = scratch.reserve(self.heap())?;
        let start = window.range.start as i64 + self.delay;
        let wanted = self.table.partition_point(|packet| packet.end <= start);
        let mut from =
            |first| catch_library_panic(self.format, || self.decode_from(first, wanted, window));
        let first = self.preroll_start(wanted);
        match (from(first), self.codec) {
            // An MP3 frame in the pre-roll can fail because those before it were skipped.
            (Err(_), Codec::Symphonia(CODEC_ID_MP3, _)) if first > 0 => from(0),
            (result, _) => result,
        }
    }
}
