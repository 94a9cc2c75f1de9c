//! `random_gain`.

use serde::Deserialize;

use super::{check_range, same_floats};
use crate::ops::arguments::{always, check_probability, one_or_more};
use crate::ops::roles::BuiltIn;
use crate::types::{Array, Result, ValueType};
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
