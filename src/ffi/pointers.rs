//! Checks of the pointers that a caller passes, and ownership of the handles that it is given.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::slice;

use crate::types::{Error, ErrorKind, Result, catch_panic};

pub(super) fn usage_error(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Usage, cause)
}

/// # Safety
/// `pointer` is null or points to a `T` that lives for `'a`.
pub(super) unsafe fn arg<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: guaranteed by the caller.
    unsafe { pointer.as_ref() }.ok_or_else(|| usage_error(format!("`{name}` is null")))
}

/// # Safety
/// `pointer` is null or points to a `T` that nothing else uses for `'a`.
pub(super) unsafe fn arg_mut<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut T> {
    // SAFETY: guaranteed by the caller.
    unsafe { pointer.as_mut() }.ok_or_else(|| usage_error(format!("`{name}` is null")))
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
    let text = unsafe { arg(text, name).map(|_| CStr::from_ptr(text))? };
    text.to_str().map_err(|_| Error::spec(format!("`{name}` is not UTF-8")))
}

/// An output argument, which is null or zero until the call succeeds.
///
/// # Safety
/// `pointer` is null or can be written for `'a`.
pub(super) unsafe fn out_arg<'a, T: Default>(pointer: *mut T, name: &str) -> Result<&'a mut T> {
    // SAFETY: guaranteed by the caller.
    Ok(unsafe { arg_mut(pointer.cast::<MaybeUninit<T>>(), name) }?.write(T::default()))
}

pub(super) fn into_handle<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

/// # Safety
/// `handle` is null or came from [`into_handle`], and is not used again.
pub(super) unsafe fn release<T>(handle: *mut T) {
    if !handle.is_null() {
        let free = || {
            // SAFETY: guaranteed by the caller.
            drop(unsafe { Box::from_raw(handle) });
            Ok(())
        };
        catch_panic(free).ok();
    }
}

pub(super) fn c_string(text: impl AsRef<str>) -> CString {
    CString::new(text.as_ref().replace('\0', "\\0")).expect("no NUL is left")
}
