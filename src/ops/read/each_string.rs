//! An op for one string, run on each of a list's or a window's.

use std::sync::Arc;

use super::json::Json;
use crate::ops::roles::{BuiltIn, Examples};
use crate::types::{Array, DType, Error, Result, ValueType};
use crate::{Op, Sample, Value};

/// Runs `op` on each string of a JSON list, and stacks the numbers that it gives.
#[derive(Debug)]
pub(crate) struct EachString {
    op: Arc<dyn BuiltIn>,
    /// A window's size. A stored list has any length.
    len: Option<usize>,
    /// What `op` gives for one string. Every extent is known.
    dtype: DType,
    shape: Vec<Option<usize>>,
}

impl EachString {
    /// Gives `op` back if it makes no numbers of text, so that it can say so itself.
    pub fn around(op: Arc<dyn BuiltIn>, len: Option<usize>) -> Arc<dyn BuiltIn> {
        match op.output(&ValueType::Text) {
            Ok(ValueType::Array { dtype, shape }) => Arc::new(Self { op, len, dtype, shape }),
            _ => op,
        }
    }

    /// Whether the first records all hold lists of strings. A later one that does not is bad.
    pub fn fits(examples: &mut Examples<'_>) -> Result<bool> {
        let (mut lists, mut others) = (0, 0);
        examples(&mut |value, sample| {
            let mut is_list = false;
            if let Some(list) = Json::parse(value, sample.scratch).ok().filter(|it| it.is_list()) {
                is_list = true;
                list.each_item(|_, item| {
                    is_list &= item.is_string() || item.as_written() == "null"
                })?;
            }
            *if is_list { &mut lists } else { &mut others } += 1;
            Ok(())
        })?;
        Ok(lists > 0 && others == 0)
    }
}

impl Op for EachString {
    fn output(&self, _: &ValueType) -> Result<ValueType> {
        Ok(ValueType::Array { dtype: self.dtype, shape: [&[self.len], &self.shape[..]].concat() })
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let scratch = sample.scratch;
        let list = Json::parse(value, scratch)?;
        let count = if list.is_list() { list.count_items()? } else { 0 };
        if !list.is_list() || self.len.is_some_and(|len| len != count) {
            let wanted = self.len.map_or("strings".to_owned(), |len| len.to_string());
            return Err(Error::data(format!("{} is not a list of {wanted}", list.shown())));
        }
        let items = scratch.filled(count, list)?;
        let mut places = items.iter_mut();
        list.each_item(|_, item| *places.next().expect("they were counted") = item)?;
        let arrays = scratch.try_fill(count, |at| {
            if !items[at].is_string() {
                return Err(Error::data(format!("item {at} of the list has no text"))
                    .remedy("Fill the gaps in the data, or pass on_error=\"skip\"."));
            }
            self.op.apply(Value::Text(items[at].unquoted(scratch)?), sample)?.as_array()
        })?;
        let shape = scratch.filled(self.shape.len() + 1, count)?;
        shape[1..].iter_mut().zip(self.shape.iter().flatten()).for_each(|(to, &len)| *to = len);
        let room = Array::room(self.dtype, shape, scratch)?;
        for (at, array) in arrays.iter().enumerate() {
            let bytes = array.bytes();
            room[at * bytes.len()..][..bytes.len()].copy_from_slice(bytes);
        }
        Ok(Array::from_bytes(self.dtype, shape, room)?.into())
    }

    fn name(&self) -> String {
        self.op.name()
    }
}

impl BuiltIn for EachString {
    fn cache_key(&self) -> Option<String> {
        Some(format!("each of {:?}: {}", self.len, self.op.cache_key()?))
    }
}
