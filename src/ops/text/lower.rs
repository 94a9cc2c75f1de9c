//! `lower`.

use serde::Deserialize;

use super::{check_text, text_of};
use crate::ops::roles::BuiltIn;
use crate::types::{Result, ValueType};
use crate::{Op, Sample, Value};

/// Turns text to lower case, as Python's `str.lower` does.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Lower {}

new_without_arguments!(Lower);

impl Op for Lower {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        check_text(input).map(|()| ValueType::Text)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let text = text_of(value)?;
        if text.is_ascii() {
            let bytes = sample.scratch.copy(text.as_bytes())?;
            bytes.make_ascii_lowercase();
            return text_of(Value::Bytes(bytes)).map(Value::Text);
        }
        // Only the whole string's method knows which sigma ends a word.
        let _heap = sample.scratch.reserve(2 * text.len())?;
        Ok(Value::Text(sample.scratch.text(&text.to_lowercase())?))
    }
}

impl BuiltIn for Lower {}
