//! `lookup`.

use std::collections::{BTreeMap, HashMap};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

use super::text_of;
use crate::ops::arguments::{require, wrong_input};
use crate::ops::roles::BuiltIn;
use crate::types::{Array, DType, Error, Result, ValueType};
use crate::{Op, Sample, Value};

/// Gives the int64 that a vocabulary has for a string, or for each of an array's whole numbers.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    vocabulary: Vocabulary,
}

#[derive(Clone, Debug, Default)]
struct Vocabulary {
    words: HashMap<String, i64>,
    /// The words that are whole numbers.
    numbers: HashMap<i64, i64>,
    repeated: Option<String>,
}

impl Lookup {
    /// Numbers the words from 0.
    pub fn new(words: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::with_ids(words.into_iter().zip(0..))
    }

    /// Gives each word its own number.
    pub fn with_ids(pairs: impl IntoIterator<Item = (impl ToString, i64)>) -> Self {
        let mut vocabulary = Vocabulary::default();
        for (word, id) in pairs {
            let word = word.to_string();
            vocabulary.numbers.extend(word.parse().ok().map(|number: i64| (number, id)));
            if vocabulary.words.insert(word.clone(), id).is_some() {
                vocabulary.repeated = Some(word);
            }
        }
        Self { vocabulary }
    }
}

impl<'de> Deserialize<'de> for Vocabulary {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let word = |word: Json| match word {
            Json::String(word) => Some(word),
            other => other.as_i64().map(|number| number.to_string()),
        };
        let pairs: Option<Vec<_>> = match Json::deserialize(deserializer)? {
            Json::Array(words) => {
                words.into_iter().zip(0..).map(|(w, id)| Some((word(w)?, id))).collect()
            }
            Json::Object(ids) => ids.into_iter().map(|(w, id)| Some((w, id.as_i64()?))).collect(),
            _ => None,
        };
        let wanted =
            "expected a list of strings or whole numbers, or a dict from them to whole numbers";
        Ok(Lookup::with_ids(pairs.ok_or_else(|| D::Error::custom(wanted))?).vocabulary)
    }
}

impl Op for Lookup {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let Vocabulary { words, numbers, repeated } = &self.vocabulary;
        require(!words.is_empty(), || "the vocabulary is empty".to_owned())?;
        if let Some(word) = repeated {
            return Err(Error::spec(format!("the vocabulary has {word:?} twice")).remedy(
                "List each value once, as sorted(set(data.column(name))) does. \
                 For COCO's labels, list the category ids.",
            ));
        }
        match input {
            ValueType::Text | ValueType::Bytes => Ok(ValueType::scalar(DType::I64)),
            ValueType::Array { dtype, shape } if !dtype.is_float() => {
                require(numbers.len() == words.len(), || {
                    format!("it gets {input}, but the vocabulary is not of whole numbers")
                })?;
                Ok(ValueType::Array { dtype: DType::I64, shape: shape.clone() })
            }
            _ => Err(wrong_input("text or whole numbers", input)),
        }
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let Vocabulary { words, numbers, .. } = &self.vocabulary;
        let Value::Array(array) = value else {
            let word = text_of(value)?;
            let absent = || unknown(format_args!("{:?}", &word[..word.floor_char_boundary(200)]));
            return Ok(Array::scalar(words.get(word).ok_or_else(absent)?).into());
        };
        let ids = sample.scratch.copy(array.cast(DType::I64, sample.scratch)?.values::<i64>()?)?;
        for id in &mut *ids {
            *id = *numbers.get(id).ok_or_else(|| unknown(*id))?;
        }
        Ok(Array::new(array.shape(), ids)?.into())
    }
}

impl BuiltIn for Lookup {
    fn cache_key(&self) -> Option<String> {
        Some(format!("lookup {:?}", self.vocabulary.words.iter().collect::<BTreeMap<_, _>>()))
    }
}

fn unknown(word: impl std::fmt::Display) -> Error {
    Error::data(format!("{word} is not in the vocabulary"))
        .remedy("Add it to the vocabulary, or pass on_error=\"skip\".")
}
