//! `tokenize`.

use std::sync::OnceLock;

use serde::{Deserialize, Deserializer};

use super::template::{Template, share};
use super::tokenizer::Tokenizer;
use super::{check_text, text_of};
use crate::ops::arguments::{require, wrong_input, yes};
use crate::ops::roles::{BuiltIn, PadsParts, Roles};
use crate::ops::{AxisPadding, Key};
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, Number, Result, ValueType};
use crate::{Op, Sample, Value};

/// An end of a row of tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    /// The start.
    Left,
    /// The end.
    Right,
}

/// The length that rows of tokens are padded to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TokenPadding {
    /// `max_length`.
    #[default]
    MaxLength,
    /// That of the batch's longest row.
    Longest,
    /// None, so that the columns are ragged.
    DoNotPad,
}

/// Runs a Hugging Face tokenizer, giving the int64 parts `"input_ids"`, `"attention_mask"` and
/// `"token_type_ids"`.
///
/// It takes a text, or a pair of them from [`inputs`](crate::inputs). Of a pair that is too long, the
/// longer text is cut first.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tokenize {
    tokenizer: String,
    max_length: Option<usize>,
    #[serde(default, deserialize_with = "name_or_bool")]
    padding: TokenPadding,
    pad_id: Option<i64>,
    padding_side: Option<Side>,
    truncation_side: Option<Side>,
    #[serde(default = "yes")]
    add_special_tokens: bool,
    #[serde(skip)]
    loaded: OnceLock<Result<Tokenizer>>,
    /// For one text, and for a pair.
    #[serde(skip)]
    templates: [OnceLock<Result<Template>>; 2],
}

/// As in `transformers`, true stands for "longest".
fn name_or_bool<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TokenPadding, D::Error> {
    match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::Bool(true) => Ok(TokenPadding::Longest),
        serde_json::Value::Bool(false) => Ok(TokenPadding::DoNotPad),
        name => TokenPadding::deserialize(name).map_err(serde::de::Error::custom),
    }
}

impl Tokenize {
    /// Truncates and pads to `max_length`. `tokenizer` is the path of a `tokenizer.json` or of its
    /// folder, or else that file's text.
    pub fn new(tokenizer: impl Into<String>, max_length: impl Into<Option<usize>>) -> Self {
        Self {
            tokenizer: tokenizer.into(),
            max_length: max_length.into(),
            padding: TokenPadding::MaxLength,
            pad_id: None,
            padding_side: None,
            truncation_side: None,
            add_special_tokens: true,
            loaded: OnceLock::new(),
            templates: Default::default(),
        }
    }

    setters! {
        /// The length to pad to.
        padding: TokenPadding,
        /// The id to pad with, in place of the tokenizer's own.
        pad_id: i64,
        /// The end to pad, in place of the tokenizer's own.
        padding_side: Side,
        /// The end to cut, in place of the tokenizer's own.
        truncation_side: Side,
        /// Whether the tokenizer's special tokens go around the text, as they do by default.
        add_special_tokens: bool,
    }

    fn template(&self, texts: usize) -> Result<&Template> {
        let library = &self.loaded()?.encoder.library;
        let make = || Template::new(library, texts, self.add_special_tokens);
        self.templates[texts - 1].get_or_init(make).as_ref().map_err(Error::clone)
    }

    /// The tokens of one text or two, cut so that together they are at most `room`.
    fn encode<'a>(
        &self,
        texts: &[Value<'_>],
        room: usize,
        scratch: &'a Scratch,
    ) -> Result<[&'a [u32]; 2]> {
        let (encoder, mut ids) = (&self.loaded()?.encoder, [&[][..]; 2]);
        for (ids, &text) in ids.iter_mut().zip(texts) {
            *ids = encoder.encode(text_of(text)?, scratch)?;
        }
        let mut lengths = ids.map(<[u32]>::len);
        // Which of two texts that were both cut is the longer decides who gets the odd token.
        if room % 2 == 1 && self.max_length.is_some_and(|most| lengths[0].min(lengths[1]) >= most) {
            for (length, &text) in lengths.iter_mut().zip(texts) {
                *length = encoder.count(text_of(text)?, scratch)?;
            }
        }
        let kept = share(room, lengths);
        Ok([0, 1].map(|text| encoder.cut(ids[text], kept[text])))
    }

    fn loaded(&self) -> Result<&Tokenizer> {
        let load = || Tokenizer::load(&self.tokenizer, self.max_length, self.truncation_side);
        self.loaded.get_or_init(load).as_ref().map_err(Error::clone)
    }

    /// The id and the side of the padding, if there is any.
    fn pad_id_and_side(&self) -> Result<Option<(i64, Side)>> {
        let tokenizer = self.loaded()?;
        if self.padding == TokenPadding::DoNotPad {
            return Ok(None);
        }
        let id = self.pad_id.or(tokenizer.pad_id.map(i64::from)).ok_or_else(|| {
            Error::spec("the tokenizer has no padding token")
                .remedy("Pass pad_id, such as the id of its end token, or padding=False.")
        })?;
        Ok(Some((id, self.padding_side.unwrap_or(tokenizer.padding_side))))
    }

    fn parts(&self) -> [(String, ValueType); 3] {
        let row = ValueType::Array { dtype: DType::I64, shape: vec![self.fixed_length()] };
        ["input_ids", "attention_mask", "token_type_ids"].map(|name| (name.to_owned(), row.clone()))
    }

    fn fixed_length(&self) -> Option<usize> {
        self.max_length.filter(|_| self.padding == TokenPadding::MaxLength)
    }
}

impl Op for Tokenize {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let texts = match input {
            ValueType::Parts(pair) if pair.len() == 2 => {
                pair.iter().try_for_each(|(_, text)| check_text(text)).map(|()| 2)?
            }
            ValueType::Parts(_) => return Err(wrong_input("one text or two", input)),
            _ => check_text(input).map(|()| 1)?,
        };
        if self.padding == TokenPadding::MaxLength && self.max_length.is_none() {
            return Err(Error::spec("there is no max_length to pad to")
                .remedy("Give one, or pass padding=\"longest\" or padding=False."));
        }
        let special = self.template(texts)?.special_tokens();
        require(self.max_length.is_none_or(|max_length| max_length > special), || {
            format!("max_length must be more than the tokenizer's {special} special tokens")
        })?;
        self.pad_id_and_side()?;
        Ok(ValueType::Parts(self.parts().into()))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let texts =
            if let Value::Parts(pair) = value { pair } else { std::slice::from_ref(&value) };
        let (template, scratch) = (self.template(texts.len())?, sample.scratch);
        let special = template.special_tokens();
        let own = self.encode(texts, self.max_length.unwrap_or(usize::MAX) - special, scratch)?;
        let count = special + own[0].len() + own[1].len();
        let len = self.fixed_length().unwrap_or(count);
        let (pad_id, side) = self.pad_id_and_side()?.unwrap_or((0, Side::Right));
        let start = if side == Side::Left { len - count } else { 0 };
        let (ids, mask) = (scratch.filled(len, pad_id)?, scratch.zeroed::<i64>(len)?);
        let types = scratch.zeroed::<i64>(len)?;
        for ((id, type_id), at) in template.fill(own).zip(start..) {
            (ids[at], types[at]) = (id.into(), type_id.into());
        }
        mask[start..][..count].fill(1);
        let shape = &*scratch.copy(&[len])?;
        let part = |row: &'a [i64]| Array::new(shape, row).map(Value::Array);
        let parts = [part(ids)?, part(mask)?, part(types)?];
        Ok(Value::Parts(scratch.copy(&parts)?))
    }
}

impl PadsParts for Tokenize {
    fn padding_of(&self, part: &Key) -> Option<AxisPadding> {
        let (id, side) =
            self.pad_id_and_side().ok()?.filter(|_| self.padding == TokenPadding::Longest)?;
        let is_ids = part.position(&self.parts()).ok()? == 0;
        let value = Some(Number::Float(if is_ids { id as f64 } else { 0.0 }));
        Some(AxisPadding {
            length: None,
            multiple_of: None,
            value,
            axis: -1,
            leading: side == Side::Left,
        })
    }
}

impl BuiltIn for Tokenize {
    fn roles(&self) -> Roles<'_> {
        Roles { pads_parts: Some(self), takes_whole_text: true, ..Roles::default() }
    }

    fn cache_key(&self) -> Option<String> {
        // The library's text stands for files that may have changed.
        let (encoder, padding) = (&self.loaded().ok()?.encoder, self.pad_id_and_side().ok()?);
        let lengths = (self.max_length, self.fixed_length(), encoder.keeps_end);
        let (special, library) = (self.add_special_tokens, encoder.library.to_string(false).ok()?);
        Some(format!("tokenize {lengths:?} {padding:?} {special} {library}"))
    }
}
