//! What only Python does with a dataset: stopping its opening at Ctrl-C, `data[i]`, `split`,
//! `concat`, `mix`, `windows` and `pack`. The C ABI needs none from `split` on, since a spec's
//! `source` can express them.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::calls::CallsHandle;
use crate::ffi::c::dataset::{flatbatch_dataset, return_dataset};
use crate::ffi::c::op::flatbatch_op;
use crate::ffi::c::status::{flatbatch_error, return_value};
use crate::ffi::c::text::{flatbatch_text, return_json};
use crate::ffi::pointers::{arg, into_handle, release, slice_arg, text_arg};
use crate::ops::flattened::{Images, flatten};
use crate::plan::Given;
use crate::storage::Cache;
use crate::sys::Simd;
use crate::types::{Interrupt, Result, Stopwatch, json};
use crate::{Dataset, Sample, Scratch};

#[unsafe(no_mangle)]
extern "C" fn flatbatch_python_interrupt_new(flag: Option<&mut *mut Interrupt>) {
    flag.into_iter().for_each(|flag| *flag = into_handle(Interrupt::new()));
}

/// Makes the calling thread's long work stop once the flag is raised.
#[unsafe(no_mangle)]
extern "C" fn flatbatch_python_interrupt_heed(flag: Option<&Interrupt>) {
    flag.into_iter().for_each(Interrupt::heed);
}

#[unsafe(no_mangle)]
extern "C" fn flatbatch_python_interrupt_raise(flag: Option<&Interrupt>) {
    flag.into_iter().for_each(Interrupt::raise);
}

#[unsafe(no_mangle)]
extern "C" fn flatbatch_python_interrupt_release(flag: Option<Box<Interrupt>>) {
    release(flag)
}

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
pub extern "C" fn flatbatch_python_record(
    dataset: Option<&flatbatch_dataset>,
    index: u64,
    record: Option<&mut MaybeUninit<*mut Record>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_value((record, "record"), error, || {
        read_record(&arg(dataset, "dataset")?.0, index).map(into_handle)
    })
}

/// Frees a record.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_record_release(record: Option<Box<Record>>) {
    release(record)
}

fn read_record(data: &Dataset, index: u64) -> Result<Record> {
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
    let text = format!("{}\0", json!(fields));
    Ok(Record { description: text.as_ptr(), data: bytes.as_ptr(), owned: (text, bytes) })
}

/// One part of a split: the first, or else the `rest`. It is stratified unless `labels` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_split(
    from: Option<&flatbatch_dataset>,
    fraction: f64,
    seed: u64,
    labels: *const i64,
    count: usize,
    rest: i32,
    dataset: Option<&mut MaybeUninit<*mut flatbatch_dataset>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    // SAFETY: the caller follows the header's rules for pointers.
    unsafe {
        return_dataset(dataset, error, || {
            let whole = &arg(from, "from")?.0;
            let parts = if labels.is_null() {
                whole.split(fraction, seed)?
            } else {
                whole.split_stratified(fraction, seed, slice_arg(labels, count, "labels")?)?
            };
            Ok(if rest == 0 { parts.0 } else { parts.1 })
        })
    }
}

/// The records of `count` datasets in turn. If they are `mixed`, `weights` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_join(
    parts: *const Option<&flatbatch_dataset>,
    count: usize,
    mixed: bool,
    weights: *const f64,
    weight_count: usize,
    dataset: Option<&mut MaybeUninit<*mut flatbatch_dataset>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_dataset(dataset, error, || {
        // SAFETY: the caller passes that many of each.
        let (parts, given) = unsafe {
            (slice_arg(parts, count, "parts")?, slice_arg(weights, weight_count, "weights")?)
        };
        let parts = parts
            .iter()
            .map(|&part| Ok(arg(part, "part")?.0.clone()))
            .collect::<Result<Vec<_>>>()?;
        if mixed {
            Dataset::mix(parts, (!weights.is_null()).then_some(given))
        } else {
            Dataset::concat(parts)
        }
    })
}

/// As `flatbatch_dataset_open`, where the source may name `datasets` by number, and `ops`. `calls`
/// may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_open(
    source: *const c_char,
    datasets: *const Option<&flatbatch_dataset>,
    dataset_count: usize,
    ops: *const Option<&flatbatch_op>,
    op_count: usize,
    calls: Option<&CallsHandle>,
    dataset: Option<&mut MaybeUninit<*mut flatbatch_dataset>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_dataset(dataset, error, || {
        // SAFETY: the caller passes a text that ends in a NUL, and that many of each.
        let (source, datasets, ops) = unsafe {
            let datasets = slice_arg(datasets, dataset_count, "datasets")?;
            (text_arg(source, "source")?, datasets, slice_arg(ops, op_count, "ops")?)
        };
        let datasets = datasets.iter().map(|&data| Ok(arg(data, "dataset")?.0.clone()));
        let given = Given {
            data: None,
            datasets: datasets.collect::<Result<_>>()?,
            ops: ops.iter().map(|&op| Ok(Arc::clone(&arg(op, "op")?.0))).collect::<Result<_>>()?,
            interpreter: calls.map(|calls| Arc::clone(&calls.0) as _),
        };
        given.open(&json::parse("source", source)?)
    })
}

/// Gives the folder for copies of tables, in the cache folder `chosen`, or the default one if that is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_folder_of_copies(
    chosen: *const c_char,
    json: Option<&mut MaybeUninit<*mut flatbatch_text>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_json((Some(&chosen), "chosen"), json, error, |&chosen| {
        // SAFETY: the caller follows the header's rules for pointers.
        let chosen = (!chosen.is_null()).then(|| unsafe { text_arg(chosen, "chosen") });
        let cache = Cache::new(chosen.transpose()?.map(Path::new));
        Ok(cache.folder_of_copies().to_string_lossy().into())
    })
}
