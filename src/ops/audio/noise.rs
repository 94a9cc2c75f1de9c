//! `gaussian_noise`.
//!
//! Box and Muller's method, on many generators side by side. The logarithm, sine and cosine are
//! series of plain float operations, so they vectorise and are the same on every processor.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, PI};

use serde::Deserialize;

use super::{always, check_range, same_floats};
use crate::ops::arguments::{check_probability, one_or_more};
use crate::types::{Array, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

const LANES: usize = 32;

/// Adds white noise with a normal distribution. Nothing is clipped.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GaussianNoise {
    #[serde(deserialize_with = "one_or_more")]
    sigma: Vec<f64>,
    #[serde(default = "always")]
    p: f64,
}

impl GaussianNoise {
    /// Noise with this standard deviation.
    pub fn new(sigma: f64) -> Self {
        Self { sigma: vec![sigma], p: always() }
    }

    /// Noise whose standard deviation is drawn for each clip, from `low` to `high`.
    pub fn between(low: f64, high: f64) -> Self {
        Self { sigma: vec![low, high], p: always() }
    }

    setters! {
        /// The chance that a clip gets noise.
        p: f64,
    }
}

impl Op for GaussianNoise {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        check_range("sigma", &self.sigma, 0.0)?;
        check_probability(self.p)?;
        same_floats(input)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        if !sample.rng().chance(self.p) {
            return Ok(value);
        }
        let sigma = sample.rng().uniform(self.sigma[0], self.sigma[self.sigma.len() - 1]) as f32;
        let array = value.as_array()?;
        let values = sample.scratch.copy(array.values::<f32>()?)?;
        let mut normals = Normals::new(sample.rng());
        sample.simd.vectorised(
            #[inline(always)]
            || {
                for values in values.chunks_mut(2 * LANES) {
                    let noise = normals.next();
                    values.iter_mut().zip(noise.as_flattened()).for_each(|(x, n)| *x += sigma * n);
                }
            },
        );
        Ok(Array::new(array.shape(), values)?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

/// The four words of each lane's xoshiro128+ generator.
struct Normals([[u32; LANES]; 4]);

impl Normals {
    fn new(rng: &mut Rng) -> Self {
        Self([[(); LANES]; 4].map(|word| word.map(|()| rng.bits() as u32)))
    }

    #[inline(always)]
    fn bits(&mut self, lane: usize) -> u32 {
        let [a, b, c, d] = &mut self.0;
        let (a, b, c, d) = (&mut a[lane], &mut b[lane], &mut c[lane], &mut d[lane]);
        let (bits, shifted) = (a.wrapping_add(*d), *b << 9);
        (*c, *d) = (*c ^ *a, *d ^ *b);
        (*a, *b) = (*a ^ *d, *b ^ *c);
        (*c, *d) = (*c ^ shifted, d.rotate_left(11));
        bits
    }

    #[inline(always)]
    fn next(&mut self) -> [[f32; LANES]; 2] {
        const UNIT: f32 = 1.0 / 4_294_967_296.0;
        const SIGN: u32 = 1 << 31;
        let [mut xs, mut ys] = [[0.0; LANES]; 2];
        for lane in 0..LANES {
            let (first, second) = (self.bits(lane), self.bits(lane));
            let share = ((first >> 1) as i32 as f32 + 0.5) * (2.0 * UNIT);
            let radius = (-2.0 * ln(share)).abs().sqrt();
            // The angle covers half of the circle, and one more bit chooses the half.
            let (sin, cos) = sin_cos((second << 1) as i32 as f32 * (PI * UNIT));
            xs[lane] = f32::from_bits((radius * cos).to_bits() ^ (second & SIGN));
            ys[lane] = radius * sin;
        }
        [xs, ys]
    }
}

/// The logarithm of a positive number, to about 1e-7.
#[inline(always)]
fn ln(x: f32) -> f32 {
    let exponent = (x.to_bits() as i32 - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let near_one = f32::from_bits((x.to_bits() as i32 - (exponent << 23)) as u32);
    let s = (near_one - 1.0) / (near_one + 1.0);
    let q = s * s;
    exponent as f32 * LN_2 + s * (2.0 + q * (2.0 / 3.0 + q * (2.0 / 5.0 + q * (2.0 / 7.0))))
}

/// The sine and cosine of an angle within a quarter turn of 0, to about 1e-6.
#[inline(always)]
fn sin_cos(angle: f32) -> (f32, f32) {
    let half = 0.5 * angle;
    let q = half * half;
    let sin = half * (1.0 - q * (1.0 / 6.0 - q * (1.0 / 120.0 - q * (1.0 / 5040.0))));
    let cos = 1.0 - q * (0.5 - q * (1.0 / 24.0 - q * (1.0 / 720.0 - q * (1.0 / 40320.0))));
    (2.0 * sin * cos, cos * cos - sin * sin)
}
