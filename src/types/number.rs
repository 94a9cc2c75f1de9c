//! One number of any dtype, as text and arguments give it.

use std::fmt;

use super::convert::narrow;
use super::{Array, DType, Error, Result};
use crate::sys::Scratch;

/// A number that has no dtype yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Bool(bool),
    Whole(i128),
    Float(f64),
}

impl Number {
    /// Reads what Python, NumPy or JSON writes: `7`, `-1.`, `1e-3`, `nan`, `Infinity` or `True`.
    pub fn parse(text: &str) -> Option<Self> {
        let truth = || ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(text));
        let whole = text.parse().map(Self::Whole);
        let number = whole.or_else(|_| text.parse().map(Self::Float));
        number.ok().or_else(|| Some(Self::Bool(truth()? == 1)))
    }

    /// Each element of `array`.
    pub fn all_of(array: Array<'_>) -> impl Iterator<Item = Self> {
        let dtype = array.dtype();
        array.bytes().chunks_exact(dtype.size()).map(move |element| {
            let bits = |wide: DType| {
                let mut bits = 0u64;
                let one = Array::from_bytes(dtype, &[], element);
                one.and_then(|one| one.cast_into(wide, bytemuck::bytes_of_mut(&mut bits)))
                    .expect("the widest dtype of a kind holds all of that kind");
                bits
            };
            match dtype {
                DType::Bool => Self::Bool(element[0] != 0),
                DType::U64 => Self::Whole(bits(DType::U64).into()),
                _ if dtype.is_float() => Self::Float(f64::from_bits(bits(DType::F64))),
                _ => Self::Whole((bits(DType::I64) as i64).into()),
            }
        })
    }

    /// Writes it as [`Array::cast`] would, into aligned room for one `dtype`.
    pub fn write(self, dtype: DType, to: &mut [u8]) -> Result<()> {
        match self {
            Self::Bool(truth) => narrow(&[i32::from(truth)], dtype, to),
            Self::Whole(whole) => narrow(&[whole], dtype, to),
            Self::Float(float) => narrow(&[float], dtype, to),
        }
    }

    /// As [`write`](Self::write), but a fraction that would be dropped is an error.
    pub fn write_whole(self, dtype: DType, to: &mut [u8]) -> Result<()> {
        if self.is_cut_by(dtype) {
            return Err(Error::data(format!("{self} does not fit {dtype}"))
                .remedy("Choose a dtype that holds it, such as \"float32\"."));
        }
        self.write(dtype, to)
    }

    /// It as an array without axes.
    pub fn to_array(self, dtype: DType, scratch: &Scratch) -> Result<Array<'_>> {
        let room = Array::room(dtype, &[], scratch)?;
        self.write(dtype, room)?;
        Array::from_bytes(dtype, &[], room)
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Bool(truth) => f64::from(truth),
            Self::Whole(whole) => whole as f64,
            Self::Float(float) => float,
        }
    }

    /// Whether `dtype` would drop a fraction of it, or reduce it to true or false.
    pub fn is_cut_by(self, dtype: DType) -> bool {
        let number = self.to_f64();
        match dtype {
            DType::Bool => number != 0.0 && number != 1.0,
            _ => !dtype.is_float() && number.fract() != 0.0,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(truth) => truth.fmt(f),
            Self::Whole(whole) => whole.fmt(f),
            Self::Float(float) => write!(f, "{float:?}"),
        }
    }
}
