//! `standardize`.

use serde::Deserialize;

use crate::ops::arguments::{
    check_float_dtype, check_mean_and_std, float32, one_or_more, wrong_input,
};
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Array, DType, Error, Result, ValueType};
use crate::{Op, Sample, Value};

/// Gives `(x - mean) / std` of a number or an array, such as features or a spectrogram.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Standardize {
    #[serde(deserialize_with = "one_or_more")]
    mean: Vec<f64>,
    #[serde(deserialize_with = "one_or_more")]
    std: Vec<f64>,
    #[serde(default = "float32")]
    dtype: DType,
}

impl Standardize {
    /// Each has one number for all values, or one for each position along the last axis.
    pub fn new(mean: impl Into<Vec<f64>>, std: impl Into<Vec<f64>>) -> Self {
        Self { mean: mean.into(), std: std.into(), dtype: float32() }
    }

    setters! {
        /// `F32`, `F16` or `BF16`.
        dtype: DType,
    }

    /// Why it does not fit a last axis of this `extent`, if it does not.
    fn mismatch(&self, extent: usize) -> Option<String> {
        let (means, deviations) = (self.mean.len(), self.std.len());
        [means, deviations].iter().any(|count| ![1, extent].contains(count)).then(|| {
            format!("it has {means} means and {deviations} deviations for a last axis of {extent}")
        })
    }
}

const REMEDY: &str = "Give one number, or one for each position along the last axis.";

impl Op for Standardize {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let ValueType::Array { shape, .. } = input else {
            let remedy = match input {
                ValueType::Image(_) => {
                    "Use normalize(). For stored values, such as depths, put cast(\"float32\") first."
                }
                _ => "Put cast(\"float32\") before it.",
            };
            return Err(wrong_input("numbers", input).remedy(remedy));
        };
        check_float_dtype(self.dtype)?;
        check_mean_and_std(&self.mean, &self.std)?;
        let most = self.mean.len().max(self.std.len()).max(1);
        match self.mismatch(shape.last().map_or(1, |extent| extent.unwrap_or(most))) {
            Some(cause) => Err(Error::spec(cause).remedy(REMEDY)),
            None => Ok(ValueType::Array { dtype: self.dtype, shape: shape.clone() }),
        }
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (array, scratch) = (value.as_array()?, sample.scratch);
        if let Some(cause) = self.mismatch(array.shape().last().copied().unwrap_or(1)) {
            return Err(Error::data(cause).remedy(REMEDY));
        }
        let numbers = scratch.copy(array.cast(DType::F64, scratch)?.values::<f64>()?)?;
        let statistics = self.mean.iter().cycle().zip(self.std.iter().cycle());
        for (number, (mean, std)) in numbers.iter_mut().zip(statistics) {
            *number = (*number - mean) / std;
        }
        Ok(Array::new(array.shape(), numbers)?.cast(self.dtype, scratch)?.into())
    }
}

impl BuiltIn for Standardize {
    fn roles(&self) -> Roles<'_> {
        Roles { elementwise: true, ..Roles::default() }
    }
}
