//! `tokenize`.

use std::sync::OnceLock;

use serde::{Deserialize, Deserializer};

use super::tokenizer::Tokenizer;
use super::{check_text, text_of};
use crate::ops::roles::{BuiltIn, PadsParts, Roles};
use crate::ops::{AxisPadding, Key};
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

/// Runs a Hugging Face tokenizer, giving the int64 parts `"input_ids"` and `"attention_mask"`.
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
    #[serde(skip)]
    loaded: OnceLock<Result<Tokenizer>>,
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
            loaded: OnceLock::new(),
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

    fn parts(&self) -> [(String, ValueType); 2] {
        let row = ValueType::Array { dtype: DType::I64, shape: vec![self.fixed_length()] };
        ["input_ids", "attention_mask"].map(|name| (name.to_owned(), row.clone()))
    }

    fn fixed_length(&self) -> Option<usize> {
        self.max_length.filter(|_| self.padding == TokenPadding::MaxLength)
    }
}

impl Op for Tokenize {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        check_text(input)?;
        if self.padding == TokenPadding::MaxLength && self.max_length.is_none() {
            return Err(Error::spec("there is no max_length to pad to")
                .remedy("Give one, or pass padding=\"longest\" or padding=False."));
        }
        self.pad_id_and_side()?;
        Ok(ValueType::Parts(self.parts().into()))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (text, scratch) = (text_of(value)?, sample.scratch);
        let encoder = &self.loaded()?.encoder;
        let pieces = [&encoder.before, encoder.encode(text, scratch)?, &encoder.after];
        let (tokens, count) = (pieces.into_iter().flatten(), pieces.map(<[u32]>::len).iter().sum());
        let len = self.fixed_length().unwrap_or(count);
        let (pad_id, side) = self.pad_id_and_side()?.unwrap_or((0, Side::Right));
        let start = if side == Side::Left { len - count } else { 0 };
        let (ids, mask) = (scratch.filled(len, pad_id)?, scratch.zeroed::<i64>(len)?);
        ids[start..].iter_mut().zip(tokens).for_each(|(id, &token)| *id = token.into());
        mask[start..][..count].fill(1);
        let shape = &*scratch.copy(&[len])?;
        let parts = [Array::new(shape, ids)?.into(), Array::new(shape, mask)?.into()];
        Ok(Value::Parts(scratch.copy(&parts)?))
    }
}

impl PadsParts for Tokenize {
    fn padding_of(&self, part: &Key) -> Option<AxisPadding> {
        let (id, side) =
            self.pad_id_and_side().ok()?.filter(|_| self.padding == TokenPadding::Longest)?;
        let is_ids = part.position(&self.parts()).ok()? == 0;
        let value = Number::Float(if is_ids { id as f64 } else { 0.0 });
        Some(AxisPadding { length: None, value, axis: -1, leading: side == Side::Left })
    }
}

impl BuiltIn for Tokenize {
    fn roles(&self) -> Roles<'_> {
        Roles { pads_parts: Some(self), ..Roles::default() }
    }

    fn cache_key(&self) -> Option<String> {
        // The library's text has the truncation in it, and stands for files that may have changed.
        let (library, pad_id_and_side) =
            (self.loaded().ok()?.encoder.library.to_string(false).ok()?, self.pad_id_and_side());
        Some(format!("tokenize {:?} {:?} {library}", self.fixed_length(), pad_id_and_side.ok()?))
    }
}
