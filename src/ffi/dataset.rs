//! Datasets.

use std::ffi::c_char;
use std::ptr;
use std::sync::Arc;

use serde_json::json;

use super::batch::flatbatch_column;
use super::fields;
use super::guard::{boxed, given, given_slice, given_text, guard, output, read_sized, release};
use super::status::flatbatch_error;
use super::text::{answer, flatbatch_text};
use crate::source::Selection;
use crate::types::{Result, json};
use crate::{Columns, Dataset};

/// Records to load. It never changes. Loaders and selections of it keep what they need, so it may
/// be released before them.
pub struct flatbatch_dataset(pub(super) Dataset);

/// The body of a function that makes a dataset.
///
/// # Safety
/// The header's rules hold for both pointers.
pub(super) unsafe fn make(
    dataset: *mut *mut flatbatch_dataset,
    error: *mut *mut flatbatch_error,
    open: impl FnOnce() -> Result<Dataset>,
) -> i32 {
    // SAFETY: the caller's promise.
    unsafe {
        guard(error, || {
            let dataset = output(dataset, ptr::null_mut(), "dataset")?;
            *dataset = boxed(flatbatch_dataset(open()?));
            Ok(())
        })
    }
}

/// Opens what the `source` of a spec describes, such as `{"path": "imagenet/train"}`. The first
/// opening may take long, since it builds the dataset's index.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_dataset_open(
    source: *const c_char,
    dataset: *mut *mut flatbatch_dataset,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe {
        make(dataset, error, || {
            Dataset::from_json(&json::parse("source", given_text(source, "source")?)?)
        })
    }
}

/// Makes a dataset with a field for each of `count` columns, whose contiguous buffers are copied.
/// Buffers that disagree with their layout or with each other are `FLATBATCH_ERROR_SPEC`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_dataset_from_columns(
    columns: *const *const flatbatch_column,
    count: usize,
    dataset: *mut *mut flatbatch_dataset,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe {
        make(dataset, error, || {
            let mut columns = given_slice(columns, count, "columns")?.iter();
            let add = |all, &one| fields::add(all, &read_sized(one, "column")?);
            Dataset::from_columns(columns.try_fold(Columns::new(), add)?)
        })
    }
}

/// Makes a dataset of the records at `count` places of `from`, in that order. A place past the
/// last record is `FLATBATCH_ERROR_SPEC`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_dataset_select(
    from: *const flatbatch_dataset,
    places: *const u64,
    count: usize,
    dataset: *mut *mut flatbatch_dataset,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe {
        make(dataset, error, || {
            let places = Arc::new(given_slice(places, count, "places")?.to_vec());
            given(from, "from")?.0.narrowed(Selection::Listed(places))
        })
    }
}

/// Makes a dataset of every `step`th record of `from`, from `start` up to but not including
/// `stop`. `step` may be negative.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_dataset_select_range(
    from: *const flatbatch_dataset,
    start: i64,
    stop: i64,
    step: i64,
    dataset: *mut *mut flatbatch_dataset,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe {
        make(dataset, error, || {
            given(from, "from")?.0.narrowed(Selection::stepped(start, stop, step)?)
        })
    }
}

/// Gives an object with `records`, `fields` (each name's type, in words), `classes` and `warnings`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_dataset_describe(
    dataset: *const flatbatch_dataset,
    json: *mut *mut flatbatch_text,
    error: *mut *mut flatbatch_error,
) -> i32 {
    let describe = |flatbatch_dataset(data): &flatbatch_dataset| {
        let fields =
            data.fields().iter().map(|f| (f.name.clone(), json!(f.value_type.to_string())));
        let (fields, classes) = (fields.collect::<serde_json::Map<_, _>>(), data.classes());
        Ok(
            json!({"records": data.len(), "fields": fields, "classes": classes, "warnings": data.warnings()}),
        )
    };
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe { answer((dataset, "dataset"), json, error, describe) }
}

/// Gives the `source` of a spec that opens this dataset again, or `null` if it is in memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_dataset_source(
    dataset: *const flatbatch_dataset,
    json: *mut *mut flatbatch_text,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe { answer((dataset, "dataset"), json, error, |data| Ok(data.0.to_json().into())) }
}

/// Frees a dataset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_dataset_release(dataset: *mut flatbatch_dataset) {
    // SAFETY: the caller gives up null or a live dataset.
    unsafe { release(dataset) }
}
