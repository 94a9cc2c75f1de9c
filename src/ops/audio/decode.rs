//! `decode_audio`.

use std::sync::Arc;

use serde::Deserialize;

use super::lazy_clip::{self, LazyClip};
use super::resample::{RATES, Resamplers};
use super::roles::{AudioDecoder, AudioRoles};
use super::segment::{Seconds, Segment};
use crate::codec::audio::MAX_CHANNELS;
use crate::ops::arguments::{require, wrong_input};
use crate::ops::roles::{BuiltIn, Content, Examples, Roles};
use crate::types::{DType, Result, ValueType};
use crate::{Op, Sample, Value};

/// Decodes WAV, FLAC, MP3, Ogg, M4A, WebM, AIFF, AU, CAF and NIST SPHERE, told apart by content, to
/// float32 of `[channels, samples]`.
///
/// Before a [`FixLength`](super::FixLength), it decodes only the part that is kept.
///
/// With an offset or a duration, it reads and decodes only that segment. They may come from other
/// [`inputs`](crate::inputs), as in a NeMo manifest:
///
/// ```
/// use flatbatch::ops::{DecodeAudio, ReadFile, Seconds};
/// use flatbatch::{field, inputs};
///
/// let file = field("audio_filepath").then(ReadFile::new());
/// let segment = DecodeAudio::new().offset(Seconds::Input(1)).duration(Seconds::Input(2));
/// let clip = inputs([file, field("offset"), field("duration")]).then(segment);
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DecodeAudio {
    pub(super) sample_rate: Option<u32>,
    pub(super) channels: Option<usize>,
    offset: Option<Seconds>,
    duration: Option<Seconds>,
    /// The rate that a later op takes, if `sample_rate` is `None`. A file of another is a bad record.
    #[serde(skip)]
    pub(super) expected_rate: Option<u32>,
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

    /// Where the clip begins in the file. If it is missing, at the start.
    #[must_use]
    pub fn offset(self, offset: impl Into<Seconds>) -> Self {
        Self { offset: Some(offset.into()), ..self }
    }

    /// How long the clip is. If it is missing, it goes on to the end of the file.
    #[must_use]
    pub fn duration(self, duration: impl Into<Seconds>) -> Self {
        Self { duration: Some(duration.into()), ..self }
    }

    pub(super) fn segment(&self) -> Segment {
        Segment { offset: self.offset, duration: self.duration }
    }
}

impl Op for DecodeAudio {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let input = self.segment().check(input)?;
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
        Ok(Value::Clip(sample.scratch.put(LazyClip::new(value, self, sample)?)?))
    }
}

impl BuiltIn for DecodeAudio {
    fn roles(&self) -> Roles<'_> {
        let audio = AudioRoles { decoder: Some(self), ..AudioRoles::default() };
        Roles {
            decodes: true,
            has_optional_inputs: true,
            gives: Content::Audio,
            audio,
            ..Roles::default()
        }
    }

    fn fitted(&self, examples: &mut Examples<'_>) -> Result<Option<Arc<dyn BuiltIn>>> {
        let mut channels = Vec::new();
        if self.channels.is_none() {
            examples(&mut |value, sample| {
                channels.push(lazy_clip::open(value, self, sample.scratch)?.1.info().channels);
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
        let segment = Some(self.segment()).filter(Segment::is_given);
        let segment = segment.map(|segment| format!(" {segment:?}")).unwrap_or_default();
        let rate = self.expected_rate.map(|rate| format!(" only {rate} Hz")).unwrap_or_default();
        Some(format!("decode_audio 2 {arguments:?}{segment}{rate}"))
    }
}

impl AudioDecoder for DecodeAudio {
    fn rate(&self) -> Option<u32> {
        self.sample_rate.or(self.expected_rate)
    }

    fn first_rate(&self, examples: &mut Examples<'_>) -> Result<Option<u32>> {
        let mut rate = None;
        examples(&mut |value, sample| {
            if rate.is_none() {
                rate = Some(lazy_clip::open(value, self, sample.scratch)?.1.info().rate);
            }
            Ok(())
        })?;
        Ok(rate)
    }

    fn expecting(&self, rate: u32) -> Arc<dyn BuiltIn> {
        Arc::new(Self { expected_rate: Some(rate), ..self.clone() })
    }

    fn decodes_segment(&self) -> bool {
        self.segment().is_given()
    }
}
