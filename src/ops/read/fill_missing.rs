//! `fill_missing`.

use std::sync::Arc;

use serde::Deserialize;

use crate::ops::Constant;
use crate::ops::fill_value::FillValue;
use crate::ops::roles::{BuiltIn, Examples, Roles};
use crate::types::{Error, Result, ValueType};
use crate::{Op, Sample, Value};

/// Gives a value where there is none: an empty cell, a member that a record lacks, or `null`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FillMissing {
    value: FillValue,
}

impl FillMissing {
    /// One number fills a whole array or image, if its shape is known.
    pub fn new(value: impl Into<Constant>) -> Self {
        Self { value: value.into().into() }
    }
}

impl Op for FillMissing {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let varies = input.tensor().is_some_and(|(_, shape)| shape.contains(&None));
        if varies && self.value.is_one_number() {
            let remedy = match input {
                ValueType::Image(_) => "Put it after the op that fixes the image's size.",
                _ => "Give an array, such as [], or put cast(dtype, shape=) before it.",
            };
            let cause = format!("one number cannot fill {input}, whose shape varies");
            return Err(Error::spec(cause).remedy(remedy));
        }
        self.value.output(input)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        match value {
            Value::Missing(_) => self.value.replace(value, sample),
            _ => self.value.keep(value, sample),
        }
    }
}

impl BuiltIn for FillMissing {
    fn roles(&self) -> Roles<'_> {
        let fills = Some(&self.value.constant);
        Roles { fills, takes_missing: true, takes_json: true, ..Roles::lazy() }
    }

    fn fitted(&self, _: &mut Examples<'_>) -> Result<Option<Arc<dyn BuiltIn>>> {
        Ok(Some(Arc::new(Self { value: self.value.unprepared() })))
    }
}
