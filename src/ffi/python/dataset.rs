//! `split` and `concat`. The C ABI needs neither, since a spec's `source` can express both.

use crate::Dataset;
use crate::ffi::c::dataset::{flatbatch_dataset, return_dataset};
use crate::ffi::c::status::flatbatch_error;
use crate::ffi::pointers::{arg, slice_arg};
use crate::types::Result;

/// One part of a split: the first, or else the `rest`. It is stratified unless `labels` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_split(
    from: *const flatbatch_dataset,
    fraction: f64,
    seed: u64,
    labels: *const i64,
    count: usize,
    rest: i32,
    dataset: *mut *mut flatbatch_dataset,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller follows the header's rules for pointers.
    unsafe {
        return_dataset(dataset, error, || {
            let whole = &arg(from, "from")?.0;
            let parts = match labels.is_null() {
                true => whole.split(fraction, seed)?,
                false => {
                    whole.split_stratified(fraction, seed, slice_arg(labels, count, "labels")?)?
                }
            };
            Ok(if rest == 0 { parts.0 } else { parts.1 })
        })
    }
}

/// The records of `count` datasets in turn.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_concat(
    parts: *const *const flatbatch_dataset,
    count: usize,
    dataset: *mut *mut flatbatch_dataset,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller follows the header's rules for pointers.
    unsafe {
        return_dataset(dataset, error, || {
            let parts = slice_arg(parts, count, "parts")?.iter();
            let parts = parts.map(|&part| Ok(arg(part, "part")?.0.clone()));
            Dataset::concat(parts.collect::<Result<Vec<_>>>()?)
        })
    }
}
