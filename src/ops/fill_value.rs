//! The constant that `fill_missing` and `random_replace` put in place of a whole value.

use std::fmt;
use std::sync::OnceLock;

use serde::Deserialize;

use super::constant::{Constant, Literal};
use super::image::pixels::uniform::Uniform;
use crate::types::{Array, DType, Error, ImageType, Number, Result, ValueType};
use crate::{Sample, Value};

#[derive(Clone, Deserialize)]
#[serde(from = "Constant")]
pub(super) struct FillValue {
    pub constant: Constant,
    /// The constant in the type of the op's input, so each step of a plan needs its own copy.
    ready: OnceLock<Prepared>,
}

#[derive(Clone, Debug)]
enum Prepared {
    /// `words` keeps the elements aligned. A scalar fills any shape.
    Numbers {
        dtype: DType,
        shape: Vec<usize>,
        words: Vec<u64>,
    },
    Image(Uniform),
    Text(String),
    Bytes(Vec<u8>),
}

/// This text is part of a cache key, so it keeps the name under which values have been stored.
impl fmt::Debug for FillValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { constant, ready } = self;
        f.debug_struct("StandIn").field("constant", constant).field("ready", ready).finish()
    }
}

impl From<Constant> for FillValue {
    fn from(constant: Constant) -> Self {
        Self { constant, ready: OnceLock::new() }
    }
}

impl FillValue {
    /// A copy that has not been prepared for any type.
    pub fn unprepared(&self) -> Self {
        self.constant.clone().into()
    }

    pub fn is_one_number(&self) -> bool {
        matches!(&*self.constant.0, Literal::Numbers { shape, .. } if shape.is_empty())
    }

    /// Checks that it can replace an `input`, and gives the type that holds both.
    pub fn output(&self, input: &ValueType) -> Result<ValueType> {
        Ok(match (self.prepare(input)?, input) {
            (Prepared::Text(json), ValueType::Json(_)) => ValueType::Json(Some(json)),
            (Prepared::Image(uniform), ValueType::Image(image)) => {
                let normalized = image.normalized || !uniform.can_be_normalized();
                ValueType::Image(ImageType { normalized, ..*image })
            }
            _ => input
                .tensor()
                .map_or(input.clone(), |(dtype, shape)| ValueType::Array { dtype, shape }),
        })
    }

    /// The constant, with the shape of `value` if it is one number.
    pub fn replace<'a>(&'a self, value: Value<'a>, sample: &Sample<'a>) -> Result<Value<'a>> {
        let ready = self.ready.get_or_init(|| {
            self.prepare(sample.input_type).expect("the plan has checked the input")
        });
        Ok(match ready {
            Prepared::Text(text) => Value::Text(text),
            Prepared::Bytes(bytes) => Value::Bytes(bytes),
            Prepared::Image(uniform) => {
                let declared = sample.input_type.as_image()?;
                uniform.image(shape_of(value, sample)?, declared, sample.scratch)?.into()
            }
            Prepared::Numbers { dtype, shape, words } => {
                let size = shape.iter().product::<usize>() * dtype.size();
                let bytes = &bytemuck::cast_slice(words)[..size];
                if !shape.is_empty() {
                    return Ok(Array::from_bytes(*dtype, shape, bytes)?.into());
                }
                let shape = shape_of(value, sample)?;
                let room = Array::room(*dtype, shape, sample.scratch)?;
                if words[0] != 0 {
                    room.chunks_exact_mut(size).for_each(|element| element.copy_from_slice(bytes));
                }
                Array::from_bytes(*dtype, shape, room)?.into()
            }
        })
    }

    /// A value that is not replaced, in the type that [`output`](Self::output) gave.
    pub fn keep<'a>(&self, value: Value<'a>, sample: &Sample<'a>) -> Result<Value<'a>> {
        match value {
            Value::Image(image) if !self.is_one_number() => {
                image.check_shape(sample.input_type.as_image()?)?;
                Ok(image.to_planar(sample)?.into())
            }
            _ => Ok(value),
        }
    }

    fn prepare(&self, input: &ValueType) -> Result<Prepared> {
        let literal = &*self.constant.0;
        let mismatch = |remedy: &str| {
            Error::spec(format!("the value is {literal}, which cannot stand for {input}"))
                .remedy(remedy)
        };
        match (literal, input, input.tensor()) {
            (_, ValueType::Json(_), _) => literal
                .to_json()
                .map(Prepared::Text)
                .ok_or_else(|| mismatch("Give text or numbers.")),
            (Literal::Text(text), ValueType::Text, _) => Ok(Prepared::Text(text.clone())),
            (Literal::Text(text), ValueType::Bytes, _) => Ok(Prepared::Bytes(text.clone().into())),
            (Literal::Bytes(bytes), ValueType::Bytes, _) => Ok(Prepared::Bytes(bytes.clone())),
            (Literal::Numbers { shape, values }, _, Some((dtype, extents))) => {
                let words = convert(values, dtype).map_err(|error| {
                    Error::spec(error.cause())
                        .remedy("Give another value, or put cast(dtype) before it.")
                })?;
                let shape = match (&shape[..], input) {
                    ([], ValueType::Image(image)) => {
                        return Ok(Prepared::Image(Uniform::new(values[0], *image)));
                    }
                    ([0], _) if extents.first() == Some(&None) => {
                        extents.iter().map(|extent| extent.unwrap_or(0)).collect()
                    }
                    _ if shape.is_empty() || ValueType::shape_fits(&extents, shape) => {
                        shape.clone()
                    }
                    _ => return Err(mismatch("Give one number, or an array of that shape.")),
                };
                Ok(Prepared::Numbers { dtype, shape, words })
            }
            (_, ValueType::Text | ValueType::Bytes, _) => {
                Err(mismatch("Give a string, such as \"\"."))
            }
            (_, _, Some(_)) => Err(mismatch("Give a number or an array.")),
            _ => Err(mismatch("Take one part first.")),
        }
    }
}

fn convert(values: &[Number], dtype: DType) -> Result<Vec<u64>> {
    let mut words = vec![0; (values.len() * dtype.size()).div_ceil(8)];
    let slots = bytemuck::cast_slice_mut(&mut words).chunks_exact_mut(dtype.size());
    values.iter().zip(slots).try_for_each(|(number, slot)| number.write_whole(dtype, slot))?;
    Ok(words)
}

/// The shape of a value, or that of its type if it is missing.
fn shape_of<'a>(value: Value<'a>, sample: &Sample<'a>) -> Result<&'a [usize]> {
    Ok(match (value, sample.input_type) {
        (Value::Array(array), _) => array.shape(),
        (Value::Image(image), _) => sample.scratch.copy(&image.shape())?,
        (_, ValueType::Array { shape, .. }) => {
            let known = sample.scratch.zeroed(shape.len())?;
            known.iter_mut().zip(shape.iter().flatten()).for_each(|(to, &extent)| *to = extent);
            known
        }
        (_, &ValueType::Image(ImageType { channels: Some(channels), size: Some(size), .. })) => {
            sample.scratch.copy(&[channels, size.0 as usize, size.1 as usize])?
        }
        _ => unreachable!("the plan has checked that the shape is known"),
    })
}
