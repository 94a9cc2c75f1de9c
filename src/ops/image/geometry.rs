//! `geometry`.

use serde::Deserialize;

use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Array, DType, Result, ValueType};
use crate::{Op, Sample, Value};

/// Says where an image was cut from, as SDXL is conditioned on. Both parts are int64 `[2]`.
///
/// `original_size` is the height and width as decoded. `crop_top_left` is how much has been cut off
/// the top and the left of that image, once it is scaled and flipped as this one is. Padding makes it
/// negative, and warps do not count. No pixel is computed.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Geometry {}

new_without_arguments!(Geometry);

impl Op for Geometry {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        input.as_image()?;
        let part = |name: &str| (name.to_owned(), ValueType::array(DType::I64, &[2]));
        Ok(ValueType::Parts(vec![part("original_size"), part("crop_top_left")]))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (placement, scratch) = (value.into_image(sample)?.placement(), sample.scratch);
        let pair = |numbers: [i64; 2]| -> Result<Value<'a>> {
            Ok(Array::new(&[2], scratch.copy(&numbers)?)?.into())
        };
        let (height, width) = placement.original_size;
        let corner = placement.cut.map(|[before, _]| before.round_ties_even() as i64);
        Ok(Value::Parts(scratch.copy(&[pair([height.into(), width.into()])?, pair(corner)?])?))
    }
}

impl BuiltIn for Geometry {
    fn roles(&self) -> Roles<'_> {
        Roles { reads_placement: true, ..Roles::lazy() }
    }
}
