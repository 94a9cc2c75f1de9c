//! symphonia's decoders: MPEG audio, Vorbis, AAC and ALAC.

use std::ops::Range;

use symphonia::core::audio::GenericAudioBufferRef;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_AAC, CODEC_ID_ALAC, CODEC_ID_VORBIS};
use symphonia::core::codecs::audio::{
    AudioCodecId, AudioCodecParameters, AudioDecoder, AudioDecoderOptions,
};
use symphonia::core::errors::Error as Failure;
use symphonia::core::packet::PacketRef;
use symphonia::core::units::{Duration, Timestamp};
use symphonia::default::codecs::{AacDecoder, AlacDecoder, MpaDecoder, VorbisDecoder};

use super::packets;
use crate::codec::audio::{damaged, unsupported};
use crate::types::Result;

pub(super) struct Decoder(Box<dyn AudioDecoder>);

fn decoder(codec: AudioCodecId, setup: &[u8]) -> Result<Box<dyn AudioDecoder>, Failure> {
    let (mut params, options) = (AudioCodecParameters::new(), AudioDecoderOptions::default());
    let params = params.for_codec(codec).with_extra_data(setup.into());
    Ok(match codec {
        CODEC_ID_VORBIS => Box::new(VorbisDecoder::try_new(params, &options)?),
        CODEC_ID_AAC => Box::new(AacDecoder::try_new(params, &options)?),
        CODEC_ID_ALAC => Box::new(AlacDecoder::try_new(params, &options)?),
        _ => Box::new(MpaDecoder::try_new(params, &options)?),
    })
}

/// The rate and the channels that the setup of AAC or ALAC states.
pub(crate) fn read_setup(format: &str, codec: AudioCodecId, setup: &[u8]) -> Result<(u32, usize)> {
    let decoder = decoder(codec, setup).map_err(|why| match why {
        Failure::Unsupported(_) if codec == CODEC_ID_AAC => {
            unsupported("HE-AAC, or other AAC than LC of one or two channels")
        }
        why => damaged(format, describe_failure(why)),
    })?;
    let stated = decoder.codec_params();
    Ok((stated.sample_rate.unwrap_or(0), stated.channels.as_ref().map_or(0, |all| all.count())))
}

/// A failure as a clause of a message.
pub(crate) fn describe_failure(why: Failure) -> String {
    // Each text begins with the name of one of symphonia's modules.
    let bare = |text: &'static str| text.split_once(": ").map_or(text, |(_, rest)| rest);
    match why {
        Failure::IoError(_) => "the data ends too early".to_owned(),
        Failure::DecodeError(text) | Failure::LimitError(text) => {
            format!("the data is invalid ({})", bare(text))
        }
        Failure::Unsupported(text) => format!("a feature is not supported ({})", bare(text)),
        why => why.to_string(),
    }
}

impl Decoder {
    pub fn new(codec: AudioCodecId, setup: &[u8]) -> Result<Self, String> {
        decoder(codec, setup).map(Self).map_err(describe_failure)
    }
}

impl packets::Decoder for Decoder {
    fn decode(&mut self, packet: &[u8]) -> Result<(usize, usize), String> {
        let packet = PacketRef::new(0, Timestamp::ZERO, Duration::ZERO, packet);
        let decoded = self.0.decode_ref(&packet).map_err(describe_failure)?;
        Ok((decoded.num_planes(), decoded.frames()))
    }

    fn copy(&self, channel: usize, samples: Range<usize>, to: &mut [f32]) {
        match self.0.last_decoded() {
            GenericAudioBufferRef::F32(all) => to.copy_from_slice(&all[channel][samples]),
            GenericAudioBufferRef::S32(all) => {
                let pairs = to.iter_mut().zip(&all[channel][samples]);
                pairs.for_each(|(to, &value)| *to = value as f32 / 2_147_483_648.0);
            }
            _ => unreachable!("these four decoders give nothing else"),
        }
    }
}
