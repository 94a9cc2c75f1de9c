//! `parse_list`.

use serde::Deserialize;

use super::json::Json;
use super::list::{Fractions, List};
use super::text::text_of;
use crate::ops::arguments::wrong_input;
use crate::ops::roles::{BuiltIn, Roles};
use crate::sys::Scratch;
use crate::types::{Array, DType, Number, Result, ValueType};
use crate::{Op, Sample, Value};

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
