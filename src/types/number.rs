//! One number of any dtype, as text and arguments give it.

use std::fmt;

use super::convert::narrow;
use super::{Array, DType, Result};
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

    /// Writes it as [`Array::cast`] would, into aligned room for one `dtype`.
    pub fn write(self, dtype: DType, to: &mut [u8]) -> Result<()> {
        match self {
            Self::Bool(truth) => narrow(&[i32::from(truth)], dtype, to),
            Self::Whole(whole) => narrow(&[whole], dtype, to),
            Self::Float(float) => narrow(&[float], dtype, to),
        }
    }

    /// It as an array without axes.
    pub fn to_array(self, dtype: DType, scratch: &Scratch) -> Result<Array<'_>> {
        let room = Array::room(dtype, &[], scratch)?;
        self.write(dtype, room)?;
        Array::from_bytes(dtype, &[], room)
    }

    /// Whether `dtype` would drop a fraction of it, or make it a mere truth.
    pub fn is_cut_by(self, dtype: DType) -> bool {
        let number = match self {
            Self::Bool(_) => return false,
            Self::Whole(whole) => whole as f64,
            Self::Float(float) => float,
        };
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
