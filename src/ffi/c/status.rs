//! Status codes, the error object, and the guard that turns errors and panics into them.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::ptr;

use crate::ffi::pointers::{c_string, into_handle, out_arg, release};
use crate::types::{Error, ErrorKind, Result, catch_panic};

/// The call succeeded.
pub const FLATBATCH_OK: i32 = 0;
/// The epoch has no more batches.
pub const FLATBATCH_END_OF_EPOCH: i32 = 1;
/// No batch was ready in time. Nothing is lost: call again.
pub const FLATBATCH_TIMEOUT: i32 = 2;
/// The spec or an argument's value is wrong.
pub const FLATBATCH_ERROR_SPEC: i32 = -1;
/// A record or a dataset is bad.
pub const FLATBATCH_ERROR_DATA: i32 = -2;
/// Storage failed, even after retries.
pub const FLATBATCH_ERROR_IO: i32 = -3;
/// The work does not fit in `memory_limit`.
pub const FLATBATCH_ERROR_MEMORY_LIMIT: i32 = -4;
/// A pointer is null, a struct is too short, or the call came at the wrong time.
pub const FLATBATCH_ERROR_USAGE: i32 = -5;
/// Something panicked, or a source or an op broke its own declaration.
pub const FLATBATCH_ERROR_BUG: i32 = -6;

fn status_of(error: &Error) -> i32 {
    match error.kind() {
        ErrorKind::Spec => FLATBATCH_ERROR_SPEC,
        ErrorKind::Data => FLATBATCH_ERROR_DATA,
        ErrorKind::Io => FLATBATCH_ERROR_IO,
        ErrorKind::MemoryLimit => FLATBATCH_ERROR_MEMORY_LIMIT,
        ErrorKind::Usage => FLATBATCH_ERROR_USAGE,
        ErrorKind::Bug => FLATBATCH_ERROR_BUG,
    }
}

/// The kind of error that a callback's status stands for.
pub(super) fn kind_of(status: i32) -> ErrorKind {
    match status {
        FLATBATCH_ERROR_SPEC => ErrorKind::Spec,
        FLATBATCH_ERROR_DATA => ErrorKind::Data,
        FLATBATCH_ERROR_IO => ErrorKind::Io,
        FLATBATCH_ERROR_MEMORY_LIMIT => ErrorKind::MemoryLimit,
        FLATBATCH_ERROR_USAGE => ErrorKind::Usage,
        _ => ErrorKind::Bug,
    }
}

/// Why a call failed.
pub struct flatbatch_error {
    message: CString,
    pub(in crate::ffi) source: Error,
}

/// Runs the body of a C function, and turns its failure or its panic into a status.
pub(super) fn guard_status(
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
    body: impl FnOnce() -> Result<i32>,
) -> i32 {
    let outcome = catch_panic(body);
    if let Some(error) = error {
        error.write(outcome.as_ref().err().map_or(ptr::null_mut(), |source| {
            let (message, source) = (c_string(source.to_string()), source.clone());
            into_handle(flatbatch_error { message, source })
        }));
    }
    outcome.unwrap_or_else(|failure| status_of(&failure))
}

/// As [`guard_status`], for a body whose only status of success is `FLATBATCH_OK`.
pub(in crate::ffi) fn guard(
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
    body: impl FnOnce() -> Result<()>,
) -> i32 {
    guard_status(error, || body().map(|()| FLATBATCH_OK))
}

/// The body of a C function with one output, which is null or zero unless `make` succeeds.
pub(in crate::ffi) fn return_value<T: Default>(
    (out, name): (Option<&mut MaybeUninit<T>>, &str),
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
    make: impl FnOnce() -> Result<T>,
) -> i32 {
    guard(error, || {
        let out = out_arg(out, name)?;
        *out = make()?;
        Ok(())
    })
}

/// The location, the cause and the remedy, in UTF-8. It is valid until the error is released.
/// A null error gives a fixed message.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_error_message(error: Option<&flatbatch_error>) -> *const c_char {
    error.map_or(c"the error is null", |error| &error.message).as_ptr()
}

/// Frees an error.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_error_release(error: Option<Box<flatbatch_error>>) {
    release(error)
}
