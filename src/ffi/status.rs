//! Statuses, and the error object.

use std::ffi::{CString, c_char};

use super::guard::{c_string, release};
use crate::{Error, ErrorKind};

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

pub(super) fn status_of(error: &Error) -> i32 {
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
    pub(super) whole: Error,
}

impl From<&Error> for flatbatch_error {
    fn from(error: &Error) -> Self {
        Self { message: c_string(error.to_string()), whole: error.clone() }
    }
}

/// The place, the cause and the remedy, in UTF-8. It is valid until the error is released.
/// A null error gives a fixed message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_error_message(error: *const flatbatch_error) -> *const c_char {
    // SAFETY: the caller passes null or a live error.
    unsafe { error.as_ref() }.map_or(c"the error is null", |error| &error.message).as_ptr()
}

/// Frees an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_error_release(error: *mut flatbatch_error) {
    // SAFETY: the caller gives up null or a live error.
    unsafe { release(error) }
}
