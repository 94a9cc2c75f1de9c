//! Structs that begin with their size, so that a program and the library may differ in version.

use std::mem::MaybeUninit;
use std::ptr;

use crate::ffi::pointers::{arg, usage_error};
use crate::types::Result;

/// A C struct that begins with its size, so that later versions can add fields.
///
/// # Safety
/// It is `repr(C)`, its first field is a `usize`, and all zeros is a value of it.
pub(super) unsafe trait Extensible: Copy {}

/// The size that a caller's struct states in its first field.
///
/// # Safety
/// `pointer` is null or points to at least a `usize`.
unsafe fn stated_size<T: Extensible>(pointer: *const T, name: &str) -> Result<usize> {
    // SAFETY: guaranteed by the caller.
    match *unsafe { arg(pointer.cast::<usize>().as_ref(), name) }? {
        size @ 8..=4096 if size.is_multiple_of(8) => Ok(size),
        size => Err(usage_error(format!("`{name}->size` is {size}"))
            .remedy("Set it to the struct's sizeof.")),
    }
}

/// Reads a caller's struct. Fields that an older caller lacks read as zero. Fields that a newer
/// caller has, and this library lacks, must be zero.
///
/// # Safety
/// `pointer` is null or points to as many bytes as its `size` states.
pub(super) unsafe fn read_sized<T: Extensible>(pointer: *const T, name: &str) -> Result<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: guaranteed by the caller; no more is copied than both sides have; zeros are a `T`.
    unsafe {
        let stated = stated_size(pointer, name)?;
        let (size, bytes) = (stated.min(size_of::<T>()), pointer.cast::<u8>());
        if let Some(at) = (size..stated).find(|&at| bytes.add(at).read() != 0) {
            let cause = format!("`{name}` sets a field at byte {at} that this flatbatch lacks");
            let remedy = "Use a newer libflatbatch, or leave the field zero.";
            return Err(usage_error(cause).remedy(remedy));
        }
        value.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(bytes, size);
        Ok(value.assume_init())
    }
}

/// Fills as much of a caller's struct as it has, and leaves its size alone.
///
/// # Safety
/// `pointer` is null or points to as many bytes as its `size` states.
pub(super) unsafe fn write_sized<T: Extensible>(
    pointer: *mut T,
    value: &T,
    name: &str,
) -> Result<()> {
    const SKIP: usize = size_of::<usize>();
    // SAFETY: guaranteed by the caller; no more is copied than both sides have.
    unsafe {
        let size = stated_size(pointer, name)?.min(size_of::<T>());
        let from = ptr::from_ref(value).cast::<u8>().add(SKIP);
        pointer.cast::<u8>().add(SKIP).copy_from_nonoverlapping(from, size - SKIP);
    }
    Ok(())
}
