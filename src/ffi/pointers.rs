//! Checks of the pointers that a caller passes, and ownership of the handles that it is given.
//! A pointer to one value arrives as an `Option` of a reference or a box, which has the same ABI.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::slice;

use crate::types::{Error, ErrorKind, Result, catch_panic};

pub(super) fn usage_error(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Usage, cause)
}

/// An argument that must not be null.
pub(super) fn arg<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| usage_error(format!("`{name}` is null")))
}

/// # Safety
/// `pointer` is null or points to `len` values that live for `'a`.
pub(super) unsafe fn slice_arg<'a, T>(
    pointer: *const T,
    len: usize,
    name: &str,
) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    if pointer.is_null() || !pointer.is_aligned() || len > isize::MAX as usize / size_of::<T>() {
        return Err(usage_error(format!("`{name}` is null, misaligned or impossibly long")));
    }
    // SAFETY: guaranteed by the caller and by the checks above.
    Ok(unsafe { slice::from_raw_parts(pointer, len) })
}

/// # Safety
/// `text` is null or ends in a NUL, and lives for `'a`.
pub(super) unsafe fn text_arg<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: guaranteed by the caller, and `arg` has checked for null.
    let text = unsafe { arg(text.as_ref(), name).map(|_| CStr::from_ptr(text))? };
    text.to_str().map_err(|_| Error::spec(format!("`{name}` is not UTF-8")))
}

/// An output argument, which is null or zero until the call succeeds.
pub(super) fn out_arg<'a, T: Default>(
    out: Option<&'a mut MaybeUninit<T>>,
    name: &str,
) -> Result<&'a mut T> {
    Ok(arg(out, name)?.write(T::default()))
}

pub(super) fn into_handle<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

/// Frees a handle from [`into_handle`]. A panic must not cross into the caller.
pub(super) fn release<T>(handle: Option<Box<T>>) {
    catch_panic(|| Ok(handle.map(drop))).ok();
}

pub(super) fn c_string(text: impl AsRef<str>) -> CString {
    CString::new(text.as_ref().replace('\0', "\\0")).expect("no NUL is left")
}
