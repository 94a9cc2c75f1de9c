//! A value that is given as an op's argument.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::types::{Array, DType, Number};

/// A number, text, bytes or an array, for [`FillMissing`](super::FillMissing) and
/// [`RandomReplace`](super::RandomReplace). Make one with `into()`.
///
/// In a spec it is a number, a string or nested lists. Bytes are `{"hex": "00ff"}`. An array may
/// be `{"shape": [2], "values": [1, "nan"]}`, which can also be empty or hold NaN.
#[derive(Clone, Debug)]
pub struct Constant(pub(super) Arc<Literal>);

#[derive(Debug)]
pub(super) enum Literal {
    Numbers { shape: Vec<usize>, values: Vec<Number> },
    Text(String),
    Bytes(Vec<u8>),
}

impl Constant {
    /// Its number at `index`, if it is a list of `len`.
    pub(super) fn item(&self, index: usize, len: usize) -> Option<Self> {
        let Literal::Numbers { shape, values } = &*self.0 else { return None };
        let one = || Literal::Numbers { shape: Vec::new(), values: vec![values[index]] };
        (*shape == [len]).then(|| Self(Arc::new(one())))
    }
}

impl Literal {
    fn from_json(value: &Value) -> Option<Self> {
        let (mut shape, mut values) = (Vec::new(), Vec::new());
        match value {
            Value::String(text) => return Some(Self::Text(text.clone())),
            Value::Object(keys) if keys.len() == 1 => {
                let digits = keys.get("hex")?.as_str()?;
                let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
                let bytes: Option<_> = (0..digits.len()).step_by(2).map(byte).collect();
                return bytes.map(Self::Bytes);
            }
            Value::Object(keys) if keys.len() == 2 => {
                shape = Vec::deserialize(keys.get("shape")?)
                    .ok()
                    .filter(|shape| shape.len() <= Array::MAX_AXES)?;
                let count =
                    Array::bytes_for(DType::U8, &shape).filter(|_| Array::is_countable(&shape));
                flatten(keys.get("values")?, &[count?], &mut values)?;
            }
            _ => {
                let lists =
                    std::iter::successors(value.as_array(), |list| list.first()?.as_array());
                shape.extend(lists.map(Vec::len));
                flatten(value, &shape, &mut values)?;
            }
        }
        Some(Self::Numbers { shape, values })
    }

    /// As Python's `json` would write it, unless it is bytes.
    pub fn to_json(&self) -> Option<String> {
        fn nested(shape: &[usize], values: &[Number]) -> String {
            let Some((&rows, shape)) = shape.split_first() else { return values[0].to_string() };
            let size = values.len() / rows;
            let rows = (0..rows).map(|row| nested(shape, &values[row * size..][..size]));
            format!("[{}]", rows.collect::<Vec<_>>().join(","))
        }
        match self {
            Self::Numbers { values, .. } if values.is_empty() => Some("[]".to_owned()),
            Self::Numbers { shape, values } => {
                Some(nested(shape, values).replace("inf", "Infinity"))
            }
            Self::Text(text) => Some(Value::from(text.as_str()).to_string()),
            Self::Bytes(_) => None,
        }
    }
}

fn flatten(value: &Value, shape: &[usize], all: &mut Vec<Number>) -> Option<()> {
    let Some((&rows, shape)) = shape.split_first() else {
        let number =
            value.as_str().map_or_else(|| Number::parse(&value.to_string()), Number::parse);
        all.push(number?);
        return Some(());
    };
    let list = value.as_array().filter(|list| list.len() == rows)?;
    list.iter().try_for_each(|row| flatten(row, shape, all))
}

impl<'de> Deserialize<'de> for Constant {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        Literal::from_json(&value).map(|literal| Self(Arc::new(literal))).ok_or_else(|| {
            let shown = value.to_string();
            de::Error::custom(format!("{shown:.60} is not a number, text, bytes or an array"))
        })
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Numbers { shape, values } if shape.is_empty() => values[0].fmt(f),
            Self::Numbers { shape, .. } => write!(f, "an array of shape {shape:?}"),
            Self::Text(text) => write!(f, "the text {:?}", format!("{text:.40}")),
            Self::Bytes(_) => f.write_str("bytes"),
        }
    }
}

macro_rules! constants {
    ($($type:ty: $literal:expr,)*) => {$(
        impl From<$type> for Constant {
            fn from(value: $type) -> Self {
                Self(Arc::new($literal(value)))
            }
        }
    )*};
}

fn scalar(number: Number) -> Literal {
    Literal::Numbers { shape: Vec::new(), values: vec![number] }
}

constants! {
    bool: |truth| scalar(Number::Bool(truth)),
    i32: |whole| scalar(Number::Whole(i128::from(whole))),
    i64: |whole| scalar(Number::Whole(i128::from(whole))),
    f64: |float| scalar(Number::Float(float)),
    &str: |text: &str| Literal::Text(text.to_owned()),
    &[u8]: |bytes: &[u8]| Literal::Bytes(bytes.to_vec()),
    Array<'_>: |array: Array<'_>| Literal::Numbers {
        shape: array.shape().to_vec(),
        values: Number::all_of(array).collect(),
    },
}
