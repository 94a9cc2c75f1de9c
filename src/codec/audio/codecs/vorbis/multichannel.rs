//! lewton's decoder, for the streams that symphonia gets wrong.

use std::ops::Range;

use lewton::audio::{PreviousWindowRight, read_audio_packet_generic};
use lewton::header::{IdentHeader, SetupHeader, read_header_ident, read_header_setup};

use super::Headers;
use crate::codec::audio::codecs::packets::Decoder;
use crate::codec::audio::little_endian;

/// A packet's samples end in the middle of its block. lewton gives them up to where the next
/// overlap begins, which is later in a long block before a short one. The surplus waits here.
pub(super) struct Lewton<'a> {
    headers: Headers<'a>,
    stream: IdentHeader,
    setup: SetupHeader,
    overlap: PreviousWindowRight,
    /// For each channel, the latest packet's `ready` samples, and then the surplus.
    samples: Vec<Vec<f32>>,
    ready: usize,
}

impl<'a> Lewton<'a> {
    pub fn new(headers: Headers<'a>) -> Option<Self> {
        let stream = read_header_ident(headers.identification).ok()?;
        let blocks = (stream.blocksize_0, stream.blocksize_1);
        let setup = read_header_setup(headers.setup, stream.audio_channels, blocks).ok()?;
        let (overlap, samples) = (PreviousWindowRight::new(), vec![Vec::new(); headers.channels]);
        Some(Self { headers, stream, setup, overlap, samples, ready: 0 })
    }

    fn read(&mut self, packet: &[u8]) -> Result<Vec<Vec<f32>>, String> {
        let read = read_audio_packet_generic(&self.stream, &self.setup, packet, &mut self.overlap);
        Ok(read.map_err(|_| "the Vorbis data is invalid")?)
    }
}

impl Decoder for Lewton<'_> {
    fn decode(&mut self, packet: &[u8]) -> Result<(usize, usize), String> {
        // After a long block's mode, two bits tell whether the blocks before and after it are long.
        let start = little_endian(packet, 0, packet.len().clamp(1, 2)).unwrap_or(0) as u16;
        let before = 2 << self.headers.mode_bits();
        let ([short, long], after) = (self.headers.blocks, before << 1);
        let has_surplus = self.headers.is_long(start as u8) && start & after == 0;
        if has_surplus && self.overlap.is_empty() {
            // lewton gives nothing for its first packet, so a silent one that fits goes before.
            let silent = start & (after - 1) | (start & before) << 1;
            self.read(&silent.to_le_bytes())?;
        }
        let decoded = self.read(packet)?;
        for (samples, new) in self.samples.iter_mut().zip(decoded) {
            samples.drain(..self.ready);
            samples.extend(new);
        }
        let surplus = if has_surplus { (long - short) as usize / 4 } else { 0 };
        self.ready = self.samples[0].len().saturating_sub(surplus);
        Ok((self.samples.len(), self.ready))
    }

    fn copy(&self, channel: usize, samples: Range<usize>, to: &mut [f32]) {
        to.copy_from_slice(&self.samples[channel][samples]);
    }
}
