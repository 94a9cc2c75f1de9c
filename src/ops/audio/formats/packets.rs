//! A table of packets, and their way through one of symphonia's decoders.

use std::io::Cursor;

use symphonia::core::audio::GenericAudioBufferRef;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_AAC, CODEC_ID_MP3, CODEC_ID_VORBIS};
use symphonia::core::codecs::audio::{
    AudioCodecId, AudioCodecParameters, AudioDecoder, AudioDecoderOptions,
};
use symphonia::core::errors::Error as Failure;
use symphonia::core::io::MediaSourceStream;
use symphonia::core::packet::PacketRef;
use symphonia::core::units::{Duration, Timestamp};
use symphonia::default::codecs::{AacDecoder, AlacDecoder, MpaDecoder, VorbisDecoder};

use super::{Extent, Recording, Window, damaged, guarded};
use crate::sys::{Scratch, Simd};
use crate::types::{Error, Result};

/// More than a decoder or a container's reader puts on the heap for any ordinary file, tags aside.
pub(super) const LIBRARY_HEAP: usize = 1 << 20;

#[derive(Clone, Copy, Default)]
struct Packet<'a> {
    bytes: &'a [u8],
    /// The samples in all packets up to and including this one.
    end: i64,
}

/// A file's packets, in order.
#[derive(Default)]
pub(super) struct Table<'a> {
    room: &'a mut [Packet<'a>],
    len: usize,
}

impl<'a> Table<'a> {
    pub fn push(&mut self, bytes: &'a [u8], samples: u32, scratch: &'a Scratch) -> Result<()> {
        if self.len == self.room.len() {
            let larger = scratch.filled((2 * self.len).max(256), Packet::default())?;
            larger[..self.len].copy_from_slice(self.room);
            self.room = larger;
        }
        self.room[self.len] = Packet { bytes, end: self.samples() + i64::from(samples) };
        self.len += 1;
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn samples(&self) -> i64 {
        self.room[..self.len].last().map_or(0, |last| last.end)
    }

    /// Ends the building, whose borrow would tie the table to one lifetime.
    pub fn finish(self) -> Finished<'a> {
        Finished(&self.room[..self.len])
    }
}

#[derive(Clone, Copy)]
pub(super) struct Finished<'a>(&'a [Packet<'a>]);

pub(super) struct Packets<'a> {
    /// What messages call the file.
    pub format: &'static str,
    pub codec: AudioCodecId,
    /// What the decoder needs before any packet.
    pub setup: &'a [u8],
    pub table: Finished<'a>,
    /// The samples that the encoder put before the recording.
    pub delay: i64,
    pub extent: Extent,
}

impl Packets<'_> {
    /// The packet to start from, for the one at `wanted` to come out as in a whole decode.
    fn run_up(&self, wanted: usize) -> usize {
        match self.codec {
            // Its noise generator runs on through the whole file.
            CODEC_ID_AAC => 0,
            CODEC_ID_VORBIS => wanted.saturating_sub(1),
            // Two frames fill the filters. Their data may begin 511 bytes earlier, not counting
            // headers.
            CODEC_ID_MP3 => {
                let (mut first, mut bytes) = (wanted.saturating_sub(2), 0);
                while first > 0 && bytes < 511 {
                    first -= 1;
                    bytes += self.table.0[first].bytes.len().saturating_sub(38);
                }
                first
            }
            _ => wanted,
        }
    }

    fn decode_from(&self, first: usize, wanted: usize, window: &mut Window<'_>) -> Result<()> {
        let failed = |why| failed(self.format, why);
        let mut decoder = decoder(self.codec, self.setup).map_err(failed)?;
        let (packets, channels) = (self.table.0, self.extent.channels);
        for (number, packet) in packets.iter().enumerate().skip(first) {
            let start = number.checked_sub(1).map_or(0, |before| packets[before].end) - self.delay;
            let len = (packet.end - self.delay - start) as usize;
            if start >= window.range.end as i64 {
                break;
            }
            let packet = PacketRef::new(0, Timestamp::ZERO, Duration::ZERO, packet.bytes);
            let decoded = decoder.decode_ref(&packet).map_err(failed)?;
            if number < wanted {
                continue;
            }
            if decoded.frames() < len || decoded.num_planes() != channels {
                return Err(damaged(self.format, format!("its packet {number} lacks samples")));
            }
            for channel in 0..channels {
                let (kept, room) = window.share(channel, start, len);
                match &decoded {
                    GenericAudioBufferRef::F32(all) => room.copy_from_slice(&all[channel][kept]),
                    GenericAudioBufferRef::S32(all) => {
                        let pairs = room.iter_mut().zip(&all[channel][kept]);
                        pairs.for_each(|(to, &value)| *to = value as f32 / 2_147_483_648.0);
                    }
                    _ => unreachable!("these four decoders give nothing else"),
                }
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
        let _heap = scratch.reserve(LIBRARY_HEAP + 256 * self.setup.len())?;
        let start = window.range.start as i64 + self.delay;
        let wanted = self.table.0.partition_point(|packet| packet.end <= start);
        let mut from = |first| guarded(self.format, || self.decode_from(first, wanted, window));
        let first = self.run_up(wanted);
        match from(first) {
            // An MP3 frame in the run-up can fail for want of those before it.
            Err(_) if first > 0 && self.codec == CODEC_ID_MP3 => from(0),
            result => result,
        }
    }
}

/// A decoder for MP3, Vorbis, AAC or else ALAC.
pub(super) fn decoder(codec: AudioCodecId, setup: &[u8]) -> Result<Box<dyn AudioDecoder>, Failure> {
    let (mut given, options) = (AudioCodecParameters::new(), AudioDecoderOptions::default());
    let given = given.for_codec(codec).with_extra_data(setup.into());
    Ok(match codec {
        CODEC_ID_MP3 => Box::new(MpaDecoder::try_new(given, &options)?),
        CODEC_ID_VORBIS => Box::new(VorbisDecoder::try_new(given, &options)?),
        CODEC_ID_AAC => Box::new(AacDecoder::try_new(given, &options)?),
        _ => Box::new(AlacDecoder::try_new(given, &options)?),
    })
}

pub(super) fn stream(file: &[u8]) -> MediaSourceStream<'_> {
    MediaSourceStream::new(Box::new(Cursor::new(file)), Default::default())
}

pub(super) fn failed(format: &str, why: Failure) -> Error {
    match why {
        Failure::IoError(_) => damaged(format, "its data ends too early"),
        why => damaged(format, why),
    }
}
