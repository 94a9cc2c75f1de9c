//! The encodings of MDS columns.

use serde::{Deserialize, Serialize};

use crate::Value;
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, Result, ValueType};

/// What a column's bytes are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Encoding {
    Bytes,
    Text,
    /// Numbers of one shape, or one number.
    Fixed(DType, Vec<usize>),
    /// An array, preceded by its shape, and by its dtype too if the column names none.
    Shaped(Option<DType>),
    /// Files, preceded by this many bytes of padding, their count and their sizes.
    List(usize),
}

/// The dtype, and the number of axes, of a column's first array.
pub(super) type ArrayType = (DType, usize);

impl Encoding {
    pub fn named(name: &str) -> Self {
        let dtype = DType::named;
        let parts: Vec<_> = name.split(':').collect();
        let known = match parts[..] {
            ["bytes" | "jpeg" | "png" | "pil" | "pkl"] | ["jpeg", _] => Some(Self::Bytes),
            ["str" | "json" | "str_int" | "str_float" | "str_decimal"] => Some(Self::Text),
            ["int"] => Some(Self::Fixed(DType::I64, Vec::new())),
            ["jpeg_array" | "jpegarray"] => Some(Self::List(0)),
            ["list[pil]" | "list[jpeg]" | "list[png]"] => Some(Self::List(4)),
            ["ndarray"] => Some(Self::Shaped(None)),
            ["ndarray", elements] => dtype(elements).map(|dtype| Self::Shaped(Some(dtype))),
            ["ndarray", elements, shape] => {
                let shape = shape.split(',').map(|extent| extent.trim().parse().ok());
                let shape: Option<Vec<_>> = shape.collect();
                let shape = shape.filter(|shape| shape.len() <= Array::MAX_AXES);
                dtype(elements).zip(shape).map(|(dtype, shape)| Self::Fixed(dtype, shape))
            }
            [number] => dtype(number).map(|dtype| Self::Fixed(dtype, Vec::new())),
            _ => None,
        };
        // A column that nobody asks for should not keep the others from being read.
        known.unwrap_or(Self::Bytes)
    }

    pub fn value_type(&self, array_type: Option<ArrayType>) -> ValueType {
        match (self, array_type) {
            (Self::Bytes | Self::List(_), _) | (Self::Shaped(_), None) => ValueType::Bytes,
            (Self::Text, _) => ValueType::Text,
            (Self::Fixed(dtype, shape), _) => ValueType::array(*dtype, shape),
            (Self::Shaped(_), Some((dtype, axes))) => ValueType::ragged(dtype, axes),
        }
    }

    pub fn decode<'a>(
        &'a self,
        bytes: &'a [u8],
        array_type: Option<ArrayType>,
        scratch: &'a Scratch,
    ) -> Result<Value<'a>> {
        Ok(match (self, array_type) {
            (Self::Bytes | Self::List(_), _) | (Self::Shaped(_), None) => Value::Bytes(bytes),
            (Self::Text, _) => Value::text(bytes)?,
            (Self::Fixed(dtype, shape), _) => array(*dtype, shape, bytes, scratch)?.into(),
            (Self::Shaped(named), Some((dtype, axes))) => {
                shaped(*named, bytes, scratch)?.like_the_first(dtype, axes)?.into()
            }
        })
    }
}

fn array<'a>(
    dtype: DType,
    shape: &'a [usize],
    bytes: &'a [u8],
    scratch: &'a Scratch,
) -> Result<Array<'a>> {
    if Array::bytes_for(dtype, shape) != Some(bytes.len()) || !Array::is_countable(shape) {
        return Err(Error::data(format!("{} bytes are not {dtype}{shape:?}", bytes.len())));
    }
    Array::from_stored(dtype, shape, bytes, scratch)
}

pub(super) fn shaped<'a>(
    named: Option<DType>,
    bytes: &'a [u8],
    scratch: &'a Scratch,
) -> Result<Array<'a>> {
    use DType::{F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    let damaged = || Error::data("its array has a damaged head");
    let (dtype, rest) = match (named, bytes) {
        (Some(dtype), _) => (dtype, bytes),
        (None, [code, rest @ ..]) => {
            let codes = [8, 9, 16, 17, 18, 32, 33, 34, 64, 65, 66];
            let dtypes = [U8, I8, U16, I16, F16, U32, I32, F32, U64, I64, F64];
            (dtypes[codes.iter().position(|known| known == code).ok_or_else(damaged)?], rest)
        }
        (None, []) => return Err(damaged()),
    };
    let (&head, rest) = rest.split_first().ok_or_else(damaged)?;
    let (axes, width) = (usize::from(head >> 2), 1 << (head & 3));
    let parts = rest.split_at_checked(axes * width).filter(|_| axes <= Array::MAX_AXES);
    let (extents, values) = parts.ok_or_else(damaged)?;
    let shape = scratch.zeroed::<usize>(axes)?;
    for (extent, stored) in shape.iter_mut().zip(extents.chunks(width)) {
        *extent = stored.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
    }
    array(dtype, shape, values, scratch)
}

/// The files of a list whose count lies after `skipped` bytes.
pub(super) fn items(bytes: &[u8], skipped: usize) -> Result<impl ExactSizeIterator<Item = &[u8]>> {
    let damaged = || Error::data("its list is damaged");
    let (count, rest) =
        bytes.get(skipped..).and_then(<[u8]>::split_first_chunk).ok_or_else(damaged)?;
    let (sizes, mut files) =
        rest.split_at_checked(4 * u32::from_le_bytes(*count) as usize).ok_or_else(damaged)?;
    let sizes = sizes.as_chunks().0.iter().map(|&size| u32::from_le_bytes(size) as usize);
    if sizes.clone().sum::<usize>() != files.len() {
        return Err(damaged());
    }
    Ok(sizes.map(move |size| files.split_off(..size).expect("the sizes add up")))
}
