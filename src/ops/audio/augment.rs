//! `random_gain` and `gaussian_noise`.

use serde::Deserialize;

use super::array_type;
use crate::ops::arguments::{check_probability, one_or_more, require};
use crate::ops::roles::BuiltIn;
use crate::types::{Array, DType, Error, Normals, Result, ValueType};
use crate::{Op, Sample, Value};

/// Makes a clip louder or softer, by decibels drawn uniformly. Nothing is clipped.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomGain {
    #[serde(deserialize_with = "one_or_more")]
    db: Vec<f64>,
    #[serde(default = "always")]
    p: f64,
}

impl RandomGain {
    /// Draws from `-db` to `db`.
    pub fn new(db: f64) -> Self {
        Self { db: vec![db], p: always() }
    }

    /// Draws from `low` to `high` decibels.
    pub fn between(low: f64, high: f64) -> Self {
        Self { db: vec![low, high], p: always() }
    }

    setters! {
        /// The chance that a clip is changed.
        p: f64,
    }
}

impl Op for RandomGain {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        check_range("db", &self.db, f64::MIN)?;
        check_probability(self.p)?;
        same_floats(input)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        if !sample.rng().chance(self.p) {
            return Ok(value);
        }
        let (low, high) = if let [db] = self.db[..] { (-db, db) } else { (self.db[0], self.db[1]) };
        let factor = libm::exp10(sample.rng().uniform(low, high) / 20.0) as f32;
        let array = value.as_array()?;
        let values = sample.scratch.copy(array.values::<f32>()?)?;
        values.iter_mut().for_each(|value| *value *= factor);
        Ok(Array::new(array.shape(), values)?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl BuiltIn for RandomGain {}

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

/// The result of an op that changes float32 values and keeps their shape.
fn same_floats(input: &ValueType) -> Result<ValueType> {
    if array_type(input)?.0 != DType::F32 {
        return Err(Error::spec(format!("it takes float32, but gets {input}"))
            .remedy("Put cast(\"float32\") before it."));
    }
    Ok(input.clone())
}

/// Checks an argument that is one number, 0 or more, or a range that starts at `least` or more.
fn check_range(name: &str, given: &[f64], least: f64) -> Result<()> {
    let holds = match *given {
        [one] => one >= 0.0,
        [low, high] => least <= low && low <= high,
        _ => false,
    };
    require(holds && given.iter().all(|&number| (number as f32).is_finite()), || {
        let from = if least == 0.0 { "0 <= " } else { "" };
        format!("{name} must be 0 or more, or a pair with {from}low <= high, not {given:?}")
    })
}

/// The default of `p`.
fn always() -> f64 {
    1.0
}
