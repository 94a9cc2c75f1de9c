//! Text that the library hands to its caller.

use std::ffi::{CString, c_char};
use std::ptr;

use super::guard::{boxed, c_string, given, guard, output, release};
use super::status::flatbatch_error;
use crate::types::Result;

/// A string that the caller owns. It is always JSON.
pub struct flatbatch_text(CString);

/// The body of a function that tells something of `handle` in JSON.
///
/// # Safety
/// The header's rules hold for the three pointers.
pub(super) unsafe fn answer<T>(
    (handle, name): (*const T, &str),
    json: *mut *mut flatbatch_text,
    error: *mut *mut flatbatch_error,
    tell: impl FnOnce(&T) -> Result<serde_json::Value>,
) -> i32 {
    // SAFETY: the caller's promise.
    unsafe {
        guard(error, || {
            let json = output(json, ptr::null_mut(), "json")?;
            *json = boxed(flatbatch_text(c_string(tell(given(handle, name)?)?.to_string())));
            Ok(())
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
    // SAFETY: the caller gives up null or a live text.
    unsafe { release(text) }
}
