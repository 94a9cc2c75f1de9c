//! The op of `fb.map`, and the source of `fb.from_dataset`.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::calls::call;
use super::interpreter::ObjectKey;
use super::workers::Call;
use crate::ffi::c::dataset::{flatbatch_dataset, return_dataset};
use crate::ffi::c::op::flatbatch_op;
use crate::ffi::c::status::{flatbatch_error, return_value};
use crate::ffi::pointers::{into_handle, text_arg, usage_error};
use crate::ffi::type_names;
use crate::ops::flattened::{Images, flatten, restore};
use crate::ops::registry::UserOp;
use crate::source::SourceHooks;
use crate::sys::Scratch;
use crate::types::{Result, ValueType, hash_text, json, keyed};
use crate::{Dataset, Field, Op, Sample, Source, Value};

struct PythonMap {
    /// The Python loader keeps the function, where the cycle collector can see it.
    key: u64,
    name: String,
    output: ValueType,
    is_random: bool,
}

impl Op for PythonMap {
    fn output(&self, _: &ValueType) -> Result<ValueType> {
        Ok(self.output.clone())
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (seed, scratch) = (sample.rng().bits(), sample.scratch());
        let input = flatten(value, sample.input_type, Images::Arrays, sample)?;
        let result = call(Call { key: self.key, number: seed, seed }, input, scratch);
        restore(result?, &self.output, scratch)
    }

    fn is_random(&self) -> bool {
        self.is_random
    }

    fn name(&self) -> String {
        self.name.clone()
    }
}

struct PythonDataset {
    dataset: ObjectKey,
    records: u64,
    fields: Vec<Field>,
    /// Mixed into each seed, so that it draws differently from ops and from other datasets.
    rng_key: u64,
}

impl SourceHooks for PythonDataset {
    fn is_user_code(&self, _: u64) -> bool {
        true
    }

    fn is_nested(&self, _field: usize) -> bool {
        true
    }
}

impl Source for PythonDataset {
    fn records(&self) -> u64 {
        self.records
    }

    fn fields(&self) -> Vec<Field> {
        self.fields.clone()
    }

    /// Python answers with all the fields: where each begins, and then their flattened values.
    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        let ObjectKey(key) = self.dataset;
        let item = scratch.recall_or([key, record], |scratch| {
            let [rng_key, index] = scratch.sample_key.get();
            let seed = keyed(keyed(keyed(rng_key, index), self.rng_key), record);
            call(Call { key, number: record, seed }, &[], scratch)
        })?;
        let start = usize::from_ne_bytes(item.as_chunks().0[field]);
        restore(&item[start..], &self.fields[field].value_type, scratch)
    }

    fn fingerprint(&self) -> u64 {
        hash_text(&self.fields.iter().map(|field| field.name.as_str()).collect::<String>())
    }
}

/// Parses a type's name, which may have the prefix `image `, or an object with one for each part.
fn parse(described: &serde_json::Value) -> Result<ValueType> {
    if let Some(parts) = described.as_object() {
        let parts = parts.iter().map(|(name, part)| Ok((name.clone(), parse(part)?)));
        return parts.collect::<Result<_>>().map(ValueType::Parts);
    }
    let name = described.as_str().ok_or_else(|| usage_error("a type is text or an object"))?;
    match name.strip_prefix("image ") {
        Some(array) => type_names::parse(array)?.as_image().map(ValueType::Image),
        None => type_names::parse(name),
    }
}

/// Makes the op that calls the object of `key`, whose result has the type that JSON describes.
/// `version` is null unless the function is pure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_map(
    key: u64,
    name: *const c_char,
    result: *const c_char,
    is_random: i32,
    version: *const c_char,
    op: Option<&mut MaybeUninit<*mut flatbatch_op>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    // SAFETY: the caller follows the header's rules for pointers.
    unsafe {
        return_value((op, "op"), error, || {
            let name = text_arg(name, "name")?.to_owned();
            let described = json::parse("type", text_arg(result, "result")?)?;
            let output = parse(&described).map_err(|error| error.at(&name))?;
            let map = PythonMap { key, name, output, is_random: is_random != 0 };
            let version = (!version.is_null()).then(|| text_arg(version, "version")).transpose()?;
            let op = UserOp { op: Arc::new(map), version: version.map(str::to_owned) };
            Ok(into_handle(flatbatch_op(Arc::new(op))))
        })
    }
}

/// Makes the dataset that calls the object of `key`, and retires the key when it is dropped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_dataset(
    key: u64,
    records: u64,
    fields: *const c_char,
    dataset: Option<&mut MaybeUninit<*mut flatbatch_dataset>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    let object = ObjectKey(key);
    // SAFETY: the caller follows the header's rules for pointers.
    unsafe {
        return_dataset(dataset, error, || {
            let described = json::parse("list of fields", text_arg(fields, "fields")?)?;
            let ValueType::Parts(parts) = parse(&described)? else {
                return Err(usage_error("the fields are an object"));
            };
            let rng_key = parts.iter().fold(0, |all, (name, _)| keyed(all, hash_text(name)));
            let fields = parts.into_iter().map(|(name, value_type)| Field::new(name, value_type));
            let source =
                PythonDataset { dataset: object, records, fields: fields.collect(), rng_key };
            Dataset::with_hooks(source)
        })
    }
}
