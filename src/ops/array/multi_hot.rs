//! `multi_hot`.

use serde::Deserialize;

use crate::ops::arguments::{require, wrong_input};
use crate::ops::roles::BuiltIn;
use crate::types::{Array, DType, Error, Result, ValueType};
use crate::{Op, Sample, Value};

/// Turns a label, or a list of them, into `n` float32 values: 1 at each label, and 0 elsewhere.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MultiHot {
    n: usize,
}

impl MultiHot {
    /// A label outside `0..n` makes the record bad.
    pub fn new(n: usize) -> Self {
        Self { n }
    }
}

impl Op for MultiHot {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        require(self.n > 0, || "n must be at least 1".to_owned())?;
        let remedy = match input {
            ValueType::Array { dtype, shape }
                if dtype.whole_range().is_some() && shape.len() < 2 =>
            {
                return Ok(ValueType::array(DType::F32, &[self.n]));
            }
            ValueType::Text | ValueType::Bytes => {
                "Put parse_list(\"int64\") before it, or for names, lookup() with a separator."
            }
            _ => "Put cast(\"int64\", shape=-1) before it.",
        };
        Err(wrong_input("a whole number or a list of them", input).remedy(remedy))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let hot = sample.scratch.zeroed::<f32>(self.n)?;
        for &label in value.as_array()?.cast(DType::I64, sample.scratch)?.values::<i64>()? {
            let slot = usize::try_from(label).ok().and_then(|label| hot.get_mut(label));
            *slot.ok_or_else(|| {
                Error::data(format!("the label {label} is not from 0 to {}", self.n - 1))
                    .remedy("Raise n, or pass on_error=\"skip\".")
            })? = 1.0;
        }
        Ok(Array::new(std::slice::from_ref(&self.n), hot)?.into())
    }
}

impl BuiltIn for MultiHot {}
