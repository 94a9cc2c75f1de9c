//! `decode_audio`.

use std::sync::Arc;

use serde::Deserialize;

use super::opened::Opened;
use super::resample::{RATES, Resamplers};
use crate::codec::audio::{self as codec, MOST_CHANNELS};
use crate::ops::arguments::require;
use crate::ops::roles::{BuiltIn, Content, Examples, Roles};
use crate::types::{DType, Error, Result, ValueType};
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
    /// What the dataset's first clips have, if they agree and `channels` leaves it to them.
    #[serde(skip)]
    pub(super) usual_channels: Option<usize>,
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
            return Err(Error::spec(format!("it takes bytes, but gets {input}")).remedy(remedy));
        }
        if let Some(rate) = self.sample_rate {
            require(RATES.contains(&rate), || {
                format!(
                    "sample_rate must be from {} to {} Hz, not {rate}",
                    RATES.start(),
                    RATES.end()
                )
            })?;
        }
        if let Some(channels) = self.channels {
            require((1..=MOST_CHANNELS).contains(&channels), || {
                format!("channels must be from 1 to {MOST_CHANNELS}, not {channels}")
            })?;
        }
        let shape = vec![self.channels.or(self.usual_channels), None];
        Ok(ValueType::Array { dtype: DType::F32, shape })
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        Ok(Value::Clip(sample.scratch.put(Opened::new(value.as_bytes()?, self, sample)?)?))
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
                channels.push(codec::open(value.as_bytes()?, sample.scratch)?.extent().channels);
                Ok(())
            })?;
        }
        channels.dedup();
        let usual_channels = channels.first().copied().filter(|_| channels.len() == 1);
        // Resamplers count against one loader's limit, so each plan has its own.
        Ok(Some(Arc::new(Self { usual_channels, resamplers: Arc::default(), ..*self })))
    }

    fn cache_key(&self) -> Option<String> {
        // The number changes whenever some file decodes differently, so that it is cached anew.
        Some(format!("decode_audio 2 {:?}", (self.sample_rate, self.channels, self.usual_channels)))
    }
}
