//! One record, undecoded, for Python's `data[i]`.

use std::ptr;

use serde_json::json;

use crate::ffi::c::dataset::flatbatch_dataset;
use crate::ffi::c::status::{flatbatch_error, guard};
use crate::ffi::pointers::{arg, into_handle, out_arg, release};
use crate::ops::flattened::{Images, flatten};
use crate::sys::Simd;
use crate::types::{Result, Stopwatch};
use crate::{Dataset, Sample, Scratch};

/// A record's flattened values, back to back. Python reads the first two fields.
#[repr(C)]
pub struct Record {
    /// A list in JSON, with each field's `name`, whether it is `nested`, its `start` and `size`.
    description: *const u8,
    data: *const u8,
    owned: (String, Vec<u8>),
}

/// Reads every stored field of the record at `index`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_record(
    dataset: *const flatbatch_dataset,
    index: u64,
    record: *mut *mut Record,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller follows the header's rules for pointers.
    unsafe {
        guard(error, || {
            let record = out_arg(record, ptr::null_mut(), "record")?;
            let owned = read(&arg(dataset, "dataset")?.0, index)?;
            *record = into_handle(Record {
                description: owned.0.as_ptr(),
                data: owned.1.as_ptr(),
                owned,
            });
            Ok(())
        })
    }
}

/// Frees a record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_record_release(record: *mut Record) {
    // SAFETY: the caller hands over null or a live record.
    unsafe { release(record) }
}

fn read(data: &Dataset, index: u64) -> Result<(String, Vec<u8>)> {
    let (scratch, stopwatch) = (Scratch::default(), Stopwatch::default());
    let sample = Sample::new(&scratch, &stopwatch, Simd::chosen());
    let (mut bytes, mut fields) = (Vec::new(), Vec::new());
    for (number, field) in data.fields().iter().enumerate() {
        let (start, nested) = (bytes.len(), data.source().is_nested(number));
        let value = data.read(index, &field.name, &scratch).or_else(|error| {
            let record = (index < data.len()).then(|| data.record(index));
            record.and_then(|record| data.source().misfit(record, number, &scratch)).ok_or(error)
        })?;
        bytes.extend_from_slice(flatten(value, &field.value_type, Images::Arrays, &sample)?);
        let size = bytes.len() - start;
        fields.push(json!({"name": field.name, "nested": nested, "start": start, "size": size}));
    }
    Ok((format!("{}\0", json!(fields)), bytes))
}
