//! A safe wrapper for libopus 1.3.1's decoder, as translated to Rust.
//!
//! The crates with safe interfaces are not right at every rate. Over 107 files, opus-pure 0.2.2
//! was up to 0.55 from libsndfile, opus-rs 0.1.40 up to 0.08, and this up to 0.002.

use std::ops::Range;

use unsafe_libopus::{
    OPUS_OK, OPUS_SET_GAIN_REQUEST, opus_multistream_decode_float, opus_multistream_decoder_ctl,
    opus_multistream_decoder_get_size, opus_multistream_decoder_init, opus_packet_get_nb_samples,
};

use super::packets::Decoder;

/// The samples in the longest packet, of 120 ms.
pub(super) const LONGEST_PACKET: usize = 5760;

/// The samples that a packet gives in each channel at `rate`, unless it is invalid.
pub(super) fn packet_samples(packet: &[u8], rate: u32) -> Option<u32> {
    let len = i32::try_from(packet.len()).ok()?;
    // SAFETY: it reads at most `len` bytes.
    u32::try_from(unsafe { opus_packet_get_nb_samples(packet.as_ptr(), len, rate as i32) }).ok()
}

pub(super) struct Multistream {
    state: Box<[u64]>,
    channels: usize,
    /// The latest packet's, interleaved.
    samples: Vec<f32>,
}

impl Multistream {
    /// `mapping` has each channel's number among those of the streams, of which the first
    /// `coupled` have two. `gain` is in 256ths of a decibel.
    pub fn new(rate: u32, streams: u8, coupled: u8, mapping: &[u8], gain: i16) -> Option<Self> {
        let (streams, coupled) = (streams.into(), coupled.into());
        let channels = i32::try_from(mapping.len()).ok()?;
        // SAFETY: it only computes. The size is 0 for invalid numbers.
        let size = unsafe { opus_multistream_decoder_get_size(streams, coupled) };
        let size = usize::try_from(size).ok().filter(|&size| size > 0)?;
        let mut state = vec![0u64; size.div_ceil(8)].into_boxed_slice();
        let (decoder, map) = (state.as_mut_ptr().cast(), mapping.as_ptr());
        // SAFETY: `state` has the size that libopus asked for, and a pointer's alignment. The first
        // call checks its numbers and reads `channels` bytes of the mapping. The second follows
        // only if the first has made a decoder.
        let is_ready = unsafe {
            opus_multistream_decoder_init(decoder, rate as i32, channels, streams, coupled, map)
                == OPUS_OK
                && opus_multistream_decoder_ctl!(decoder, OPUS_SET_GAIN_REQUEST, i32::from(gain))
                    == OPUS_OK
        };
        let channels = mapping.len();
        is_ready.then(|| Self { state, channels, samples: vec![0.0; LONGEST_PACKET * channels] })
    }
}

impl Decoder for Multistream {
    fn decode(&mut self, packet: &[u8]) -> Result<(usize, usize), String> {
        const INVALID: &str = "the Opus data is invalid";
        // It would take an empty packet for a lost one, and make samples up.
        let len = i32::try_from(packet.len()).ok().filter(|&len| len > 0).ok_or(INVALID)?;
        let (decoder, out) = (self.state.as_mut_ptr().cast(), self.samples.as_mut_ptr());
        let capacity = LONGEST_PACKET as i32;
        // SAFETY: `new` made a decoder in `state`. It reads `len` bytes of the packet, and writes
        // at most `capacity` samples for each channel, which `samples` has room for.
        let samples = unsafe {
            opus_multistream_decode_float(decoder, packet.as_ptr(), len, out, capacity, 0)
        };
        Ok((self.channels, usize::try_from(samples).map_err(|_| INVALID)?))
    }

    fn copy(&self, channel: usize, samples: Range<usize>, to: &mut [f32]) {
        let frames = self.samples[samples.start * self.channels..].chunks_exact(self.channels);
        to.iter_mut().zip(frames).for_each(|(to, frame)| *to = frame[channel]);
    }
}
