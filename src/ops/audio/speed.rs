//! `random_speed`.

use std::f64::consts::PI;

use serde::Deserialize;

use super::lanes::{LANES, Lanes};
use super::prepared::Prepared;
use super::{clip_shape, lowest_terms, uncleared_floats};
use crate::ops::arguments::{one_or_more, require};
use crate::ops::roles::{AxisCrop, BuiltIn, Roles};
use crate::types::{Array, DType, Result, ValueType};
use crate::{Op, Sample, Value};

/// torchaudio's filter: the zero crossings on each side, and its cut-off as a share of the limit.
const ZERO_CROSSINGS: f64 = 6.0;
const ROLLOFF: f64 = 0.99;
const FACTORS: std::ops::RangeInclusive<f64> = 0.1..=10.0;
/// The most weights in the filters of all factors.
const MAX_WEIGHTS: usize = 4 << 20;

/// Plays a clip faster or slower, which changes its pitch too, as torchaudio's `SpeedPerturbation`
/// does.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomSpeed {
    #[serde(deserialize_with = "one_or_more")]
    factors: Vec<f64>,
    #[serde(default = "usual_rate")]
    orig_freq: u32,
    #[serde(skip)]
    filters: Prepared<Vec<Filter>>,
}

fn usual_rate() -> u32 {
    16_000
}

impl RandomSpeed {
    /// Draws one of `factors` for each clip. At 1.1, a clip is shorter by that factor.
    pub fn new(factors: impl IntoIterator<Item = f64>) -> Self {
        let factors = factors.into_iter().collect();
        Self { factors, orig_freq: usual_rate(), filters: Prepared::default() }
    }

    setters! {
        /// The clip's rate. It only rounds a factor down, to a whole number of samples a second.
        orig_freq: u32,
    }

    fn ratios(&self) -> impl Iterator<Item = Ratio> {
        self.factors.iter().map(|&factor| Ratio::new(factor, self.orig_freq))
    }
}

/// `from` samples become `to`.
#[derive(Clone, Copy)]
struct Ratio {
    from: usize,
    to: usize,
}

impl Ratio {
    fn new(factor: f64, rate: u32) -> Self {
        let (from, to) = lowest_terms((factor * f64::from(rate)) as usize, rate as usize);
        Self { from, to }
    }

    fn length(self, length: usize) -> usize {
        (length as u128 * self.to as u128).div_ceil(self.from as u128) as usize
    }

    /// Twice the filter's cut-off, in cycles for each `from` samples.
    fn band(self) -> f64 {
        self.from.min(self.to) as f64 * ROLLOFF
    }

    /// The samples on each side that the filter reaches, rounded up so that the two fill whole vectors.
    fn reach(self) -> usize {
        ((ZERO_CROSSINGS * self.from as f64 / self.band()).ceil() as usize)
            .next_multiple_of(LANES / 2)
    }
}

/// A sinc under a Hann window, sampled for each of the `to` places that an output can have.
struct Filter {
    ratio: Ratio,
    /// The last input that is not after each place.
    starts: Vec<usize>,
    /// For each place, those of the inputs from `1 - reach` to `reach` after that one.
    weights: Vec<f32>,
}

impl Filter {
    fn new(ratio: Ratio) -> Self {
        let (Ratio { from, to }, band, reach) = (ratio, ratio.band(), ratio.reach() as isize);
        let starts: Vec<_> = (0..to).map(|place| place * from / to).collect();
        let weight = |place: usize, tap: isize| {
            // torchaudio has this quotient as a float32.
            let place_time = f64::from(place as f32 / to as f32);
            let time = ((starts[place] as isize + tap) as f64 / from as f64 - place_time) * band;
            let angle = time.clamp(-ZERO_CROSSINGS, ZERO_CROSSINGS) * PI;
            let window = libm::cos(angle / ZERO_CROSSINGS / 2.0);
            let sinc = if angle == 0.0 { 1.0 } else { libm::sin(angle) / angle };
            (sinc * window * window * band / from as f64) as f32
        };
        let weights =
            (0..to).flat_map(|place| (1 - reach..=reach).map(move |tap| weight(place, tap)));
        Self { ratio, weights: weights.collect(), starts }
    }

    /// `padded` has `reach - 1` zeros before the input, and `reach` after it.
    #[inline(always)]
    fn run(&self, padded: &[f32], output: &mut [f32]) {
        match 2 * self.ratio.reach() {
            // Any factor up to 1.3 has this many, and a constant unrolls the loop.
            16 => self.run_with(16, padded, output),
            taps => self.run_with(taps, padded, output),
        }
    }

    #[inline(always)]
    fn run_with(&self, taps: usize, padded: &[f32], output: &mut [f32]) {
        for (round, output) in output.chunks_mut(self.ratio.to).enumerate() {
            let input = &padded[round * self.ratio.from..];
            let places = self.starts.iter().zip(self.weights.chunks_exact(taps));
            for (to, (&start, weights)) in output.iter_mut().zip(places) {
                let (input, mut sums) = (input[start..][..taps].as_chunks().0, Lanes::ZERO);
                for (&input, &weights) in input.iter().zip(weights.as_chunks().0) {
                    sums = sums + Lanes(input) * Lanes(weights);
                }
                let [a, b, c, d] = sums.0;
                *to = (a + c) + (b + d);
            }
        }
    }
}

impl Op for RandomSpeed {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let (factors, (min, max)) = (&self.factors, FACTORS.into_inner());
        require(!factors.is_empty() && factors.iter().all(|each| FACTORS.contains(each)), || {
            format!("factors must be speeds from {min} to {max}, not {factors:?}")
        })?;
        require(self.orig_freq >= 100, || {
            format!("orig_freq must be 100 Hz or more, not {}", self.orig_freq)
        })?;
        let weights = self.ratios().map(|ratio| 2 * ratio.reach() * ratio.to).sum::<usize>();
        require(weights <= MAX_WEIGHTS, || format!("its filters would have {weights} weights"))
            .map_err(|error| error.remedy("Round the factors to two decimals."))?;
        let mut shape = clip_shape(input)?.to_vec();
        *shape.last_mut().expect("it has an axis") = None;
        Ok(ValueType::Array { dtype: DType::F32, shape })
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let filters = self.filters.get(|| self.ratios().map(Filter::new).collect());
        let filter = &filters[sample.rng().below(filters.len() as u64) as usize];
        let (ratio, length) = (filter.ratio, self.length_of(value)?);
        if ratio.from == ratio.to || length == 0 {
            return Ok(value);
        }
        let (array, scratch) = (value.as_array()?, sample.scratch);
        let (shape, values) = (scratch.copy(array.shape())?, array.values::<f32>()?);
        let (new_length, reach) = (ratio.length(length), ratio.reach());
        *shape.last_mut().expect("it has an axis") = new_length;
        let output = uncleared_floats(values.len() / length * new_length, scratch)?;
        let padded = scratch.zeroed(length + 2 * reach)?;
        for (row, output) in values.chunks_exact(length).zip(output.chunks_exact_mut(new_length)) {
            padded[reach - 1..][..length].copy_from_slice(row);
            sample.simd.vectorised(
                #[inline(always)]
                || filter.run(padded, output),
            );
        }
        Ok(Array::new(shape, output)?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl AxisCrop for RandomSpeed {
    fn length_of(&self, value: Value<'_>) -> Result<usize> {
        Ok(*value.as_array()?.shape().last().expect("it has an axis"))
    }
}

impl BuiltIn for RandomSpeed {
    fn roles(&self) -> Roles<'_> {
        Roles { crops_axis: Some(self), draws_size: true, ..Roles::default() }
    }
}
