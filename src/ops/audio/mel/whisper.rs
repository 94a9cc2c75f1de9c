//! `whisper_log_mel`.

use std::f32::consts::LOG10_E;

use serde::Deserialize;

use super::filters::{Filters, MelBands, MelNorm, MelScale, Precision};
use super::signal::{Signal, SignalPadding};
use super::transform::{HANN, MelTransform, cosine_window};
use super::{MAX_BANDS, check_within};
use crate::ops::arguments::wrong_input;
use crate::ops::audio::lanes::{LANES, floats};
use crate::ops::audio::prepared::Prepared;
use crate::ops::audio::sums::{at_least, largest};
use crate::ops::audio::{clip_shape, uncleared_floats};
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Array, DType, Error, Result, ValueType, ln};
use crate::{Op, Sample, Value};

const RATE: u32 = 16_000;
const FRAME: usize = 400;
const HOP: usize = 160;
/// 30 seconds.
const FRAMES: usize = 3000;
const SAMPLES: usize = FRAMES * HOP;
/// The least energy, and its logarithm.
const FLOOR: f32 = 1e-10;
const SILENCE: f32 = -10.0;
/// The powers of ten that are kept below the largest value.
const RANGE: f32 = 8.0;
const MONO_REMEDY: &str = "Decode it with channels=1.";

/// Whisper's input, as `WhisperFeatureExtractor` makes it: float32 of `[n_mels, 3000]`.
///
/// It takes a mono clip at 16 kHz, which is padded with zeros or cut to 30 seconds.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WhisperLogMel {
    n_mels: usize,
    #[serde(skip)]
    transform: Prepared<MelTransform>,
}

impl WhisperLogMel {
    /// With 80 bands.
    pub fn new() -> Self {
        Self { n_mels: 80, transform: Prepared::default() }
    }

    setters! {
        /// The bands. large-v3 and turbo take 128.
        n_mels: usize,
    }

    fn transform(&self) -> MelTransform {
        let filters = Filters::mel(MelBands {
            bins: FRAME / 2 + 1,
            bands: self.n_mels,
            rate: RATE,
            range: [0.0, f64::from(RATE / 2)],
            scale: MelScale::Slaney,
            norm: Some(MelNorm::Slaney),
            precision: Precision::Double,
        });
        MelTransform::new(cosine_window(HANN, FRAME, FRAME), FRAME, 2.0, filters)
    }
}

default_is_new!(WhisperLogMel);

/// The first 30 seconds. No more of a clip is decoded.
fn first_samples(value: Value<'_>) -> Result<&[f32]> {
    let array = match value {
        Value::Clip(clip) if clip.length() > SAMPLES => clip.part(0, SAMPLES)?,
        Value::Clip(clip) => clip.whole()?,
        _ => value.as_array()?,
    };
    if let &[channels @ (0 | 2..), _] = array.shape() {
        return Err(Error::data(format!("it has {channels} channels, not one")).remedy(MONO_REMEDY));
    }
    let samples = array.values()?;
    Ok(&samples[..samples.len().min(SAMPLES)])
}

impl Op for WhisperLogMel {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        check_within("n_mels", self.n_mels, 1, MAX_BANDS)?;
        match clip_shape(input)? {
            [_] | [None | Some(1), _] => Ok(ValueType::array(DType::F32, &[self.n_mels, FRAMES])),
            _ => Err(wrong_input("a mono clip", input).remedy(MONO_REMEDY)),
        }
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (samples, scratch) = (first_samples(value)?, sample.scratch);
        let signal =
            Signal { samples, zeros_before: 0, length: SAMPLES, padding: SignalPadding::Reflect };
        let mut group = self.transform.get(|| self.transform()).group(scratch)?;
        let features = uncleared_floats(self.n_mels * FRAMES, scratch)?;
        // Later frames hold nothing but padding.
        let heard = (samples.len() + FRAME / 2).div_ceil(HOP).next_multiple_of(LANES).min(FRAMES);
        sample.simd.vectorised(
            #[inline(always)]
            || {
                let mut loudest = SILENCE;
                for first in (0..heard).step_by(LANES) {
                    group.load(&signal, (first * HOP) as isize - (FRAME / 2) as isize, HOP);
                    group.taper();
                    let bands = group.bands();
                    for energy in floats(bands) {
                        *energy = LOG10_E * ln(at_least(*energy, FLOOR));
                    }
                    loudest = at_least(loudest, largest(floats(bands)));
                    for (row, band) in features.as_chunks_mut::<FRAMES>().0.iter_mut().zip(bands) {
                        band.store(&mut row[first..]);
                    }
                }
                for row in features.as_chunks_mut::<FRAMES>().0 {
                    row[heard..].fill(SILENCE);
                    for value in row {
                        *value = (at_least(*value, loudest - RANGE) + 4.0) / 4.0;
                    }
                }
            },
        );
        Ok(Array::new(scratch.copy(&[self.n_mels, FRAMES])?, features)?.into())
    }
}

impl BuiltIn for WhisperLogMel {
    fn roles(&self) -> Roles<'_> {
        Roles { takes_clips: true, ..super::roles(RATE) }
    }
}
