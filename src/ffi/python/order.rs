//! Orders as only Python has them: torch's samplers, keys in NumPy arrays, and lengths on demand.

use std::ffi::{c_char, c_int};
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use serde_json::json;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::calls::CallsHandle;
use crate::ffi::c::dataset::{flatbatch_dataset, return_dataset};
use crate::ffi::c::loader::{describe, flatbatch_loader, flatbatch_loader_options, new_loader};
use crate::ffi::c::status::{flatbatch_error, guard, return_value};
use crate::ffi::c::text::{flatbatch_text, return_json};
use crate::ffi::dlpack::DLTensor;
use crate::ffi::pointers::arg;
use crate::plan::{BatcherKind, SamplerKind, Spec};
use crate::source::SourceHooks;
use crate::sys::MappedFile;
use crate::types::{Array, DType, Error, Result, ValueType};
use crate::{Batcher, Dataset, Field, Sampler, Scratch, Source, Value};

/// Each record in its stored order, even those of a mix.
const STORED: u32 = 1;
/// Each epoch's indices, or its batches, will be listed.
const LISTED_INDICES: u32 = 2;
const LISTED_BATCHES: u32 = 4;

/// As `flatbatch_loader_new_with`. `order` has some of the flags above, and `calls` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_loader_new(
    spec: *const c_char,
    options: *const flatbatch_loader_options,
    order: u32,
    calls: Option<&CallsHandle>,
    loader: Option<&mut MaybeUninit<*mut flatbatch_loader>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    let adjust = |spec: &mut Spec| {
        spec.interpreter = calls.map(|calls| Arc::clone(&calls.0) as _);
        for (flag, kind) in [(STORED, SamplerKind::Stored), (LISTED_INDICES, SamplerKind::Listed)] {
            if order & flag != 0 {
                spec.sampler = Some(Sampler(kind));
            }
        }
        if order & LISTED_BATCHES != 0 {
            spec.batcher = Some(Batcher(BatcherKind::Listed));
        }
    };
    // SAFETY: the caller follows the header's rules for pointers.
    guard(error, || unsafe { new_loader(spec, options, loader, adjust) })
}

/// As `flatbatch_loader_describe`, but without counting the steps, which a batcher makes slow.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_describe(
    loader: Option<&flatbatch_loader>,
    json: Option<&mut MaybeUninit<*mut flatbatch_text>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_json((loader, "loader"), json, error, |handle| Ok(describe(&handle.loader, None)))
}

/// Gives the `epoch` and the `offset` at which the next pass begins, and the latest batch's `own_rows`.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_position(
    loader: Option<&flatbatch_loader>,
    json: Option<&mut MaybeUninit<*mut flatbatch_text>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_json((loader, "loader"), json, error, |flatbatch_loader { loader, .. }| {
        let next = loader.next_pass()?;
        Ok(json!({"epoch": next.epoch, "offset": next.offset, "own_rows": loader.own_rows()?}))
    })
}

/// Gives the number of batches in all of `epoch`.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_steps(
    loader: Option<&flatbatch_loader>,
    epoch: u64,
    steps: Option<&mut MaybeUninit<u64>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_value((steps, "steps"), error, || Ok(arg(loader, "loader")?.loader.steps_in(epoch)))
}

/// Gives an epoch its order, from open files of `u64` that are not written to again. `ends` is -1
/// unless batches are listed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_list_epoch(
    loader: Option<&flatbatch_loader>,
    epoch: u64,
    indices: c_int,
    ends: c_int,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    let mapped = |descriptor| {
        // SAFETY: the caller keeps the file open during the call.
        let file =
            unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().map(File::from);
        file.and_then(|file| MappedFile::new(&file))
            .map_err(|why| Error::io("cannot map the epoch's order", &why))
    };
    guard(error, || {
        let ends = (ends >= 0).then(|| mapped(ends)).transpose()?;
        arg(loader, "loader")?.loader.list_epoch(epoch, mapped(indices)?, ends)
    })
}

/// A number for each record, which stays in its array.
struct Borrowed {
    dtype: DType,
    bytes: &'static [u8],
}

impl Source for Borrowed {
    fn records(&self) -> u64 {
        (self.bytes.len() / self.dtype.size()) as u64
    }

    fn fields(&self) -> Vec<Field> {
        vec![Field::new("value", ValueType::scalar(self.dtype))]
    }

    fn read<'a>(&'a self, record: u64, _: usize, _: &'a Scratch) -> Result<Value<'a>> {
        let size = self.dtype.size();
        Ok(Array::from_bytes(self.dtype, &[], &self.bytes[record as usize * size..][..size])?
            .into())
    }

    fn fingerprint(&self) -> u64 {
        xxh3_64_with_seed(self.bytes, self.dtype as u64)
    }
}

impl SourceHooks for Borrowed {
    fn field_stamp(&self, _: usize) -> Option<u64> {
        Some(0)
    }
}

/// Makes a dataset whose field `value` has each element of an aligned array. It is for a key, which
/// a loader reads only while it is being made: the array must outlive the dataset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_borrow(
    array: &DLTensor,
    dataset: Option<&mut MaybeUninit<*mut flatbatch_dataset>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_dataset(dataset, error, || {
        let mut extents = Vec::new();
        // SAFETY: the caller passes a valid tensor, and keeps its memory for as long as the dataset.
        let (dtype, bytes) = unsafe {
            let array = array.to_array(&mut extents, "array")?;
            (array.dtype(), &*std::ptr::from_ref(array.bytes()))
        };
        Dataset::with_hooks(Borrowed { dtype, bytes })
    })
}
