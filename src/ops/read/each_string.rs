//! An op for one string, run on each of a window's.

use std::sync::Arc;

use super::json::Json;
use crate::ops::roles::BuiltIn;
use crate::types::{Array, Error, Result, ValueType};
use crate::{Op, Sample, Value};

/// Runs `op` on each of the `len` strings of a JSON list, and stacks the numbers that it gives.
#[derive(Debug)]
pub(crate) struct EachString {
    pub op: Arc<dyn BuiltIn>,
    pub len: usize,
}

impl Op for EachString {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let ValueType::Array { dtype, shape } = self.op.output(input)? else {
            unreachable!("an elementwise op gives numbers");
        };
        Ok(ValueType::Array { dtype, shape: [&[Some(self.len)], &shape[..]].concat() })
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let scratch = sample.scratch;
        let list = Json::parse(value, scratch)?;
        let (items, mut count) = (scratch.filled(self.len, list)?, 0);
        if list.is_list() {
            list.each_item(|_, item| {
                items[count.min(self.len - 1)] = item;
                count += 1;
            })?;
        }
        if count != self.len {
            return Err(Error::data(format!("{} is not a list of {}", list.shown(), self.len)));
        }
        let arrays = scratch.try_fill(self.len, |at| {
            if !items[at].is_string() {
                return Err(Error::data(format!("item {at} of the window has no text"))
                    .remedy("Fill the gaps in the data, or pass on_error=\"skip\"."));
            }
            self.op.apply(Value::Text(items[at].unquoted(scratch)?), sample)?.as_array()
        })?;
        let (dtype, size) = (arrays[0].dtype(), arrays[0].bytes().len());
        let shape = scratch.filled(arrays[0].shape().len() + 1, self.len)?;
        shape[1..].copy_from_slice(arrays[0].shape());
        let room = Array::room(dtype, shape, scratch)?;
        for (to, array) in room.chunks_exact_mut(size).zip(&*arrays) {
            to.copy_from_slice(array.bytes());
        }
        Ok(Array::from_bytes(dtype, shape, room)?.into())
    }

    fn name(&self) -> String {
        self.op.name()
    }
}

impl BuiltIn for EachString {
    fn cache_key(&self) -> Option<String> {
        Some(format!("each of {}: {}", self.len, self.op.cache_key()?))
    }
}
