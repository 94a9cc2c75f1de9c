//! `shape`.

use serde::Deserialize;

use crate::ops::arguments::wrong_input;
use crate::types::{Array, DType, Result, ValueType};
use crate::{Op, Sample, Value};

/// The extents of an array, or an image's channels, height and width, as int64.
///
/// No pixel of a JPEG, a PNG or a WebP is decoded for it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shape {}

new_without_arguments!(Shape);

impl Op for Shape {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let refused = || wrong_input("an array or an image", input).remedy("Decode it first.");
        let (_, extents) = input.tensor().ok_or_else(refused)?;
        Ok(ValueType::array(DType::I64, &[extents.len()]))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let shape = match value {
            Value::Image(image) => sample.scratch.copy(&image.shape())?,
            _ => value.as_array()?.shape(),
        };
        let extents = sample.scratch.zeroed::<i64>(shape.len())?;
        extents.iter_mut().zip(shape).for_each(|(to, &extent)| *to = extent as i64);
        Ok(Array::new(sample.scratch.copy(&[shape.len()])?, extents)?.into())
    }
}

lazy_op!(Shape);
