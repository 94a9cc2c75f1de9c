//! `random_replace`.

use std::sync::Arc;

use serde::Deserialize;

use crate::ops::Constant;
use crate::ops::arguments::check_probability;
use crate::ops::fill_value::FillValue;
use crate::ops::roles::{BuiltIn, Examples, Roles};
use crate::types::{Result, ValueType};
use crate::{Op, Sample, Value};

/// Replaces a whole value with a constant, at random, as when a caption is dropped.
///
/// One number fills the shape of the array or image that it replaces. An array in place of an
/// image is `[C, H, W]`, and makes the result an array.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomReplace {
    value: FillValue,
    p: f64,
}

impl RandomReplace {
    /// Gives `value` with the chance `p`.
    pub fn new(value: impl Into<Constant>, p: f64) -> Self {
        Self { value: value.into().into(), p }
    }
}

impl Op for RandomReplace {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        check_probability(self.p)?;
        self.value.output(input)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        match sample.rng().chance(self.p) {
            true => self.value.replace(value, sample),
            false => self.value.keep(value, sample),
        }
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl BuiltIn for RandomReplace {
    fn roles(&self) -> Roles<'_> {
        Roles::lazy()
    }

    fn fitted(&self, _: &mut Examples<'_>) -> Result<Option<Arc<dyn BuiltIn>>> {
        Ok(Some(Arc::new(Self { value: self.value.unprepared(), p: self.p })))
    }
}
