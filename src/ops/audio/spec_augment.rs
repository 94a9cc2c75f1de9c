//! `spec_augment`.

use std::ops::Range;
use std::sync::Arc;

use serde::Deserialize;

use super::roles::{AudioRoles, MasksTime};
use super::sums::sum;
use super::{array_type, same_floats};
use crate::ops::arguments::{always, check_probability, require, wrong_input, yes};
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Array, Error, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

const MAX_MASKS: usize = 10_000;

/// Masks runs of frames and of frequencies, as torchaudio's `SpecAugment` does.
///
/// It takes `[..., bins, frames]`, or the `[frames, bins]` of `kaldi_fbank`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SpecAugment {
    n_time_masks: usize,
    time_mask_param: usize,
    n_freq_masks: usize,
    freq_mask_param: usize,
    #[serde(default = "yes")]
    iid_masks: bool,
    #[serde(default = "always")]
    p: f64,
    #[serde(default)]
    zero_masking: bool,
    time_axis: Option<i32>,
}

impl SpecAugment {
    /// That many masks on each axis, whose widths are drawn uniformly from below its `param`.
    pub fn new(
        n_time_masks: usize,
        time_mask_param: usize,
        n_freq_masks: usize,
        freq_mask_param: usize,
    ) -> Self {
        Self {
            n_time_masks,
            time_mask_param,
            n_freq_masks,
            freq_mask_param,
            iid_masks: true,
            p: always(),
            zero_masking: false,
            time_axis: None,
        }
    }

    setters! {
        /// Whether each channel has masks of its own.
        iid_masks: bool,
        /// The largest share of an axis that one mask covers. It is not a chance.
        p: f64,
        /// Whether masks are 0, and not the mean of all values.
        zero_masking: bool,
        /// The axis of frames: -1 or -2. By default it is -2 after `kaldi_fbank`, and else -1.
        time_axis: i32,
    }

    /// Draws one mask on an axis of `size`.
    fn draw(&self, param: usize, size: usize, rng: &mut Rng) -> Range<usize> {
        let param = if self.p == 1.0 { param } else { param.min((size as f64 * self.p) as usize) };
        let width = rng.uniform(0.0, param as f64);
        // The start is negative if the mask is wider than the axis.
        let start = rng.uniform(0.0, size as f64 - width) as i64;
        let inside = |at: i64| at.clamp(0, size as i64) as usize;
        inside(start)..inside(start.saturating_add(width as i64))
    }
}

impl Op for SpecAugment {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        check_probability(self.p)?;
        let masks = self.n_time_masks.max(self.n_freq_masks);
        require(masks <= MAX_MASKS, || format!("it draws up to {MAX_MASKS} masks, not {masks}"))?;
        match (array_type(input)?.1, self.time_axis) {
            ([] | [_], _) => Err(wrong_input("a spectrogram", input)),
            ([.., None, Some(_)], None) => Err(Error::spec(format!(
                "it takes [bins, frames], but gets {input}, which looks like [frames, bins]"
            ))
            .remedy("Pass time_axis=-2 if it is, or else time_axis=-1.")),
            (_, None | Some(-1 | -2)) => same_floats(input),
            (_, Some(axis)) => Err(Error::spec(format!("time_axis must be -1 or -2, not {axis}"))),
        }
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let array = value.as_array()?;
        let (&[.., rows, columns], given) = (array.shape(), array.values::<f32>()?) else {
            unreachable!("its type has been checked")
        };
        if given.is_empty() {
            return Ok(value);
        }
        let fill = match self.zero_masking {
            true => 0.0,
            false => sample.simd.vectorised(
                #[inline(always)]
                || (sum(given, |value| value) / given.len() as f64) as f32,
            ),
        };
        let time = (self.n_time_masks, self.time_mask_param);
        let frequency = (self.n_freq_masks, self.freq_mask_param);
        let (of_rows, of_columns) =
            if self.time_axis == Some(-2) { (time, frequency) } else { (frequency, time) };
        let (values, first_draws) = (sample.scratch.copy(given)?, sample.rng().clone());
        for channel in values.chunks_exact_mut(rows * columns) {
            if !self.iid_masks {
                *sample.rng() = first_draws.clone();
            }
            for _ in 0..of_columns.0 {
                let mask = self.draw(of_columns.1, columns, sample.rng());
                channel.chunks_exact_mut(columns).for_each(|row| row[mask.clone()].fill(fill));
            }
            for _ in 0..of_rows.0 {
                let mask = self.draw(of_rows.1, rows, sample.rng());
                channel[mask.start * columns..mask.end * columns].fill(fill);
            }
        }
        Ok(Array::new(array.shape(), values)?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl MasksTime for SpecAugment {
    fn with_time_first(&self) -> Arc<dyn BuiltIn> {
        Arc::new(self.clone().time_axis(-2))
    }
}

impl BuiltIn for SpecAugment {
    fn roles(&self) -> Roles<'_> {
        let masks_time = self.time_axis.is_none().then_some(self as &dyn MasksTime);
        Roles { audio: AudioRoles { masks_time, ..AudioRoles::default() }, ..Roles::default() }
    }
}
