//! `sanitize`.

use serde::Deserialize;

use crate::ops::arguments::{require, wrong_input};
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Array, DType, Result, ValueType};
use crate::{Op, Sample, Value};

/// Drops the [`Objects`](crate::Objects) whose boxes are too small, from all of their parts.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sanitize {
    min_size: f64,
    min_area: f64,
    drop: Option<String>,
}

impl Sanitize {
    /// Keeps the objects whose boxes are at least a pixel wide and high.
    pub fn new() -> Self {
        Self { min_size: 1.0, min_area: 1.0, drop: None }
    }

    setters! {
        /// The least width and height of a box that is kept, in pixels.
        min_size: f64,
        /// The least area of a box that is kept.
        min_area: f64,
    }

    /// Also drops the objects that have anything but 0 in this part, such as COCO's crowds.
    #[must_use]
    pub fn drop(self, part: impl Into<String>) -> Self {
        Self { drop: Some(part.into()), ..self }
    }
}

default_is_new!(Sanitize);

/// The plan gives it the objects' boxes and the part to `drop` by, and it says which rows are kept.
impl Op for Sanitize {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        for (name, least) in [("min_size", self.min_size), ("min_area", self.min_area)] {
            require(least >= 0.0, || format!("{name} must be 0 or more, not {least}"))?;
        }
        let ValueType::Parts(parts) = input else { return Err(wrong_input("objects", input)) };
        for (_, flags) in parts.iter().skip(1) {
            require(matches!(flags, ValueType::Array { shape, .. } if shape.len() == 1), || {
                format!("drop must name a part with one number for each object, not {flags}")
            })?;
        }
        Ok(ValueType::ragged(DType::Bool, 1))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let Value::Parts([boxes, flags @ ..]) = value else { unreachable!("it is given parts") };
        let (boxes, scratch) = (boxes.as_array()?, sample.scratch);
        // Torchvision works in the boxes' own dtype, which decides the boxes right at a limit.
        let round = |number: f64| match boxes.dtype() {
            DType::F32 => f64::from(number as f32),
            _ => number,
        };
        let corners = boxes.cast(DType::F64, scratch)?.values::<f64>()?.as_chunks::<4>().0;
        let kept = scratch.filled(corners.len(), false)?;
        for (kept, &[left, top, right, bottom]) in kept.iter_mut().zip(corners) {
            let (width, height) = (round(right - left), round(bottom - top));
            *kept = [width, height].iter().all(|&side| side >= round(self.min_size))
                && round(width * height) >= round(self.min_area)
                && left >= 0.0
                && top >= 0.0;
        }
        for flags in flags {
            let flags = flags.as_array()?.cast(DType::F64, scratch)?.values::<f64>()?;
            kept.iter_mut().zip(flags).for_each(|(kept, &flag)| *kept &= flag == 0.0);
        }
        Ok(Array::new(&boxes.shape()[..1], kept)?.into())
    }
}

impl BuiltIn for Sanitize {
    fn roles(&self) -> Roles<'_> {
        Roles { filters_objects: Some(self.drop.as_slice()), ..Roles::lazy() }
    }
}
