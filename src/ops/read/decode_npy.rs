//! `decode_npy`.

use serde::Deserialize;

use crate::ops::arguments::wrong_input;
use crate::types::{Result, Stage, ValueType, npy};
use crate::{Op, Sample, Value};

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

lazy_op!(DecodeNpy);
