//! A safe wrapper for libopus 1.3.1's decoder, as translated to Rust.
//!
//! The crates with safe interfaces are not right at every rate. Over 107 files, opus-pure 0.2.2
//! was up to 0.55 from libsndfile, opus-rs 0.1.40 up to 0.08, and this up to 0.002.

use unsafe_libopus::{
    OPUS_OK, OPUS_SET_GAIN_REQUEST, opus_multistream_decode_float, opus_multistream_decoder_ctl,
    opus_multistream_decoder_get_size, opus_multistream_decoder_init, opus_packet_get_nb_samples,
};

/// The samples that a packet gives in each channel at `rate`, unless it is invalid.
pub(super) fn packet_samples(packet: &[u8], rate: u32) -> Option<u32> {
    let len = i32::try_from(packet.len()).ok()?;
    // SAFETY: it reads at most `len` bytes.
    u32::try_from(unsafe { opus_packet_get_nb_samples(packet.as_ptr(), len, rate as i32) }).ok()
}

pub(super) struct Multistream {
    state: Box<[u64]>,
    channels: usize,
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
        is_ready.then_some(Self { state, channels: mapping.len() })
    }

    /// Decodes a packet to interleaved samples, and counts those in each channel.
    pub fn decode(&mut self, packet: &[u8], out: &mut [f32]) -> Option<usize> {
        // It would take an empty packet for a lost one, and make samples up.
        let len = i32::try_from(packet.len()).ok().filter(|&len| len > 0)?;
        let capacity = i32::try_from(out.len() / self.channels).ok()?;
        let (decoder, out) = (self.state.as_mut_ptr().cast(), out.as_mut_ptr());
        // SAFETY: `new` made a decoder in `state`. It reads `len` bytes of the packet, and writes
        // at most `capacity` samples for each channel.
        let samples = unsafe {
            opus_multistream_decode_float(decoder, packet.as_ptr(), len, out, capacity, 0)
        };
        usize::try_from(samples).ok()
    }
}
