//! All the handling of nulls, panics and struct sizes that the C functions share.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use super::status::{FLATBATCH_OK, flatbatch_error, status_of};
use crate::types::{Error, ErrorKind, Result, catch_panic};

pub(super) fn misuse(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Usage, cause)
}

/// Runs the body of a C function, and turns its failure or its panic into a status.
///
/// # Safety
/// `error` is null or can be written.
pub(super) unsafe fn guard_status(
    error: *mut *mut flatbatch_error,
    body: impl FnOnce() -> Result<i32>,
) -> i32 {
    let outcome = catch_panic(body);
    if !error.is_null() {
        let failure = outcome.as_ref().err().map(flatbatch_error::from);
        // SAFETY: the caller's promise.
        unsafe { error.write(failure.map_or(ptr::null_mut(), boxed)) };
    }
    outcome.unwrap_or_else(|failure| status_of(&failure))
}

/// # Safety
/// `error` is null or can be written.
pub(super) unsafe fn guard(
    error: *mut *mut flatbatch_error,
    body: impl FnOnce() -> Result<()>,
) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { guard_status(error, || body().map(|()| FLATBATCH_OK)) }
}

/// # Safety
/// `pointer` is null or points to a `T` that lives for `'a`.
pub(super) unsafe fn given<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_ref() }.ok_or_else(|| misuse(format!("`{name}` is null")))
}

/// # Safety
/// `pointer` is null or points to a `T` that nothing else uses for `'a`.
pub(super) unsafe fn given_mut<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_mut() }.ok_or_else(|| misuse(format!("`{name}` is null")))
}

/// # Safety
/// `pointer` is null or points to `len` values that live for `'a`.
pub(super) unsafe fn given_slice<'a, T>(
    pointer: *const T,
    len: usize,
    name: &str,
) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    if pointer.is_null() || !pointer.is_aligned() || len > isize::MAX as usize / size_of::<T>() {
        return Err(misuse(format!("`{name}` is null, misaligned or impossibly long")));
    }
    // SAFETY: the caller's promise, and the checks above.
    Ok(unsafe { slice::from_raw_parts(pointer, len) })
}

/// # Safety
/// `text` is null or ends in a NUL, and lives for `'a`.
pub(super) unsafe fn given_text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise, for a pointer that `given` has found not to be null.
    let text = unsafe { given(text, name).map(|_| CStr::from_ptr(text))? };
    text.to_str().map_err(|_| Error::spec(format!("`{name}` is not UTF-8")))
}

/// The place for a result, which holds `empty` until the call succeeds.
///
/// # Safety
/// `pointer` is null or can be written for `'a`.
pub(super) unsafe fn output<'a, T>(pointer: *mut T, empty: T, name: &str) -> Result<&'a mut T> {
    // SAFETY: the caller's promise.
    let place = unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() };
    Ok(place.ok_or_else(|| misuse(format!("`{name}` is null")))?.write(empty))
}

/// A C struct that begins with its size, so that later versions can add fields.
///
/// # Safety
/// It is `repr(C)`, its first field is a `usize`, and all zeros is a value of it.
pub(super) unsafe trait Extensible: Copy {}

/// The size that a caller's struct says that it has.
///
/// # Safety
/// `pointer` is null or points to at least a `usize`.
unsafe fn stated_size<T: Extensible>(pointer: *const T, name: &str) -> Result<usize> {
    // SAFETY: the caller's promise.
    match *unsafe { given(pointer.cast::<usize>(), name) }? {
        size @ 8..=4096 if size.is_multiple_of(8) => Ok(size),
        size => {
            Err(misuse(format!("`{name}->size` is {size}"))
                .remedy("Set it to the struct's sizeof."))
        }
    }
}

/// Reads a caller's struct. Fields that it is too old to have are zero, and so must be those that
/// this library is too old to know.
///
/// # Safety
/// `pointer` is null or points to as many bytes as it says.
pub(super) unsafe fn read_sized<T: Extensible>(pointer: *const T, name: &str) -> Result<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: the caller's promise; no more is copied than both sides have; zeros are a `T`.
    unsafe {
        let stated = stated_size(pointer, name)?;
        let (size, bytes) = (stated.min(size_of::<T>()), pointer.cast::<u8>());
        if let Some(at) = (size..stated).find(|&at| bytes.add(at).read() != 0) {
            let cause = format!("`{name}` sets a field at byte {at} that this flatbatch lacks");
            return Err(misuse(cause).remedy("Use a newer libflatbatch, or leave the field zero."));
        }
        value.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(bytes, size);
        Ok(value.assume_init())
    }
}

/// Fills as much of a caller's struct as it has, and leaves its size alone.
///
/// # Safety
/// `pointer` is null or points to as many bytes as it says.
pub(super) unsafe fn write_sized<T: Extensible>(
    pointer: *mut T,
    value: &T,
    name: &str,
) -> Result<()> {
    const SKIP: usize = size_of::<usize>();
    // SAFETY: the caller's promise; no more is copied than both sides have.
    unsafe {
        let size = stated_size(pointer, name)?.min(size_of::<T>());
        let from = ptr::from_ref(value).cast::<u8>().add(SKIP);
        pointer.cast::<u8>().add(SKIP).copy_from_nonoverlapping(from, size - SKIP);
    }
    Ok(())
}

pub(super) fn boxed<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

/// # Safety
/// `handle` is null or came from [`boxed`], and is not used again.
pub(super) unsafe fn release<T>(handle: *mut T) {
    if !handle.is_null() {
        let free = || {
            // SAFETY: the caller's promise.
            drop(unsafe { Box::from_raw(handle) });
            Ok(())
        };
        catch_panic(free).ok();
    }
}

pub(super) fn c_string(text: impl AsRef<str>) -> CString {
    CString::new(text.as_ref().replace('\0', "\\0")).expect("no NUL is left")
}
