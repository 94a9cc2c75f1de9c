//! One sample's numbers.

use std::ops::Range;

use super::{DType, Element, Error, ErrorKind, Result};
use crate::sys::Scratch;

/// Borrowed numbers in row-major order. A single number has an empty shape.
#[derive(Clone, Copy, Debug)]
pub struct Array<'a> {
    dtype: DType,
    shape: &'a [usize],
    bytes: &'a [u8],
}

impl<'a> Array<'a> {
    /// The most axes that an array in a file may have.
    pub(crate) const MAX_AXES: usize = 32;

    /// Views `values` as an array of that shape.
    ///
    /// ```
    /// let array = flatbatch::Array::new(&[2, 2], &[1i32, 2, 3, 4])?;
    /// assert_eq!(array.values::<i32>()?[3], 4);
    /// # Ok::<(), flatbatch::Error>(())
    /// ```
    #[inline]
    pub fn new<T: Element>(shape: &'a [usize], values: &'a [T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(values))
    }

    /// Views one number as an array.
    #[inline]
    pub fn scalar<T: Element>(value: &'a T) -> Self {
        Self { dtype: T::DTYPE, shape: &[], bytes: bytemuck::bytes_of(value) }
    }

    #[inline]
    pub(crate) fn from_bytes(dtype: DType, shape: &'a [usize], bytes: &'a [u8]) -> Result<Self> {
        if Self::bytes_for(dtype, shape) != Some(bytes.len()) {
            let count = bytes.len() / dtype.size();
            let cause = format!("{count} values do not make an array of shape {shape:?}");
            return Err(Error::new(ErrorKind::Bug, cause));
        }
        Ok(Self { dtype, shape, bytes })
    }

    /// Views little-endian `bytes` from a file. They are copied if they are not aligned, or are
    /// booleans other than 0 and 1.
    pub(crate) fn from_stored(
        dtype: DType,
        shape: &'a [usize],
        bytes: &'a [u8],
        scratch: &'a Scratch,
    ) -> Result<Self> {
        let stored = Self::from_bytes(dtype, shape, bytes)?;
        if dtype == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
            return Self { dtype: DType::U8, ..stored }.cast(dtype, scratch);
        }
        if bytes.as_ptr().addr().is_multiple_of(dtype.size()) {
            return Ok(stored);
        }
        let copy = Self::room(dtype, shape, scratch)?;
        copy.copy_from_slice(bytes);
        Ok(Self { bytes: copy, ..stored })
    }

    /// Aligned zeros, as many bytes as such an array has.
    pub(crate) fn room(
        dtype: DType,
        shape: &[usize],
        scratch: &'a Scratch,
    ) -> Result<&'a mut [u8]> {
        let size = Self::bytes_for(dtype, shape).unwrap_or(usize::MAX);
        Ok(&mut bytemuck::cast_slice_mut(scratch.zeroed::<u64>(size.div_ceil(8))?)[..size])
    }

    /// Whether strides can be worked out for `shape`, even where an extent of 0 leaves it empty.
    pub(crate) fn is_countable(shape: &[usize]) -> bool {
        let times = |size: i64, &extent: &usize| size.checked_mul(extent.max(1).try_into().ok()?);
        shape.iter().try_fold(8, times).is_some()
    }

    /// The size of such an array, unless it overflows.
    #[inline]
    pub(crate) fn bytes_for(dtype: DType, shape: &[usize]) -> Option<usize> {
        shape.iter().try_fold(dtype.size(), |bytes, &extent| bytes.checked_mul(extent))
    }

    /// A range of its first axis, without a copy.
    pub(crate) fn rows(self, range: Range<usize>, scratch: &'a Scratch) -> Result<Self> {
        let Some(&rows) = self.shape.first().filter(|&&rows| range.end <= rows) else {
            let cause = format!("its shape is {:?}, so it has no rows {range:?}", self.shape);
            return Err(Error::data(cause));
        };
        let (shape, size) = (scratch.copy(self.shape)?, self.bytes.len() / rows.max(1));
        shape[0] = range.len();
        Ok(Self { shape, bytes: &self.bytes[range.start * size..range.end * size], ..self })
    }

    /// This array, if it has the dtype and the axes that its field took from the first record.
    pub(crate) fn like_the_first(self, dtype: DType, axes: usize) -> Result<Self> {
        if (self.dtype, self.shape.len()) == (dtype, axes) {
            return Ok(self);
        }
        let (own, shape) = (self.dtype, self.shape);
        Err(Error::data(format!(
            "its array is {own}{shape:?}, but the first record's is {dtype} with {axes} axes"
        ))
        .remedy("Save all of a field's arrays with one dtype and one number of axes."))
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &'a [usize] {
        self.shape
    }

    /// The elements, if they are of type `T`.
    pub fn values<T: Element>(&self) -> Result<&'a [T]> {
        if self.dtype != T::DTYPE {
            let cause = format!("an array of {} was read as {}", self.dtype, T::DTYPE);
            return Err(Error::new(ErrorKind::Bug, cause));
        }
        if self.bytes.is_empty() {
            return Ok(&[]);
        }
        bytemuck::checked::try_cast_slice(self.bytes)
            .map_err(|why| Error::data(format!("the array is not valid {}: {why}", self.dtype)))
    }

    pub(crate) fn bytes(&self) -> &'a [u8] {
        self.bytes
    }
}
