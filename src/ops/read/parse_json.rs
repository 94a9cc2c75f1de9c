//! `parse_json`.

use serde::Deserialize;

use super::json::Json;
use crate::ops::arguments::wrong_input;
use crate::types::{Result, ValueType};
use crate::{Op, Sample, Value};

/// Reads text or bytes as JSON, for [`Get`](super::Get) to take values from.
///
/// A value gets its type from the dataset's first records: bool, int64, float64, a ragged array of
/// those, or text. An object, or a list with strings in it, stays JSON text.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ParseJson {}

new_without_arguments!(ParseJson);

impl Op for ParseJson {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        match input {
            ValueType::Text | ValueType::Bytes => Ok(ValueType::Json(None)),
            _ => Err(wrong_input("text or bytes", input)),
        }
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        Ok(Json::parse(value, sample.scratch)?.into_value("the JSON is null"))
    }
}

lazy_op!(ParseJson);
