//! Opus, with the header of RFC 7845.

use super::libopus::{self, LONGEST_PACKET, Multistream};
use crate::codec::audio::{damaged, little_endian, unsupported};
use crate::types::Result;

/// The rate at which Opus counts time, whatever rate it is decoded at.
pub(crate) const CLOCK: u32 = 48_000;
/// More than one stream's decoder puts on the heap.
const STREAM_HEAP: usize = 32 << 10;
/// In a mapping, a channel that is silent.
const SILENT: u8 = 255;
const INVALID_HEADER: &str = "its Opus header is invalid";

#[derive(Clone, Copy)]
pub(crate) struct Header<'a> {
    /// The samples to drop from the start, at the clock's rate.
    pub pre_skip: u16,
    /// The lowest rate that Opus decodes at which is no lower than the encoder's input.
    pub rate: u32,
    /// Whether the channels are loudspeakers in Vorbis's order.
    pub is_surround: bool,
    gain: i16,
    streams: u8,
    /// How many of the streams, from the first on, have two channels.
    coupled: u8,
    /// For each channel, its number among the streams' channels.
    mapping: &'a [u8],
}

impl<'a> Header<'a> {
    pub fn parse(format: &str, bytes: &'a [u8]) -> Result<Self> {
        let invalid = || damaged(format, INVALID_HEADER);
        let number = |at, len| little_endian(bytes, at, len).ok_or_else(invalid);
        let (channels, family) = (number(9, 1)? as usize, number(18, 1)?);
        let (streams, coupled, mapping) = match family {
            _ if !bytes.starts_with(b"OpusHead") || bytes[8] > 15 => return Err(invalid()),
            0 => (1, u8::from(channels == 2), [0, 1].get(..channels)),
            1 | 2 | 255 => {
                (number(19, 1)? as u8, number(20, 1)? as u8, bytes.get(21..21 + channels))
            }
            _ => return Err(unsupported(format!("Opus with channel mapping family {family}"))),
        };
        let mapping: &[u8] = mapping.ok_or_else(invalid)?;
        let sources = streams.checked_add(coupled).ok_or_else(invalid)?;
        let exists = |&source: &u8| source == SILENT || source < sources;
        if streams == 0 || coupled > streams || !mapping.iter().all(exists) {
            return Err(invalid());
        }
        let input = number(12, 4)? as u32;
        let rate = [8000, 12_000, 16_000, 24_000].into_iter().find(|&rate| rate >= input);
        Ok(Self {
            pre_skip: number(10, 2)? as u16,
            // An input rate of 0 is unknown. libsndfile takes it for 8 kHz, and loses the treble.
            rate: rate.filter(|_| input > 0).unwrap_or(CLOCK),
            is_surround: family == 1,
            gain: number(16, 2)? as i16,
            streams,
            coupled,
            mapping,
        })
    }

    pub fn channels(&self) -> usize {
        self.mapping.len()
    }

    pub(super) fn heap(&self) -> usize {
        usize::from(self.streams) * STREAM_HEAP
            + self.channels() * size_of::<[f32; LONGEST_PACKET]>()
    }

    pub(super) fn decoder(&self, rate: u32) -> Result<Multistream, &'static str> {
        Multistream::new(rate, self.streams, self.coupled, self.mapping, self.gain)
            .ok_or(INVALID_HEADER)
    }
}

/// The samples in a packet, at `rate`.
pub(crate) fn samples(format: &str, packet: &[u8], rate: u32) -> Result<u32> {
    let samples = libopus::packet_samples(packet, rate);
    samples.ok_or_else(|| damaged(format, "one of its Opus packets is invalid"))
}
