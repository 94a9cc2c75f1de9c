//! Parsers and checks that many ops' arguments share.

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::types::{DType, Error, Result, ValueType};

/// Reads a number, or a list of them, as a list.
pub(super) fn one_or_more<'de, T: DeserializeOwned, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    match Value::deserialize(deserializer)? {
        list @ Value::Array(_) => serde_json::from_value(list),
        one => serde_json::from_value(one).map(|one| vec![one]),
    }
    .map_err(D::Error::custom)
}

/// A default for `p`.
pub(super) fn always() -> f64 {
    1.0
}

/// Another default for `p`.
pub(super) fn half() -> f64 {
    0.5
}

/// A default for a flag.
pub(super) fn yes() -> bool {
    true
}

/// A default for `dtype`.
pub(super) fn float32() -> DType {
    DType::F32
}

/// Which of `axes` axes an `axis` argument names, if any. A negative one counts from the end.
pub(super) fn axis_among(axis: i32, axes: usize) -> Option<usize> {
    let origin = if axis < 0 { axes } else { 0 };
    origin.checked_add_signed(axis as isize).filter(|&axis| axis < axes)
}

pub(super) fn check_probability(p: f64) -> Result<()> {
    require((0.0..=1.0).contains(&p), || format!("p must be from 0 to 1, not {p}"))
}

pub(super) fn check_float_dtype(dtype: DType) -> Result<()> {
    require(matches!(dtype, DType::F32 | DType::F16 | DType::BF16), || {
        format!("dtype must be float32, float16 or bfloat16, not {dtype}")
    })
}

pub(super) fn check_mean_and_std(mean: &[f64], std: &[f64]) -> Result<()> {
    let finite = mean.iter().chain(std).all(|number| number.is_finite());
    require(finite && !std.contains(&0.0), || {
        "mean and std must be finite, and std cannot be 0".to_owned()
    })
}

/// The error of an op that takes what is `wanted`, such as "text".
pub(super) fn wrong_input(wanted: &str, input: &ValueType) -> Error {
    Error::spec(format!("it takes {wanted}, but gets {input}"))
}

pub(super) fn require(holds: bool, cause: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::spec(cause())) }
}
