//! `cast`.

use serde::{Deserialize, Deserializer};

use crate::ops::arguments::{one_or_more, require, wrong_input};
use crate::ops::read::infer_type::list_in;
use crate::ops::read::json::Json;
use crate::ops::read::list::{Fractions, List, number};
use crate::ops::read::text::text_of;
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Array, DType, Error, Result, ValueType};
use crate::{Op, Sample, Value};

/// Converts numbers to another dtype, as NumPy's `astype` does, and may give them a shape.
///
/// A number that a whole-number dtype cannot hold makes the record bad. Bytes are read as
/// little-endian values, text is parsed, and an image becomes an array of `[C, H, W]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cast {
    dtype: DType,
    #[serde(default, deserialize_with = "shape")]
    shape: Option<Vec<i64>>,
}

fn shape<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<i64>>, D::Error> {
    let given = Option::<serde_json::Value>::deserialize(deserializer)?;
    given.map(one_or_more).transpose().map_err(serde::de::Error::custom)
}

impl Cast {
    /// Keeps the shape.
    pub fn new(dtype: DType) -> Self {
        Self { dtype, shape: None }
    }

    /// The shape of every sample, which makes the column dense. One extent may be -1, and then
    /// takes what is left.
    #[must_use]
    pub fn shape(self, shape: impl Into<Vec<i64>>) -> Self {
        Self { shape: Some(shape.into()), ..self }
    }
}

/// The extent that a -1 in `shape` stands for, if `count` elements can have that shape.
fn inferred_extent(shape: &[i64], count: usize) -> Option<usize> {
    let known: usize = shape.iter().filter_map(|&extent| usize::try_from(extent).ok()).product();
    match shape.contains(&-1) {
        true => count.is_multiple_of(known).then(|| count / known),
        false => (count == known).then_some(0),
    }
}

/// Whether `to` has the extents of `from` in another order, so that a reshape would scramble it.
fn is_transposed(from: &[usize], to: &[usize]) -> bool {
    let count = |shape: &[usize], extent| shape.iter().filter(|&&other| other == extent).count();
    let [long_from, long_to] = [from, to].map(|shape| shape.iter().filter(|&&extent| extent > 1));
    !from.contains(&0)
        && long_from.clone().all(|&extent| count(from, extent) == count(to, extent))
        && long_from.ne(long_to)
}

fn reshape<'a>(array: Array<'a>, wanted: &[i64], sample: &Sample<'a>) -> Result<Array<'a>> {
    let mismatch = |remedy| {
        let cause = format!("the shape is {:?}, which does not fit {wanted:?}", array.shape());
        Error::data(cause).remedy(remedy)
    };
    let inferred = inferred_extent(wanted, array.shape().iter().product()).ok_or_else(|| {
        mismatch("Give a shape with a -1, or none, for a ragged column. Or pass on_error=\"skip\".")
    })?;
    let shape = sample.scratch.zeroed(wanted.len())?;
    for (to, &extent) in shape.iter_mut().zip(wanted) {
        *to = extent.try_into().unwrap_or(inferred);
    }
    // Where the input's shape is declared, the reshape is plainly meant.
    let declared = match sample.input_type {
        ValueType::Array { shape, .. } => !shape.contains(&None),
        _ => false,
    };
    if !declared && is_transposed(array.shape(), shape) {
        return Err(mismatch("Its axes are in another order, and cast does not transpose."));
    }
    Array::from_bytes(array.dtype(), shape, array.bytes())
}

fn from_raw<'a>(bytes: &'a [u8], dtype: DType, sample: &Sample<'a>) -> Result<Array<'a>> {
    if bytes.starts_with(b"\x93NUMPY") && dtype != DType::U8 {
        return Err(Error::data("the bytes are a .npy file").remedy("Put decode_npy() before it."));
    }
    if !bytes.len().is_multiple_of(dtype.size()) {
        let cause = format!("{} bytes are not a whole number of {dtype} values", bytes.len());
        return Err(Error::data(cause).remedy("Name the dtype that they were written in."));
    }
    let shape = sample.scratch.copy(&[bytes.len() / dtype.size()])?;
    Array::from_stored(dtype, shape, bytes, sample.scratch)
}

impl Op for Cast {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let extents = match (input, input.tensor()) {
            (ValueType::Parts(_), _) => return Err(wrong_input("one value", input)),
            (_, Some((_, extents))) => extents,
            (ValueType::Text, _) if self.shape.is_none() => Vec::new(),
            _ => vec![None],
        };
        let Some(wanted) = &self.shape else {
            return Ok(ValueType::Array { dtype: self.dtype, shape: extents });
        };
        let known: Vec<_> =
            wanted.iter().filter_map(|&extent| usize::try_from(extent).ok()).collect();
        let has_one_inferred =
            known.len() + 1 == wanted.len() && wanted.contains(&-1) && !known.contains(&0);
        require(
            (known.len() == wanted.len() || has_one_inferred) && Array::is_countable(&known),
            || format!("shape must have extents of 0 or more, or one -1 and no 0, not {wanted:?}"),
        )?;
        let inferred = extents.into_iter().product::<Option<usize>>().map(|count| {
            let mismatch = || Error::spec(format!("{input} does not fit the shape {wanted:?}"));
            inferred_extent(wanted, count).ok_or_else(mismatch)
        });
        let inferred = inferred.transpose()?;
        let shape = wanted.iter().map(|&extent| extent.try_into().ok().or(inferred)).collect();
        Ok(ValueType::Array { dtype: self.dtype, shape })
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (dtype, scratch) = (self.dtype, sample.scratch);
        let convert = |list: List<'a>| list.to_array(dtype, Fractions::Dropped, scratch);
        let array = match (value, sample.input_type) {
            (Value::Bytes(bytes), _) => from_raw(bytes, dtype, sample)?,
            (Value::Image(image), declared) => {
                image.check_shape(declared.as_image()?)?;
                image.to_planar(sample)?
            }
            (Value::Text(_), ValueType::Json(_)) => {
                convert(list_in(Json::checked(value)?, scratch)?)?
            }
            (Value::Text(text), _) if self.shape.is_none() => {
                number(text)?.to_array(dtype, scratch)?
            }
            (Value::Text(_), _) => convert(List::parse(text_of(value)?, scratch)?)?,
            _ => value.as_array()?,
        };
        let shaped =
            self.shape.as_ref().map_or(Ok(array), |shape| reshape(array, shape, sample))?;
        Ok(shaped.cast(dtype, scratch)?.into())
    }
}

impl BuiltIn for Cast {
    fn roles(&self) -> Roles<'_> {
        match self.shape {
            Some(_) => Roles { takes_json: true, takes_any_array: true, ..Roles::default() },
            None => Roles { casts_to: Some(self.dtype), elementwise: true, ..Roles::default() },
        }
    }
}
