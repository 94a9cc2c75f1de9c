//! Text that the library hands to its caller.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::ptr;

use super::status::{flatbatch_error, return_value};
use crate::ffi::pointers::{arg, c_string, into_handle, release};
use crate::types::Result;

/// A string that the caller owns. It is always JSON.
pub struct flatbatch_text(CString);

/// The body of a C function that describes `handle` in JSON.
pub(in crate::ffi) fn return_json<T>(
    (handle, name): (Option<&T>, &str),
    json: Option<&mut MaybeUninit<*mut flatbatch_text>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
    describe: impl FnOnce(&T) -> Result<serde_json::Value>,
) -> i32 {
    return_value((json, "json"), error, || {
        let text = describe(arg(handle, name)?)?.to_string();
        Ok(into_handle(flatbatch_text(c_string(text))))
    })
}

/// The characters, in UTF-8 and ending in a NUL. They are valid until the text is released.
/// A null text gives null.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_text_data(text: Option<&flatbatch_text>) -> *const c_char {
    text.map_or(ptr::null(), |text| text.0.as_ptr())
}

/// Frees a text.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_text_release(text: Option<Box<flatbatch_text>>) {
    release(text)
}
