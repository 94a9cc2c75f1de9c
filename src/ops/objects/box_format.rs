//! `box_format`.

use serde::Deserialize;

use crate::ops::arguments::wrong_input;
use crate::ops::roles::{BuiltIn, Content, Roles};
use crate::types::{Array, DType, Error, Result, ValueType};
use crate::{Op, Sample, Value};

/// What the four numbers of a box are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Coordinates {
    /// Left, top, right and bottom. All other ops take boxes in this form.
    #[default]
    #[serde(alias = "XYXY")]
    Xyxy,
    /// Left, top, width and height.
    #[serde(alias = "XYWH")]
    Xywh,
    /// The centre's x and y, width and height.
    #[serde(alias = "CXCYWH")]
    Cxcywh,
}

impl Coordinates {
    /// A box in this form as left, top, right and bottom.
    pub(crate) fn to_corners(self, given @ [x, y, width, height]: [f64; 4]) -> [f64; 4] {
        match self {
            Self::Xyxy => given,
            Self::Xywh => [x, y, x + width, y + height],
            Self::Cxcywh => [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0],
        }
    }

    fn of_corners(self, corners @ [left, top, right, bottom]: [f64; 4]) -> [f64; 4] {
        let (width, height) = (right - left, bottom - top);
        match self {
            Self::Xyxy => corners,
            Self::Xywh => [left, top, width, height],
            Self::Cxcywh => [left.midpoint(right), top.midpoint(bottom), width, height],
        }
    }
}

/// How boxes are written. The default is the one that geometry moves: corners, in pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct BoxLayout {
    pub coordinates: Coordinates,
    /// They are shares of the image's width and height.
    pub normalized: bool,
}

/// Writes boxes in other coordinates. Float64 boxes stay so, and all others become float32.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BoxFormat {
    format: Coordinates,
    #[serde(default)]
    normalize: bool,
    #[serde(default)]
    source: Coordinates,
}

impl BoxFormat {
    /// From left, top, right and bottom to `format`, in pixels.
    pub fn new(format: Coordinates) -> Self {
        Self { format, normalize: false, source: Coordinates::Xyxy }
    }

    setters! {
        /// Divides by the width and the height of the image that the boxes have followed.
        normalize: bool,
        /// The coordinates that the boxes come in.
        source: Coordinates,
    }
}

fn float_for(dtype: DType) -> DType {
    if dtype == DType::F64 { dtype } else { DType::F32 }
}

impl Op for BoxFormat {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let boxes = match input {
            ValueType::Parts(parts) if self.normalize && parts.len() == 2 => &parts[0].1,
            _ => input,
        };
        match boxes {
            ValueType::Array { dtype, shape } if matches!(shape.last(), Some(None | Some(4))) => {
                Ok(ValueType::Array { dtype: float_for(*dtype), shape: shape.clone() })
            }
            _ => Err(wrong_input("boxes, [n, 4]", boxes)),
        }
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (boxes, (height, width)) = match value {
            Value::Parts(&[boxes, image]) => (boxes.as_array()?, image.image_size()?),
            _ => (value.as_array()?, (1, 1)),
        };
        if boxes.shape().last() != Some(&4) && !boxes.bytes().is_empty() {
            let cause = format!("an array of shape {:?} is not boxes", boxes.shape());
            return Err(Error::data(cause).remedy("Give [n, 4]."));
        }
        let (scratch, sides) = (sample.scratch, [width, height].map(f64::from));
        let numbers = scratch.copy(boxes.cast(DType::F64, scratch)?.values::<f64>()?)?;
        for each in numbers.as_chunks_mut().0 {
            let written = self.format.of_corners(self.source.to_corners(*each));
            *each = std::array::from_fn(|at| written[at] / sides[at % 2]);
        }
        Ok(Array::new(boxes.shape(), numbers)?.cast(float_for(boxes.dtype()), scratch)?.into())
    }
}

impl BuiltIn for BoxFormat {
    fn roles(&self) -> Roles<'_> {
        let from = BoxLayout { coordinates: self.source, normalized: false };
        let to = BoxLayout { coordinates: self.format, normalized: self.normalize };
        Roles { gives: Content::Boxes, converts_boxes: Some((from, to)), ..Roles::lazy() }
    }
}
