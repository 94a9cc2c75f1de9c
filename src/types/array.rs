//! One sample's numbers.

use super::{DType, Element, Error, ErrorKind, Result};

/// Borrowed numbers in row-major order. A single number has an empty shape.
#[derive(Clone, Copy, Debug)]
pub struct Array<'a> {
    dtype: DType,
    shape: &'a [usize],
    bytes: &'a [u8],
}

impl<'a> Array<'a> {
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

    /// The size of such an array, unless it overflows.
    #[inline]
    pub(crate) fn bytes_for(dtype: DType, shape: &[usize]) -> Option<usize> {
        shape.iter().try_fold(dtype.size(), |bytes, &extent| bytes.checked_mul(extent))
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
