//! A constant that takes the place of whole values of some type.

use std::sync::OnceLock;

use serde::Deserialize;

use super::constant::{Constant, Given};
use super::image::pixels::uniform::Uniform;
use crate::types::{Array, DType, Error, ImageType, Number, Result, ValueType};
use crate::{Sample, Value};

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Constant")]
pub(super) struct FillValue {
    constant: Constant,
    /// Made for the type of the first input, so each step of a plan needs its own.
    ready: OnceLock<Ready>,
}

#[derive(Clone, Debug)]
enum Ready {
    /// `words` keeps the elements aligned. One without axes fills any shape.
    Numbers {
        dtype: DType,
        shape: Vec<usize>,
        words: Vec<u64>,
    },
    Image(Uniform),
    Text(String),
    Bytes(Vec<u8>),
}

impl From<Constant> for FillValue {
    fn from(constant: Constant) -> Self {
        Self { constant, ready: OnceLock::new() }
    }
}

impl FillValue {
    /// A copy that is not tied to any type.
    pub fn unused(&self) -> Self {
        self.constant.clone().into()
    }

    pub fn is_one_number(&self) -> bool {
        matches!(&*self.constant.0, Given::Numbers { shape, .. } if shape.is_empty())
    }

    /// Checks that it can stand for `input`, and gives the type that holds both.
    pub fn output(&self, input: &ValueType) -> Result<ValueType> {
        Ok(match (self.prepare(input)?, input) {
            (Ready::Text(json), ValueType::Json(_)) => ValueType::Json(Some(json)),
            (Ready::Image(uniform), ValueType::Image(image)) => {
                let normalized = image.normalized || !uniform.can_be_normalized();
                ValueType::Image(ImageType { normalized, ..*image })
            }
            _ => input
                .tensor()
                .map_or(input.clone(), |(dtype, shape)| ValueType::Array { dtype, shape }),
        })
    }

    /// The constant, with the shape of `value` if it is one number.
    pub fn instead_of<'a>(&'a self, value: Value<'a>, sample: &Sample<'a>) -> Result<Value<'a>> {
        let ready = self.ready.get_or_init(|| {
            self.prepare(sample.input_type).expect("the plan has checked the input")
        });
        Ok(match ready {
            Ready::Text(text) => Value::Text(text),
            Ready::Bytes(bytes) => Value::Bytes(bytes),
            Ready::Image(uniform) => {
                let declared = sample.input_type.as_image()?;
                uniform.image(shape_of(value, sample)?, declared, sample.scratch)?.into()
            }
            Ready::Numbers { dtype, shape, words } => {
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

    /// A value that is kept, in the type that [`output`](Self::output) gave.
    pub fn beside<'a>(&self, value: Value<'a>, sample: &Sample<'a>) -> Result<Value<'a>> {
        match value {
            Value::Image(image) if !self.is_one_number() => {
                image.check_shape(sample.input_type.as_image()?)?;
                Ok(image.to_planar(sample)?.into())
            }
            _ => Ok(value),
        }
    }

    fn prepare(&self, input: &ValueType) -> Result<Ready> {
        let given = &*self.constant.0;
        let misfit = |remedy: &str| {
            Error::spec(format!("the value is {given}, which cannot stand for {input}"))
                .remedy(remedy)
        };
        match (given, input, input.tensor()) {
            (_, ValueType::Json(_), _) => {
                given.to_json().map(Ready::Text).ok_or_else(|| misfit("Give text or numbers."))
            }
            (Given::Text(text), ValueType::Text, _) => Ok(Ready::Text(text.clone())),
            (Given::Text(text), ValueType::Bytes, _) => Ok(Ready::Bytes(text.clone().into())),
            (Given::Bytes(bytes), ValueType::Bytes, _) => Ok(Ready::Bytes(bytes.clone())),
            (Given::Numbers { shape, values }, _, Some((dtype, extents))) => {
                let words = convert(values, dtype).map_err(|error| {
                    Error::spec(error.cause())
                        .remedy("Give another value, or put cast(dtype) before it.")
                })?;
                let shape = match (&shape[..], input) {
                    ([], ValueType::Image(image)) => {
                        return Ok(Ready::Image(Uniform::new(values[0], *image)));
                    }
                    ([0], _) if extents.first() == Some(&None) => {
                        extents.iter().map(|extent| extent.unwrap_or(0)).collect()
                    }
                    _ if shape.is_empty() || ValueType::shape_fits(&extents, shape) => {
                        shape.clone()
                    }
                    _ => return Err(misfit("Give one number, or an array of that shape.")),
                };
                Ok(Ready::Numbers { dtype, shape, words })
            }
            (_, ValueType::Text | ValueType::Bytes, _) => {
                Err(misfit("Give a string, such as \"\"."))
            }
            (_, _, Some(_)) => Err(misfit("Give a number or an array.")),
            _ => Err(misfit("Take one part first.")),
        }
    }
}

fn convert(values: &[Number], dtype: DType) -> Result<Vec<u64>> {
    let mut words = vec![0; (values.len() * dtype.size()).div_ceil(8)];
    let places = bytemuck::cast_slice_mut(&mut words).chunks_exact_mut(dtype.size());
    values.iter().zip(places).try_for_each(|(number, place)| number.write_whole(dtype, place))?;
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
