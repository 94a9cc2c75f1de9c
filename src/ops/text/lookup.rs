//! `lookup`.

use std::collections::{BTreeMap, HashMap};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

use super::{check_text, text_of};
use crate::ops::arguments::{require, wrong_input};
use crate::ops::image::pixels::remap::IdMap;
use crate::ops::read::text::pieces;
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Array, DType, Error, ImageType, Result, ValueType};
use crate::{Op, Sample, Value};

/// Gives the number that a vocabulary has for a string, or for each whole number of an array or a
/// mask.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    vocabulary: Vocabulary,
    default: Option<i64>,
    #[serde(default = "int64")]
    dtype: DType,
    separator: Option<String>,
}

fn int64() -> DType {
    DType::I64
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
        Self { vocabulary, default: None, dtype: int64(), separator: None }
    }

    setters! {
        /// The number for all that the vocabulary lacks, which otherwise makes the record bad.
        default: i64,
        /// The type of the numbers. Int64 by default.
        dtype: DType,
    }

    /// Looks up each piece of a text that `separator` divides, for a ragged array. The pieces lose
    /// the white space around them, and empty ones do not count.
    #[must_use]
    pub fn separator(self, separator: impl Into<String>) -> Self {
        Self { separator: Some(separator.into()), ..self }
    }

    fn id_of(&self, word: &str) -> Result<&i64> {
        self.vocabulary.words.get(word).or(self.default.as_ref()).ok_or_else(|| {
            let error = unknown(format_args!("{:?}", &word[..word.floor_char_boundary(200)]));
            let is_known = |piece| self.vocabulary.words.contains_key(piece);
            let divides = |mark: &&str| word.contains(mark) && pieces(word, mark).all(is_known);
            match ["|", ",", ";", " "].into_iter().find(divides) {
                Some(mark) if self.separator.is_none() => {
                    error.remedy(format!("To look up each of its pieces, pass separator={mark:?}."))
                }
                _ => error,
            }
        })
    }

    fn check_dtype(&self) -> Result<()> {
        let (dtype, ids) = (self.dtype, self.vocabulary.words.values().chain(&self.default));
        let (least, most) = dtype
            .whole_range()
            .ok_or_else(|| Error::spec(format!("dtype must be for whole numbers, not {dtype}")))?;
        match ids.filter(|&&id| !(least..=most).contains(&id.into())).min() {
            Some(id) => Err(Error::spec(format!("{id} does not fit {dtype}"))),
            None => Ok(()),
        }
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
        self.check_dtype()?;
        if let Some(separator) = &self.separator {
            require(!separator.is_empty(), || "separator must not be empty".to_owned())?;
            return check_text(input).map(|()| ValueType::ragged(self.dtype, 1));
        }
        let output = match *input {
            ValueType::Text | ValueType::Bytes => return Ok(ValueType::scalar(self.dtype)),
            ValueType::Array { dtype, ref shape } if !dtype.is_float() => {
                ValueType::Array { dtype: self.dtype, shape: shape.clone() }
            }
            ValueType::Image(image) if !image.raw && image.channels != Some(1) => {
                return Err(wrong_input("a mask", input).remedy("Decode it with mode=\"raw\"."));
            }
            ValueType::Image(image) if !image.dtype.is_float() => {
                ValueType::Image(ImageType { dtype: self.dtype, raw: true, ..image })
            }
            _ => return Err(wrong_input("text or whole numbers", input)),
        };
        require(numbers.len() == words.len(), || {
            format!("it gets {input}, but the vocabulary is not of whole numbers")
        })?;
        Ok(output)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let scratch = sample.scratch;
        let ids = match value {
            Value::Image(mask) => return Ok(mask.remapped(self, self.dtype, sample)?.into()),
            Value::Array(array) => {
                let ids = array.whole_numbers(scratch)?;
                for id in &mut *ids {
                    *id = match *id {
                        // A vocabulary holds no number beyond int64.
                        ..0 if array.dtype() == DType::U64 => {
                            self.default.ok_or_else(|| unknown(*id as u64))?
                        }
                        _ => self.get(*id).ok_or_else(|| unknown(*id))?,
                    };
                }
                Array::new(array.shape(), ids)?
            }
            _ => match &self.separator {
                None => Array::scalar(self.id_of(text_of(value)?)?),
                Some(separator) => {
                    let words = pieces(text_of(value)?, separator);
                    let ids = scratch.zeroed(words.clone().count())?;
                    for (id, word) in ids.iter_mut().zip(words) {
                        *id = *self.id_of(word)?;
                    }
                    Array::new(scratch.copy(&[ids.len()])?, ids)?
                }
            },
        };
        Ok(ids.cast(self.dtype, scratch)?.into())
    }
}

impl IdMap for Lookup {
    fn get(&self, id: i64) -> Option<i64> {
        self.vocabulary.numbers.get(&id).copied().or(self.default)
    }

    fn unknown(&self, id: i64) -> Error {
        Error::data(format!("the mask's value {id} is not in the vocabulary")).remedy(
            "Add it to the vocabulary, or give a default. Look up before follow() if it is the fill.",
        )
    }
}

impl BuiltIn for Lookup {
    fn roles(&self) -> Roles<'_> {
        Roles { elementwise: self.separator.is_none(), ..Roles::default() }
    }

    fn cache_key(&self) -> Option<String> {
        let words: BTreeMap<_, _> = self.vocabulary.words.iter().collect();
        let default = self.default.map(|id| format!(" {id}")).unwrap_or_default();
        let separator = self.separator.as_ref().map(|by| format!(" by {by:?}")).unwrap_or_default();
        Some(format!("lookup {words:?}{default}{separator}"))
    }
}

fn unknown(word: impl std::fmt::Display) -> Error {
    Error::data(format!("{word} is not in the vocabulary"))
        .remedy("Add it to the vocabulary, give a default, or pass on_error=\"skip\".")
}
