//! `random_choice`.

use serde::Deserialize;

use super::json::Json;
use super::text::pieces;
use crate::ops::arguments::{require, wrong_input};
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Array, Result, ValueType};
use crate::{Op, Sample, Value};

const EMPTY: &str = "the list to choose from is empty";

/// Takes one item of a list, such as one of an image's captions, each with the same chance.
///
/// The list is JSON, as text or bytes, or the first axis of an array. An empty one gives
/// [`Value::Missing`].
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomChoice {
    separator: Option<String>,
}

impl RandomChoice {
    /// Chooses among the items of a JSON list, or the rows of an array.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses among the pieces of a text that `separator` divides, such as its lines. They lose
    /// the white space around them, and empty ones do not count.
    #[must_use]
    pub fn separator(self, separator: impl Into<String>) -> Self {
        Self { separator: Some(separator.into()) }
    }
}

/// One of `count` places, unless there is none.
fn draw(count: usize, sample: &mut Sample<'_>) -> Option<usize> {
    (count > 0).then(|| sample.rng().below(count as u64) as usize)
}

fn item<'a>(list: Json<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
    list.check_list()?;
    let count = list.count_items()?;
    let item = draw(count, sample).map(|at| list.item(at as i64, sample.scratch)).transpose()?;
    let chosen = item.flatten().map(|item| item.into_value("the item that was chosen is null"));
    Ok(chosen.unwrap_or(Value::Missing(EMPTY)))
}

fn row<'a>(array: Array<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
    let (rows, shape) = (array.shape()[0], &array.shape()[1..]);
    let Some(row) = draw(rows, sample) else { return Ok(Value::Missing(EMPTY)) };
    let size = array.bytes().len() / rows;
    Ok(Array::from_bytes(array.dtype(), shape, &array.bytes()[row * size..][..size])?.into())
}

impl Op for RandomChoice {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        require(self.separator.as_deref() != Some(""), || "separator must not be empty".into())?;
        match (input, &self.separator) {
            (ValueType::Text, Some(_)) => Ok(ValueType::Text),
            (_, Some(_)) => Err(wrong_input("text, with a separator", input)),
            (ValueType::Json(_) | ValueType::Text | ValueType::Bytes, _) => {
                Ok(ValueType::Json(None))
            }
            (ValueType::Array { dtype, shape }, _) if !shape.is_empty() => {
                Ok(ValueType::Array { dtype: *dtype, shape: shape[1..].to_vec() })
            }
            _ => Err(wrong_input("a list in JSON, or an array", input)),
        }
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        match (value, &self.separator, sample.input_type) {
            (Value::Text(text), Some(separator), _) => {
                let mut pieces = pieces(text, separator);
                let piece = draw(pieces.clone().count(), sample).and_then(|at| pieces.nth(at));
                Ok(piece.map_or(Value::Missing(EMPTY), Value::Text))
            }
            (Value::Array(array), ..) => row(array, sample),
            (_, _, ValueType::Json(_)) => item(Json::checked(value)?, sample),
            _ => {
                let remedy = "To choose among the lines of a text, pass separator=\"\\n\".";
                item(Json::parse(value, sample.scratch).map_err(|e| e.or_remedy(remedy))?, sample)
            }
        }
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl BuiltIn for RandomChoice {
    fn roles(&self) -> Roles<'_> {
        Roles { takes_json: self.separator.is_none(), ..Roles::lazy() }
    }
}
