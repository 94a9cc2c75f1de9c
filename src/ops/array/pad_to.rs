//! `pad_to`.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::{AxisPadding, Pads};
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Number, Result, ValueType};
use crate::{Op, Sample, Value};

/// Pads the end of one axis of an array, or of an image's `[C, H, W]`.
///
/// Calls on different axes combine. Where their padding meets, the later value shows.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PadTo {
    length: Option<usize>,
    #[serde(deserialize_with = "number")]
    value: Option<Number>,
    axis: i32,
    multiple_of: Option<u32>,
}

/// JSON has no word for infinity, so a number may come as text.
fn number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Number>, D::Error> {
    let parse = |given: serde_json::Value| {
        Number::parse(given.to_string().trim_matches('"'))
            .ok_or_else(|| D::Error::custom("expected a number"))
    };
    Option::deserialize(deserializer)?.map(parse).transpose()
}

impl PadTo {
    /// Pads the last axis with zeros, to the longest in each batch. Only more padding may follow.
    pub fn new() -> Self {
        Self { length: None, value: None, axis: -1, multiple_of: None }
    }

    setters! {
        /// A fixed length. A longer value is a bad record.
        length: usize,
        /// The axis, counted from the end if it is negative. The batch's own axis does not count.
        axis: i32,
        /// Rounds the length, or the batch's longest, up to a multiple of this. After a tokenizer
        /// that pads to the longest, the padding is that tokenizer's.
        multiple_of: u32,
    }

    /// What the padding holds.
    #[must_use]
    pub fn value(self, value: f64) -> Self {
        Self { value: Some(Number::Float(value)), ..self }
    }

    fn padding(&self) -> AxisPadding {
        let Self { length, value, axis, multiple_of } = *self;
        AxisPadding { length, multiple_of, value, axis, leading: false }
    }
}

default_is_new!(PadTo);

impl Op for PadTo {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        Pads::new(&[self.padding()], input, false)?.output(input)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        Pads::new(&[self.padding()], sample.input_type, false)?.pad(value, sample)
    }
}

impl BuiltIn for PadTo {
    fn roles(&self) -> Roles<'_> {
        Roles { pads: Some(self.padding()), ..Roles::default() }
    }
}
