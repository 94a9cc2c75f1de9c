//! What a callback is given: a buffer for its result, random draws, and a way to say why it failed.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::slice;

use super::status::{
    FLATBATCH_ERROR_BUG, FLATBATCH_ERROR_USAGE, FLATBATCH_OK, flatbatch_error, kind_of,
    return_value,
};
use crate::Value;
use crate::ffi::dlpack::DLDataType;
use crate::ffi::pointers::{arg, slice_arg, usage_error};
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, ErrorKind, Result, Rng, ValueType};

/// The value that a callback is making. It is valid during that call, on that thread alone.
pub struct flatbatch_sample<'a> {
    scratch: &'a Scratch,
    declared: &'a ValueType,
    rng: Option<Rng>,
    /// The result's shape, and the start and the length of its bytes.
    result: Option<(&'a [usize], *mut u8, usize)>,
    /// Why `allocate` failed.
    alloc_error: Option<Error>,
    cause: Option<String>,
}

impl<'a> flatbatch_sample<'a> {
    /// Runs `callback`, and gives the value of the `declared` type that it made.
    pub(super) fn fill(
        scratch: &'a Scratch,
        declared: &'a ValueType,
        rng: Option<Rng>,
        callback: impl FnOnce(&mut Self) -> i32,
    ) -> Result<Value<'a>> {
        let mut sample =
            Self { scratch, declared, rng, result: None, alloc_error: None, cause: None };
        let status = callback(&mut sample);
        // This overrides the callback's status: running out of memory is never a bad record.
        if let Some(alloc_error) = sample.alloc_error {
            return Err(alloc_error);
        }
        if status != FLATBATCH_OK {
            let cause = sample.cause.unwrap_or_else(|| format!("the callback returned {status}"));
            return Err(Error::new(kind_of(status), cause));
        }
        let (shape, start, len) = sample.result.ok_or_else(|| {
            Error::new(ErrorKind::Bug, "the callback returned FLATBATCH_OK without a result")
                .remedy("Have it call flatbatch_sample_allocate.")
        })?;
        // SAFETY: `allocate` took these bytes from `scratch`, and the callback is done with them.
        let bytes = unsafe { slice::from_raw_parts(start, len) };
        match declared {
            ValueType::Array { dtype, .. } => Ok(Array::from_bytes(*dtype, shape, bytes)?.into()),
            ValueType::Text => str::from_utf8(bytes)
                .map(Value::Text)
                .map_err(|why| Error::data(format!("the text is not UTF-8: {why}"))),
            _ => Ok(Value::Bytes(bytes)),
        }
    }

    fn allocate(&mut self, elements: DLDataType, given: &[i64]) -> Result<*mut c_void> {
        let (dtype, extents) = match self.declared {
            ValueType::Array { dtype, shape } => (*dtype, &shape[..]),
            _ => (DType::U8, &[None][..]),
        };
        if elements != dtype.into() {
            let cause = format!("the callback asked for another dtype than {dtype}, as declared");
            return Err(Error::new(ErrorKind::Bug, cause));
        }
        let shape = self.scratch.zeroed::<usize>(given.len())?;
        shape.iter_mut().zip(given).for_each(|(extent, &given)| *extent = given as usize);
        let fits = given.iter().all(|&n| n >= 0) && ValueType::shape_fits(extents, shape);
        let len = Array::bytes_for(dtype, shape).filter(|_| fits).ok_or_else(|| {
            let declared = self.declared;
            let cause = format!("the callback asked for shape {given:?}, but declared {declared}");
            Error::new(ErrorKind::Bug, cause)
                .remedy("Declare an extent that varies as \"?\". Text and bytes have one axis.")
        })?;
        let start = self.scratch.zeroed::<u64>(len.div_ceil(8))?.as_mut_ptr();
        self.result = Some((shape, start.cast(), len));
        Ok(start.cast())
    }
}

/// Gives a zeroed buffer for the callback's result, in row-major order and aligned for its dtype.
///
/// `dtype` and `shape` must fit the declared type; text and bytes are uint8 with one axis. The
/// buffer counts against `memory_limit`, and the library frees it. A later call replaces it. If
/// memory runs out or the type does not fit, the sample fails for that reason: return the status.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_sample_allocate(
    sample: Option<&mut flatbatch_sample>,
    dtype: DLDataType,
    shape: *const i64,
    axes: usize,
    data: Option<&mut MaybeUninit<*mut c_void>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    // SAFETY: the caller follows the header's rules for pointers, and for a sample's one thread.
    unsafe {
        return_value((data, "data"), error, || {
            let sample = arg(sample, "sample")?;
            let buffer = sample.allocate(dtype, slice_arg(shape, axes, "shape")?);
            sample.alloc_error = buffer.as_ref().err().cloned();
            buffer
        })
    }
}

/// Gives the next 64 random bits of an op. They depend on the seed, the epoch, the record's index
/// and the column, and on nothing else. In a source, this is `FLATBATCH_ERROR_USAGE`.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_sample_random(
    sample: Option<&mut flatbatch_sample>,
    bits: Option<&mut MaybeUninit<u64>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_value((bits, "bits"), error, || {
        let no_draws = || usage_error("a source has no random draws").remedy("Draw in an op.");
        Ok(arg(sample, "sample")?.rng.as_mut().ok_or_else(no_draws)?.bits())
    })
}

/// Says why a callback fails, and gives `status` back for it to return. `cause` is copied, and the
/// loader adds the column and the record to it.
///
/// `FLATBATCH_ERROR_DATA` marks a bad record, which `"on_error": "skip"` skips. No other status is
/// ever skipped. One that is not an error becomes `FLATBATCH_ERROR_BUG`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_sample_fail(
    sample: *mut flatbatch_sample,
    status: i32,
    cause: *const c_char,
) -> i32 {
    if sample.is_null() || cause.is_null() {
        return FLATBATCH_ERROR_USAGE;
    }
    // SAFETY: neither is null, and the caller follows the header's rules for them.
    unsafe { (*sample).cause = Some(CStr::from_ptr(cause).to_string_lossy().into_owned()) };
    if status < 0 { status } else { FLATBATCH_ERROR_BUG }
}
