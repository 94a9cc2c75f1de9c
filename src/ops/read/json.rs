//! JSON values in a sample. A value is the slice of text that spells it: no tree is built.
//!
//! It takes what Python's `json` writes, `NaN` and `Infinity` included. Limits: 1 GiB of text, and
//! 128 levels of nesting.

use super::json_index::{CHECKED, JsonIndex, memo_key};
use super::text::text_of;
use crate::Value;
use crate::sys::Scratch;
use crate::types::json_scanner::{Stop, StrictScanner};
use crate::types::{Error, Result};

/// One valid JSON value, without spaces around it.
#[derive(Clone, Copy, Debug)]
pub(in crate::ops) struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    /// Validates a value that is text or bytes. However many columns take keys from a long
    /// one, it is checked at most twice for a sample.
    pub fn parse(value: Value<'a>, scratch: &'a Scratch) -> Result<Self> {
        let key = match value {
            Value::Text(text) => memo_key(text.as_bytes(), CHECKED),
            Value::Bytes(bytes) => memo_key(bytes, CHECKED),
            _ => None,
        };
        if let Some(checked) = key.and_then(|key| scratch.recall_text(key)) {
            return Ok(Self(checked));
        }
        let text = text_of(value)?;
        let mut scanner = StrictScanner::new(text);
        let json = scanner.value().map(Self).map_err(into_error)?;
        scanner.peek().map_err(into_error)?;
        if scanner.offset() < text.len() {
            return Err(into_error(scanner.expected("the end")));
        }
        let again = key.filter(|&key| scratch.count(key) > 1);
        Ok(again.and_then(|key| scratch.remember_text(key, json.0).ok()).map_or(json, Self))
    }

    /// A value of the type [`ValueType::Json`](crate::ValueType::Json), which has been checked.
    pub fn checked(value: Value<'a>) -> Result<Self> {
        value.as_text().map(Self)
    }

    /// As a value of that type. `null` is missing, for the reason `why`.
    pub fn into_value(self, why: &'a str) -> Value<'a> {
        if self.0 == "null" { Value::Missing(why) } else { Value::Text(self.0) }
    }

    pub fn as_written(self) -> &'a str {
        self.0
    }

    pub fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    pub fn is_list(self) -> bool {
        self.0.starts_with('[')
    }

    /// The value of an object's `key`. Of several, the last counts, as in Python.
    pub fn member(self, key: &str, scratch: &'a Scratch) -> Result<Option<Self>> {
        if !self.0.starts_with('{') {
            return Err(Error::data(format!("{} is not an object with keys", self.shown())));
        }
        if let Some(index) = JsonIndex::of(self, scratch) {
            return Ok(index.member(key));
        }
        let mut found = None;
        self.each_item(|name, value| {
            if name.is_some_and(|name| name.string_eq(key)) {
                found = Some(value);
            }
        })?;
        Ok(found)
    }

    /// A list's item. A negative `index` counts from the end.
    pub fn item(self, mut index: i64, scratch: &'a Scratch) -> Result<Option<Self>> {
        self.check_list()?;
        if let Some(items) = JsonIndex::of(self, scratch) {
            return Ok(items.item(index));
        }
        if index < 0 {
            index += self.count_items()? as i64;
        }
        let (mut found, mut at) = (None, 0);
        self.each_item(|_, value| {
            found = if at == index { Some(value) } else { found };
            at += 1;
        })?;
        Ok(found)
    }

    pub(super) fn check_list(self) -> Result<()> {
        match self.is_list() {
            true => Ok(()),
            false => Err(Error::data(format!("{} is not a list", self.shown()))),
        }
    }

    /// The number of a list's items, or of an object's members.
    pub(super) fn count_items(self) -> Result<usize> {
        let mut count = 0;
        self.each_item(|_, _| count += 1).map(|()| count)
    }

    /// Calls `visit` with each key, if this is an object, and each value.
    pub(super) fn each_item(self, mut visit: impl FnMut(Option<Self>, Self)) -> Result<()> {
        let mut scanner = StrictScanner::new(self.0);
        scanner.each_item(|key, value| visit(key.map(Self), Self(value))).map_err(into_error)
    }

    /// Where `inner`, a key or a value of this one, begins and ends.
    pub(super) fn span_of(self, inner: Self) -> [usize; 2] {
        let start = inner.0.as_ptr().addr() - self.0.as_ptr().addr();
        [start, start + inner.0.len()]
    }

    /// The reverse of [`span_of`](Self::span_of).
    pub(super) fn at(self, [start, end]: [usize; 2]) -> Self {
        Self(&self.0[start..end])
    }

    /// A string unescaped, or else the value as it is written.
    pub fn unquoted(self, scratch: &'a Scratch) -> Result<&'a str> {
        if !self.is_string() {
            return Ok(self.0);
        }
        if !self.0.contains('\\') {
            return Ok(self.inside());
        }
        // No escape is shorter than the character that it stands for.
        let (buffer, mut len) = (scratch.zeroed::<u8>(self.0.len())?, 0);
        self.unescape(|part| {
            buffer[len..][..part.len()].copy_from_slice(part.as_bytes());
            len += part.len();
        })?;
        str::from_utf8(&buffer[..len]).map_err(Error::data)
    }

    /// Its first 40 characters, for a message.
    pub fn shown(self) -> String {
        let more = if self.0.chars().nth(40).is_some() { "..." } else { "" };
        format!("the JSON {:.40}{more}", self.0)
    }

    fn inside(self) -> &'a str {
        &self.0[1..self.0.len() - 1]
    }

    /// Whether this string, unescaped, is `text`.
    pub(super) fn string_eq(self, text: &str) -> bool {
        if !self.0.as_bytes().contains(&b'\\') {
            return self.inside() == text;
        }
        let mut rest = Some(text);
        let read = self.unescape(|part| rest = rest.and_then(|rest| rest.strip_prefix(part)));
        read.is_ok() && rest == Some("")
    }

    /// Calls `visit` with each part of this string, unescaped.
    fn unescape(self, mut visit: impl FnMut(&str)) -> Result<()> {
        let end = StrictScanner::new(self.0).string_parts(|plain, escaped| {
            visit(plain);
            visit(escaped.encode_utf8(&mut [0; 4]));
        });
        end.map(visit).map_err(into_error)
    }
}

#[cold]
fn into_error(stop: Stop) -> Error {
    match stop {
        Stop::Invalid(_, error) => error,
        Stop::Incomplete => unreachable!("a strict scanner reports an early end as invalid"),
    }
}
