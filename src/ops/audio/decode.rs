//! `decode_audio`.

use std::sync::Arc;

use serde::Deserialize;

use super::lazy_clip::LazyClip;
use super::resample::{RATES, Resamplers};
use crate::codec::audio::{self as codec, MAX_CHANNELS};
use crate::ops::arguments::{require, wrong_input};
use crate::ops::roles::{BuiltIn, Content, Examples, Roles};
use crate::types::{DType, Result, ValueType};
use crate::{Op, Sample, Value};

/// Decodes WAV, FLAC, MP3, Ogg, M4A, WebM, AIFF, AU, CAF and NIST SPHERE, told apart by content, to
/// float32 of `[channels, samples]`.
///
/// Before a [`FixLength`](super::FixLength), it decodes only the part that is kept.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DecodeAudio {
    pub(super) sample_rate: Option<u32>,
    pub(super) channels: Option<usize>,
    /// The channels of the dataset's first clips, if `channels` is `None` and they agree.
    #[serde(skip)]
    pub(super) inferred_channels: Option<usize>,
    #[serde(skip)]
    pub(super) resamplers: Arc<Resamplers>,
}

impl DecodeAudio {
    /// Decodes at each file's own rate, and with its own channels.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// The rate to resample to, in Hz.
        sample_rate: u32,
        /// The channels of the result. One is the mean of a file's, and a mono file is repeated.
        channels: usize,
    }
}

impl Op for DecodeAudio {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        if *input != ValueType::Bytes {
            let remedy = match input {
                ValueType::Text => "If it is a path, put read_file() before it.",
                _ => "Start from a field that holds a file's bytes, such as \"audio\".",
            };
            return Err(wrong_input("bytes", input).remedy(remedy));
        }
        if let Some(rate) = self.sample_rate {
            let (min, max) = RATES.into_inner();
            require(RATES.contains(&rate), || {
                format!("sample_rate must be from {min} to {max} Hz, not {rate}")
            })?;
        }
        if let Some(channels) = self.channels {
            require((1..=MAX_CHANNELS).contains(&channels), || {
                format!("channels must be from 1 to {MAX_CHANNELS}, not {channels}")
            })?;
        }
        let shape = vec![self.channels.or(self.inferred_channels), None];
        Ok(ValueType::Array { dtype: DType::F32, shape })
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        Ok(Value::Clip(sample.scratch.put(LazyClip::new(value.as_bytes()?, self, sample)?)?))
    }
}

impl BuiltIn for DecodeAudio {
    fn roles(&self) -> Roles<'_> {
        Roles { decodes: true, gives: Content::Audio, ..Roles::default() }
    }

    fn fitted(&self, examples: &mut Examples<'_>) -> Result<Option<Arc<dyn BuiltIn>>> {
        let mut channels = Vec::new();
        if self.channels.is_none() {
            examples(&mut |value, sample| {
                channels.push(codec::open(value.as_bytes()?, sample.scratch)?.info().channels);
                Ok(())
            })?;
        }
        channels.dedup();
        let inferred_channels = channels.first().copied().filter(|_| channels.len() == 1);
        // Resamplers count against one loader's limit, so each plan has its own.
        Ok(Some(Arc::new(Self { inferred_channels, resamplers: Arc::default(), ..*self })))
    }

    fn cache_key(&self) -> Option<String> {
        // The number changes whenever some file decodes differently, so that it is cached anew.
        let arguments = (self.sample_rate, self.channels, self.inferred_channels);
        Some(format!("decode_audio 2 {arguments:?}"))
    }
}
