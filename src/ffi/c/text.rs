//! Text that the library hands to its caller.

use std::ffi::{CString, c_char};
use std::ptr;

use super::status::{flatbatch_error, return_value};
use crate::ffi::pointers::{arg, c_string, into_handle, release};
use crate::types::Result;

/// A string that the caller owns. It is always JSON.
pub struct flatbatch_text(CString);

/// The body of a C function that describes `handle` in JSON.
///
/// # Safety
/// The header's rules hold for the three pointers.
pub(super) unsafe fn return_json<T>(
    (handle, name): (*const T, &str),
    json: *mut *mut flatbatch_text,
    error: *mut *mut flatbatch_error,
    describe: impl FnOnce(&T) -> Result<serde_json::Value>,
) -> i32 {
    // SAFETY: guaranteed by the caller.
    unsafe {
        return_value((json, "json"), error, || {
            let text = describe(arg(handle, name)?)?.to_string();
            Ok(into_handle(flatbatch_text(c_string(text))))
        })
    }
}

/// The characters, in UTF-8 and ending in a NUL. They are valid until the text is released.
/// A null text gives null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_text_data(text: *const flatbatch_text) -> *const c_char {
    // SAFETY: the caller passes null or a live text.
    unsafe { text.as_ref() }.map_or(ptr::null(), |text| text.0.as_ptr())
}

/// Frees a text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_text_release(text: *mut flatbatch_text) {
    // SAFETY: the caller hands over null or a live text.
    unsafe { release(text) }
}
