//! `expr["key"]` and `expr[0]`.

use std::sync::OnceLock;

use serde::Deserialize;

use super::json::Json;
use crate::ops::arguments::wrong_input;
use crate::ops::roles::{BuiltIn, Roles};
use crate::sys::Scratch;
use crate::types::{Array, Error, Result, ValueType, unknown};
use crate::{Op, Sample, Value};

/// Takes one of a value's named parts, a value out of JSON, or a row of an array.
///
/// Text and bytes are read as JSON. A key or an item that JSON lacks is [`Value::Missing`], and so
/// is `null`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Get {
    key: Key,
    #[serde(skip)]
    why_missing: OnceLock<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a string or a whole number")]
pub(crate) enum Key {
    Name(String),
    Index(i64),
}

impl Key {
    /// Which of these parts it names.
    pub(crate) fn position(&self, parts: &[(String, ValueType)]) -> Result<usize> {
        let names = || parts.iter().map(|(name, _)| name.as_str());
        match *self {
            Self::Name(ref key) => {
                names().position(|name| name == key).ok_or_else(|| unknown("part", key, names()))
            }
            // Only parts that are named by their positions, as a window's are, have an order.
            Self::Index(index) => (row_at(index, parts.len()).ok())
                .filter(|&row| parts[row].0.parse() == Ok(row))
                .ok_or_else(|| unknown("part", &index.to_string(), names())),
        }
    }
}

impl Get {
    /// Takes the part, or the JSON object's value, called `key`.
    pub fn new(key: impl Into<String>) -> Self {
        Self { key: Key::Name(key.into()), why_missing: OnceLock::new() }
    }

    /// Takes an item of a JSON list, or a row of an array. A negative `index` counts from the end.
    pub fn index(index: i64) -> Self {
        Self { key: Key::Index(index), why_missing: OnceLock::new() }
    }

    fn look_up<'a>(&'a self, json: Json<'a>, scratch: &'a Scratch) -> Result<Value<'a>> {
        let found = match &self.key {
            Key::Name(key) => json.member(key, scratch)?,
            Key::Index(index) => json.item(*index, scratch)?,
        };
        let why = self.why_missing.get_or_init(|| match &self.key {
            Key::Name(key) => format!("the JSON's key {key:?} is missing or null"),
            Key::Index(index) => format!("the JSON's item {index} is missing or null"),
        });
        Ok(found.map_or(Value::Missing(why), |found| found.into_value(why)))
    }
}

/// Which of `rows` rows `index` names.
fn row_at(index: i64, rows: usize) -> Result<usize, String> {
    let row =
        if index < 0 { rows.checked_add_signed(index as isize) } else { Some(index as usize) };
    row.filter(|&row| row < rows).ok_or_else(|| format!("there is no row {index} in {rows} rows"))
}

impl Op for Get {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        match (input, &self.key) {
            (ValueType::Parts(parts), _) => Ok(parts[self.key.position(parts)?].1.clone()),
            (ValueType::Json(_) | ValueType::Text | ValueType::Bytes, _) => {
                Ok(ValueType::Json(None))
            }
            (ValueType::Array { dtype, shape }, &Key::Index(index)) if !shape.is_empty() => {
                shape[0].map(|rows| row_at(index, rows)).transpose().map_err(Error::spec)?;
                Ok(ValueType::Array { dtype: *dtype, shape: shape[1..].to_vec() })
            }
            (_, Key::Index(_)) => Err(wrong_input("JSON or an array", input)),
            _ => Err(wrong_input("JSON or a value with parts", input)),
        }
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        match (value, sample.input_type, &self.key) {
            (Value::Parts(values), ValueType::Parts(parts), _) => {
                Ok(values[self.key.position(parts)?])
            }
            (Value::Array(array), _, &Key::Index(index)) => {
                let (rows, shape) = (array.shape()[0], &array.shape()[1..]);
                let row = row_at(index, rows).map_err(Error::data)?;
                let size = array.bytes().len() / rows;
                Ok(Array::from_bytes(array.dtype(), shape, &array.bytes()[row * size..][..size])?
                    .into())
            }
            (_, ValueType::Json(_), _) => self.look_up(Json::checked(value)?, sample.scratch),
            _ => self.look_up(Json::parse(value, sample.scratch)?, sample.scratch),
        }
    }
}

impl BuiltIn for Get {
    fn roles(&self) -> Roles<'_> {
        Roles { takes_part: Some(&self.key), takes_json: true, ..Roles::lazy() }
    }
}
