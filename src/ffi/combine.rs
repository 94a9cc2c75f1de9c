//! Python's `split` and `concat`. These are not in the header: a spec's `source` can say both.

use super::dataset::{flatbatch_dataset, make};
use super::guard::{given, given_slice};
use super::status::flatbatch_error;
use crate::Dataset;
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
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe {
        make(dataset, error, || {
            let whole = &given(from, "from")?.0;
            let parts = match labels.is_null() {
                true => whole.split(fraction, seed)?,
                false => {
                    whole.split_stratified(fraction, seed, given_slice(labels, count, "labels")?)?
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
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe {
        make(dataset, error, || {
            let parts = given_slice(parts, count, "parts")?.iter();
            let parts = parts.map(|&part| Ok(given(part, "part")?.0.clone()));
            Dataset::concat(parts.collect::<Result<Vec<_>>>()?)
        })
    }
}
