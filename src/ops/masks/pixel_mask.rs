//! `pixel_mask`.

use serde::Deserialize;

use crate::ops::roles::{BuiltIn, Content, Roles};
use crate::types::{Array, DType, Result, ValueType};
use crate::{Op, Sample, Value};

/// Gives int64 ones, `[H, W]` like an image. Padded like it, they tell its pixels from its padding.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PixelMask {}

new_without_arguments!(PixelMask);

impl Op for PixelMask {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let [_, height, width] = input.as_image()?.extents();
        Ok(ValueType::Array { dtype: DType::I64, shape: vec![height, width] })
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let [_, height, width] = value.into_image(sample)?.shape();
        let ones = sample.scratch.filled(height * width, 1i64)?;
        Ok(Array::new(sample.scratch.copy(&[height, width])?, ones)?.into())
    }
}

impl BuiltIn for PixelMask {
    fn roles(&self) -> Roles<'_> {
        Roles { gives: Content::PixelMask, ..Roles::lazy() }
    }
}
