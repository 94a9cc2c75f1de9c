//! `add_noise`.

use serde::Deserialize;

use super::roles::AudioRoles;
use super::sums::sum;
use super::{clip_shape, uncleared_floats};
use crate::ops::arguments::{always, check_probability, one_or_more, require, wrong_input};
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Array, Error, Result, ValueType};
use crate::{Op, Sample, Value};

/// Noise whose mean square is less is silent. That is below the least step of 32-bit samples, but
/// above what Opus decodes silence to.
const SILENCE: f64 = 1e-30;

/// Mixes a second clip into the first, at a signal-to-noise ratio. Nothing is clipped.
///
/// The noise begins at a random sample, and is cut or looped to fit. It is scaled for each channel,
/// as in torchaudio's `add_noise`.
///
/// ```
/// use flatbatch::ops::{AddNoise, DecodeAudio};
/// use flatbatch::{field, inputs};
///
/// let [clip, noise] = ["speech", "noise"].map(|name| field(name).then(DecodeAudio::new()));
/// let noisy = inputs([clip, noise]).then(AddNoise::between(5.0, 20.0).p(0.5));
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AddNoise {
    /// What a spec leaves in place of the expression, which has become the second input.
    #[serde(default)]
    noise: Position,
    #[serde(deserialize_with = "one_or_more")]
    snr_db: Vec<f64>,
    #[serde(default = "always")]
    p: f64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(expecting = "an expression")]
struct Position {
    input: usize,
}

impl Default for Position {
    fn default() -> Self {
        Self { input: 1 }
    }
}

impl AddNoise {
    /// Noise that is `snr_db` decibels below the clip.
    pub fn new(snr_db: f64) -> Self {
        Self { noise: Position::default(), snr_db: vec![snr_db], p: always() }
    }

    /// Draws the ratio for each clip, from `low` to `high` decibels.
    pub fn between(low: f64, high: f64) -> Self {
        Self { snr_db: vec![low, high], ..Self::new(low) }
    }

    setters! {
        /// The chance that a clip gets noise.
        p: f64,
    }
}

/// The channels and the samples of a clip or an array.
fn size_of_sound(sound: Value<'_>) -> Result<(usize, usize)> {
    if let Value::Clip(clip) = sound {
        return Ok((clip.channels(), clip.length()));
    }
    let (samples, others) = sound.as_array()?.shape().split_last().expect("it has an axis");
    Ok((others.iter().product(), *samples))
}

/// Fills `row` from `start` on, and goes round when `noise` ends.
fn fill_looped(row: &mut [f32], noise: &[f32], start: usize) {
    let (first, rest) = row.split_at_mut(row.len().min(noise.len() - start));
    first.copy_from_slice(&noise[start..][..first.len()]);
    rest.chunks_mut(noise.len()).for_each(|run| run.copy_from_slice(&noise[..run.len()]));
}

impl Op for AddNoise {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let snr = &self.snr_db;
        let is_range = matches!(snr[..], [_] | [_, _]) && snr.is_sorted();
        require(is_range && snr.iter().all(|db| db.is_finite()), || {
            format!("snr_db must be a number, or a pair with low <= high, not {snr:?}")
        })?;
        check_probability(self.p)?;
        match input {
            ValueType::Parts(parts) if parts.len() == 2 && self.noise.input == 1 => {
                clip_shape(&parts[1].1).map_err(|error| error.at("noise"))?;
                clip_shape(&parts[0].1).map(|_| parts[0].1.clone())
            }
            _ => Err(wrong_input("a clip and its noise", input)),
        }
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let Value::Parts(&[signal, noise]) = value else { unreachable!("it has two inputs") };
        if let (Value::Clip(own), Value::Clip(noise)) = (signal, noise)
            && own.rate() != noise.rate()
        {
            let cause = format!("it is at {} Hz, but its noise at {} Hz", own.rate(), noise.rate());
            return Err(Error::data(cause).remedy("Give both decode_audio() one sample_rate."));
        }
        let ((channels, samples), (noise_channels, noise_samples)) =
            (size_of_sound(signal)?, size_of_sound(noise)?);
        if !sample.rng().chance(self.p) || channels * samples == 0 {
            return Ok(signal);
        }
        if noise_channels != 1 && noise_channels != channels {
            let cause = format!("it has {channels} channel(s), but its noise has {noise_channels}");
            return Err(Error::data(cause).remedy("Decode the noise with channels=1."));
        }
        if noise_samples == 0 {
            return Err(Error::data("its noise has no samples"));
        }
        let snr_db = sample.rng().uniform(self.snr_db[0], self.snr_db[self.snr_db.len() - 1]);
        let starts = noise_samples.checked_sub(samples).map_or(noise_samples, |spare| spare + 1);
        let start = sample.rng().below(starts as u64) as usize;
        let (noise, start) = match noise {
            Value::Clip(clip) if noise_samples > samples => (clip.part(start, samples)?, 0),
            Value::Clip(clip) => (clip.whole()?, start),
            _ => (noise.as_array()?, start),
        };
        let (signal, noise) = (signal.as_array()?, noise.values::<f32>()?);
        let mixed = uncleared_floats(channels * samples, sample.scratch)?;
        let rows = mixed.chunks_exact_mut(samples).zip(signal.values()?.chunks_exact(samples));
        for ((row, signal), noise) in rows.zip(noise.chunks(noise.len() / noise_channels).cycle()) {
            fill_looped(row, noise, start);
            sample.simd.vectorised(
                #[inline(always)]
                || {
                    let energies = [sum(signal, |x| x * x), sum(row, |x| x * x)];
                    // No gain brings silent noise to any ratio.
                    let is_heard = energies[1] > SILENCE * samples as f64;
                    let ratio = if is_heard { energies[0] / energies[1] } else { 0.0 };
                    let gain = (ratio.sqrt() * libm::exp10(-snr_db / 20.0)) as f32;
                    row.iter_mut().zip(signal).for_each(|(noise, x)| *noise = x + gain * *noise);
                },
            );
        }
        Ok(Array::new(signal.shape(), mixed)?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl BuiltIn for AddNoise {
    fn roles(&self) -> Roles<'_> {
        let audio = AudioRoles { mixes: true, ..AudioRoles::default() };
        Roles { takes_clips: true, audio, ..Roles::default() }
    }
}
