//! `amplitude_to_db`.

use std::f32::consts::LOG10_E;

use serde::Deserialize;

use super::sums::{at_least, largest};
use super::{same_floats, uncleared_floats};
use crate::ops::arguments::require;
use crate::ops::roles::BuiltIn;
use crate::types::{Array, Result, ValueType, ln};
use crate::{Op, Sample, Value};

const FLOOR: f32 = 1e-10;

/// What a spectrogram's values are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SpectrumType {
    /// Squared magnitudes.
    #[default]
    Power,
    /// Magnitudes.
    #[serde(alias = "amplitude")]
    Magnitude,
}

/// Turns a spectrogram into decibels, as torchaudio's `AmplitudeToDB` does.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AmplitudeToDb {
    stype: SpectrumType,
    top_db: Option<f64>,
}

impl AmplitudeToDb {
    /// 10 log10 of each value, and at least -100.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// What the values are.
        stype: SpectrumType,
        /// How far a value may lie below the largest of the last three axes.
        top_db: f64,
    }
}

impl Op for AmplitudeToDb {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let top_db = self.top_db.unwrap_or(0.0);
        require(top_db >= 0.0, || format!("top_db must be 0 or more, not {top_db}"))?;
        same_floats(input)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let array = value.as_array()?;
        let values = array.values::<f32>()?;
        let decibels = uncleared_floats(values.len(), sample.scratch)?;
        let factor = if self.stype == SpectrumType::Power { 10.0 } else { 20.0 } * LOG10_E;
        let size = array.shape().iter().rev().take(3).product::<usize>().max(1);
        sample.simd.vectorised(
            #[inline(always)]
            || {
                for (to, &value) in decibels.iter_mut().zip(values) {
                    *to = factor * ln(at_least(value, FLOOR));
                }
                let Some(top_db) = self.top_db else { return };
                for spectrogram in decibels.chunks_exact_mut(size) {
                    let floor = largest(spectrogram) - top_db as f32;
                    spectrogram.iter_mut().for_each(|value| *value = at_least(*value, floor));
                }
            },
        );
        Ok(Array::new(array.shape(), decibels)?.into())
    }
}

impl BuiltIn for AmplitudeToDb {}
