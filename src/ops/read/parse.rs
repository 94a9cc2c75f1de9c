//! `parse_json`, `parse_list` and `decode_npy`, whose results get their type from the data.

use serde::Deserialize;

use super::json::Json;
use super::list::{Fractions, List};
use super::text_of;
use crate::ops::arguments::wrong_input;
use crate::ops::roles::{BuiltIn, Roles};
use crate::sys::Scratch;
use crate::types::{Array, DType, Number, Result, Stage, ValueType, npy};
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

impl BuiltIn for ParseJson {
    fn roles(&self) -> Roles<'_> {
        Roles::lazy()
    }
}

/// Reads a list of numbers from text, such as `[1, 2]`, `1,2`, `1 2` or `[[1.5], [2.5]]`.
///
/// The result is ragged, with as many axes as the dataset's first records have.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ParseList {
    dtype: DType,
}

impl ParseList {
    /// A number that `dtype` cannot hold, or that it would drop a fraction of, is an error.
    pub fn new(dtype: DType) -> Self {
        Self { dtype }
    }

    /// A table's column has numbers, not text, if each of its lists has just one.
    fn convert<'a>(&self, array: Array<'a>, scratch: &'a Scratch) -> Result<Array<'a>> {
        let shape = if array.shape().is_empty() { &[1] } else { array.shape() };
        let room = Array::room(self.dtype, shape, scratch)?;
        for (number, slot) in Number::all_of(array).zip(room.chunks_exact_mut(self.dtype.size())) {
            number.write_whole(self.dtype, slot)?;
        }
        Array::from_bytes(self.dtype, shape, room)
    }
}

impl Op for ParseList {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        if matches!(input, ValueType::Image(_) | ValueType::Parts(_)) {
            return Err(wrong_input("text", input));
        }
        Ok(ValueType::AnyArray(Some(self.dtype)))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let scratch = sample.scratch;
        let text = match (value, sample.input_type) {
            (Value::Array(array), _) => return Ok(self.convert(array, scratch)?.into()),
            (_, ValueType::Json(_)) => Json::checked(value)?.unquoted(scratch)?,
            _ => text_of(value)?,
        };
        Ok(List::parse(text, scratch)?.to_array(self.dtype, Fractions::Refused, scratch)?.into())
    }
}

impl BuiltIn for ParseList {
    fn roles(&self) -> Roles<'_> {
        Roles { takes_json: true, takes_any_array: true, ..Roles::default() }
    }
}

/// Reads the bytes of a NumPy `.npy` file. Nothing is ever unpickled.
///
/// The result is ragged, with the dtype and the number of axes of the dataset's first array.
/// A [`Cast`](crate::ops::Cast) right after it takes others too, and can make it dense.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DecodeNpy {}

new_without_arguments!(DecodeNpy);

impl Op for DecodeNpy {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let remedy = match input {
            ValueType::Bytes => return Ok(ValueType::AnyArray(None)),
            ValueType::Text => "If it is a file's path, put read_file() before it.",
            ValueType::Array { .. } => "Remove it: this is an array already.",
            _ => "Start from a field that holds a .npy file's bytes.",
        };
        Err(wrong_input("bytes", input).remedy(remedy))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        sample.stopwatch.enter(Stage::Decode);
        Ok(npy::parse(value.as_bytes()?, sample.scratch)?.into())
    }
}

impl BuiltIn for DecodeNpy {
    fn roles(&self) -> Roles<'_> {
        Roles::lazy()
    }
}
