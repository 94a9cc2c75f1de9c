//! `gaussian_noise`.

use serde::Deserialize;

use super::{check_range, same_floats};
use crate::ops::arguments::{always, check_probability, one_or_more};
use crate::ops::roles::BuiltIn;
use crate::types::{Array, Normals, Result, ValueType};
use crate::{Op, Sample, Value};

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
            || normals.add(sigma, values),
        );
        Ok(Array::new(array.shape(), values)?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl BuiltIn for GaussianNoise {}
