//! Datasets.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Arc;

use serde_json::json;

use super::batch::flatbatch_column;
use super::fields;
use super::sized::read_sized;
use super::status::{flatbatch_error, return_value};
use super::text::{flatbatch_text, return_json};
use crate::ffi::pointers::{arg, into_handle, release, slice_arg, text_arg};
use crate::source::Selection;
use crate::types::{Result, json};
use crate::{Columns, Dataset, Field};

/// Records to load. It never changes. Loaders and selections of it keep what they need, so it may
/// be released before them.
pub struct flatbatch_dataset(pub(in crate::ffi) Dataset);

/// The body of a C function that returns a new dataset.
pub(in crate::ffi) fn return_dataset(
    dataset: Option<&mut MaybeUninit<*mut flatbatch_dataset>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
    open: impl FnOnce() -> Result<Dataset>,
) -> i32 {
    let make = || Ok(into_handle(flatbatch_dataset(open()?)));
    return_value((dataset, "dataset"), error, make)
}

/// Opens what the `source` of a spec describes, such as `{"path": "imagenet/train"}`. The first
/// opening may take long, since it builds the dataset's index.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_dataset_open(
    source: *const c_char,
    dataset: Option<&mut MaybeUninit<*mut flatbatch_dataset>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    // SAFETY: the caller follows the header's rules for pointers.
    unsafe {
        return_dataset(dataset, error, || {
            Dataset::from_json(&json::parse("source", text_arg(source, "source")?)?)
        })
    }
}

/// Makes a dataset with a field for each of `count` columns, whose contiguous buffers are copied.
/// Buffers that disagree with their layout or with each other are `FLATBATCH_ERROR_SPEC`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_dataset_from_columns(
    columns: *const *const flatbatch_column,
    count: usize,
    dataset: Option<&mut MaybeUninit<*mut flatbatch_dataset>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    // SAFETY: the caller follows the header's rules for pointers.
    unsafe {
        return_dataset(dataset, error, || {
            let mut columns = slice_arg(columns, count, "columns")?.iter();
            let add = |fields, &column| fields::add(fields, &read_sized(column, "column")?);
            Dataset::from_columns(columns.try_fold(Columns::new(), add)?)
        })
    }
}

/// Makes a dataset of the records of `from` at the `count` indices in `places`, in that order. An
/// index past the last record is `FLATBATCH_ERROR_SPEC`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_dataset_select(
    from: Option<&flatbatch_dataset>,
    places: *const u64,
    count: usize,
    dataset: Option<&mut MaybeUninit<*mut flatbatch_dataset>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    // SAFETY: the caller follows the header's rules for pointers.
    unsafe {
        return_dataset(dataset, error, || {
            let indices = Arc::new(slice_arg(places, count, "places")?.to_vec());
            arg(from, "from")?.0.narrowed(Selection::Listed(indices))
        })
    }
}

/// Makes a dataset of every `step`th record of `from`, from `start` up to but not including
/// `stop`. `step` may be negative.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_dataset_select_range(
    from: Option<&flatbatch_dataset>,
    start: i64,
    stop: i64,
    step: i64,
    dataset: Option<&mut MaybeUninit<*mut flatbatch_dataset>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_dataset(dataset, error, || {
        arg(from, "from")?.0.narrowed(Selection::stepped(start, stop, step)?)
    })
}

/// Gives an object with `records`, `fields` (a type for each name), `classes` and `warnings`.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_dataset_describe(
    dataset: Option<&flatbatch_dataset>,
    json: Option<&mut MaybeUninit<*mut flatbatch_text>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    let describe = |flatbatch_dataset(data): &flatbatch_dataset| {
        let field = |field: &Field| (field.name.clone(), json!(field.value_type.to_string()));
        Ok(json!({
            "records": data.len(),
            "fields": data.fields().iter().map(field).collect::<serde_json::Map<_, _>>(),
            "classes": data.classes(),
            "warnings": data.warnings(),
        }))
    };
    return_json((dataset, "dataset"), json, error, describe)
}

/// Gives the `source` of a spec that opens this dataset again, or `null` if it is in memory.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_dataset_source(
    dataset: Option<&flatbatch_dataset>,
    json: Option<&mut MaybeUninit<*mut flatbatch_text>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_json((dataset, "dataset"), json, error, |data| Ok(data.0.to_json().into()))
}

/// Frees a dataset.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_dataset_release(dataset: Option<Box<flatbatch_dataset>>) {
    release(dataset)
}
