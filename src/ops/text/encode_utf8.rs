//! `encode_utf8`.

use serde::Deserialize;

use super::check_text;
use crate::ops::roles::BuiltIn;
use crate::types::{Array, DType, Result, ValueType};
use crate::{Op, Sample, Value};

/// Gives a string's bytes as an array of uint8.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct EncodeUtf8 {}

new_without_arguments!(EncodeUtf8);

impl Op for EncodeUtf8 {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        check_text(input).map(|()| ValueType::ragged(DType::U8, 1))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let bytes = value.as_bytes()?;
        Ok(Array::new(sample.scratch.copy(&[bytes.len()])?, bytes)?.into())
    }
}

impl BuiltIn for EncodeUtf8 {}
