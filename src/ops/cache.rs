//! `cache`. It only declares its role: the plan does the work, since a hit skips other ops.

use serde::Deserialize;

use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Result, ValueType};
use crate::{Op, Sample, Value};

/// Keeps a value in the cache folder, for later epochs and other ranks and runs. No random op, and
/// none of your own, may come before it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Cache {}

new_without_arguments!(Cache);

impl Op for Cache {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        Ok(input.clone())
    }

    fn apply<'a>(&'a self, value: Value<'a>, _: &mut Sample<'a>) -> Result<Value<'a>> {
        Ok(value)
    }
}

impl BuiltIn for Cache {
    fn roles(&self) -> Roles<'_> {
        Roles { caches: true, takes_json: true, takes_any_array: true, ..Roles::lazy() }
    }
}
