//! One record, undecoded, for Python's `data[i]`. These functions are not in the header.

use std::ptr;

use serde_json::json;

use super::dataset::flatbatch_dataset;
use super::guard::{boxed, given, guard, output, release};
use super::status::flatbatch_error;
use crate::sys::Simd;
use crate::types::{DType, Error, Result, Stopwatch, ValueType};
use crate::{Dataset, Sample, Scratch, Value};

/// A record's values, back to back. Python reads the first two fields.
#[repr(C)]
pub struct Record {
    /// A list in JSON, with each field's `name`, whether it is `nested`, and its `value`.
    description: *const u8,
    data: *const u8,
    owned: (String, Vec<u8>),
}

/// Reads every stored field of the record at `place`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_record(
    dataset: *const flatbatch_dataset,
    place: u64,
    record: *mut *mut Record,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe {
        guard(error, || {
            let record = output(record, ptr::null_mut(), "record")?;
            let owned = read(&given(dataset, "dataset")?.0, place)?;
            *record =
                boxed(Record { description: owned.0.as_ptr(), data: owned.1.as_ptr(), owned });
            Ok(())
        })
    }
}

/// Frees a record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_record_release(record: *mut Record) {
    // SAFETY: the caller gives up null or a live record.
    unsafe { release(record) }
}

fn read(data: &Dataset, place: u64) -> Result<(String, Vec<u8>)> {
    let (scratch, mut bytes, mut fields) = (Scratch::default(), Vec::new(), Vec::new());
    for (number, field) in data.fields().iter().enumerate() {
        let value = data.read(place, &field.name, &scratch)?;
        let value = pack(value, &field.value_type, &mut bytes, &scratch)?;
        let nested = data.source().is_nested(number);
        fields.push(json!({"name": field.name, "nested": nested, "value": value}));
    }
    Ok((format!("{}\0", json!(fields)), bytes))
}

/// Appends a value's bytes to `all`, and says what and where they are.
fn pack<'a>(
    value: Value<'a>,
    value_type: &ValueType,
    all: &mut Vec<u8>,
    scratch: &'a Scratch,
) -> Result<serde_json::Value> {
    let (kind, shape, bytes) = match (value, value_type) {
        (Value::Missing(_), _) => return Ok(serde_json::Value::Null),
        (Value::Parts(values), ValueType::Parts(types)) => {
            let mut parts = serde_json::Map::new();
            for (&value, (name, value_type)) in values.iter().zip(types) {
                parts.insert(name.clone(), pack(value, value_type, all, scratch)?);
            }
            return Ok(json!({ "parts": parts }));
        }
        (Value::Array(mut array), _) => {
            if array.dtype() == DType::BF16 {
                // NumPy lacks it.
                array = array.cast(DType::F32, scratch)?;
            }
            (array.dtype().to_string(), array.shape(), array.bytes())
        }
        (Value::Image(image), _) => {
            let stopwatch = &*scratch.put(Stopwatch::default())?;
            let array = image.to_array(&Sample::new(scratch, stopwatch, Simd::chosen()))?;
            (array.dtype().to_string(), array.shape(), array.bytes())
        }
        (Value::Text(text), _) => ("text".to_owned(), &[][..], text.as_bytes()),
        (Value::Bytes(bytes), _) => ("bytes".to_owned(), &[][..], bytes),
        _ => return Err(Error::spec(format!("{value_type} can only be read by a loader"))),
    };
    let start = all.len();
    all.extend_from_slice(bytes);
    Ok(json!({"kind": kind, "shape": shape, "start": start, "size": bytes.len()}))
}
