//! The op of `fb.map`, and the source of `fb.from_dataset`. Neither is in the header.

use std::ffi::c_char;
use std::ptr;
use std::sync::Arc;

use super::dataset::{flatbatch_dataset, make};
use super::declared;
use super::guard::{boxed, given_text, guard, misuse, output};
use super::interpreter::{self, Kept};
use super::loader::flatbatch_loader;
use super::op::flatbatch_op;
use super::status::flatbatch_error;
use crate::ops::flattened::{Images, flatten, restore};
use crate::sys::Scratch;
use crate::types::{Interrupt, Result, ValueType, hash_text, json};
use crate::{Dataset, Field, Op, Sample, Source, Value};

/// Calls Python, and counts the copies that carry the values against the limit: one of the input,
/// and two of the answer. Until the answer is there, it is taken to be half the input.
fn call<T>(
    key: u64,
    number: u64,
    input: &[u8],
    scratch: &Scratch,
    take: impl Fn(&[u8]) -> Result<T>,
) -> Result<T> {
    let _for_input = scratch.reserve(2 * input.len())?;
    let counted = |answer: &[u8]| {
        Ok((scratch.reserve((2 * answer.len()).saturating_sub(input.len()))?, take(answer)?))
    };
    // Python has freed its copies by the time that both claims are dropped.
    interpreter::call(key, number, input, counted).map(|(_for_answer, taken)| taken)
}

struct Map {
    /// The Python loader keeps the function, where the cycle collector can see it.
    key: u64,
    name: String,
    output: ValueType,
    is_random: bool,
}

impl Op for Map {
    fn output(&self, _: &ValueType) -> Result<ValueType> {
        Ok(self.output.clone())
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (seed, scratch) = (sample.rng().bits(), sample.scratch());
        let input = flatten(value, sample.input_type, Images::Arrays, sample)?;
        let result = call(self.key, seed, input, scratch, |bytes| Ok(scratch.aligned(bytes)?));
        restore(result?, &self.output, scratch)
    }

    fn is_random(&self) -> bool {
        self.is_random
    }

    fn name(&self) -> String {
        self.name.clone()
    }
}

struct Items {
    dataset: Kept,
    records: u64,
    fields: Vec<Field>,
}

impl Source for Items {
    fn records(&self) -> u64 {
        self.records
    }

    fn fields(&self) -> Vec<Field> {
        self.fields.clone()
    }

    /// Python answers with all the fields: where each begins, and then their flattened values.
    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        let Kept(key) = self.dataset;
        let item = match scratch.recall([key, record]) {
            Some(item) => item,
            None => {
                let remember = |bytes: &[u8]| Ok(scratch.remember([key, record], bytes)?);
                call(key, record, &[], scratch, remember)?
            }
        };
        let start = usize::from_ne_bytes(item.as_chunks().0[field]);
        restore(&item[start..], &self.fields[field].value_type, scratch)
    }

    fn is_nested(&self, _field: usize) -> bool {
        true
    }

    fn fingerprint(&self) -> u64 {
        hash_text(&self.fields.iter().map(|field| field.name.as_str()).collect::<String>())
    }
}

/// Reads a type as [`declared::parse`] does, `image` and an array's type, or an object of parts.
fn parse(described: &serde_json::Value) -> Result<ValueType> {
    if let Some(parts) = described.as_object() {
        let parts = parts.iter().map(|(name, part)| Ok((name.clone(), parse(part)?)));
        return parts.collect::<Result<_>>().map(ValueType::Parts);
    }
    let words = described.as_str().ok_or_else(|| misuse("a type is text or an object"))?;
    match words.strip_prefix("image ") {
        Some(array) => declared::parse(array)?.as_image().map(ValueType::Image),
        None => declared::parse(words),
    }
}

/// Makes the op that calls the object of `key`, whose result has the type that JSON describes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_map(
    key: u64,
    name: *const c_char,
    result: *const c_char,
    is_random: i32,
    op: *mut *mut flatbatch_op,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe {
        guard(error, || {
            let (op, name) = (output(op, ptr::null_mut(), "op")?, given_text(name, "name")?);
            let output = parse(&json::parse("type", given_text(result, "result")?)?);
            let (output, name) = (output.map_err(|error| error.at(name))?, name.to_owned());
            *op =
                boxed(flatbatch_op(Arc::new(Map { key, name, output, is_random: is_random != 0 })));
            Ok(())
        })
    }
}

/// Tells a loader that it runs Python code, whose results may change from one pass to the next.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_mark_impure(loader: *const flatbatch_loader) {
    // SAFETY: the caller passes null or a live loader.
    if let Some(own) = unsafe { loader.as_ref() } {
        own.loader.mark_impure();
    }
}

/// Whether the calling thread works for a loader that has been closed.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_is_stopping() -> bool {
    Interrupt::check().is_err()
}

/// Makes the dataset that calls the object of `key`, which it retires at its end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_dataset(
    key: u64,
    records: u64,
    fields: *const c_char,
    dataset: *mut *mut flatbatch_dataset,
    error: *mut *mut flatbatch_error,
) -> i32 {
    let kept = Kept(key);
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe {
        make(dataset, error, || {
            let described = json::parse("list of fields", given_text(fields, "fields")?)?;
            let ValueType::Parts(parts) = parse(&described)? else {
                return Err(misuse("the fields are an object"));
            };
            let fields = parts.into_iter().map(|(name, value_type)| Field::new(name, value_type));
            Dataset::new(Items { dataset: kept, records, fields: fields.collect() })
        })
    }
}
