//! A JSON scanner that builds nothing: a value is the stretch of text that spells it.
//!
//! It takes what Python's `json` writes, `NaN` and `Infinity` included. Limits: 1 GiB of text, and
//! 128 levels of nesting.

use super::json_index::{CHECKED, JsonIndex, memo_key};
use super::text::text_of;
use crate::Value;
use crate::sys::Scratch;
use crate::types::{Error, Result};

const MAX_NESTING: usize = 128;

/// One valid JSON value, without spaces around it.
#[derive(Clone, Copy, Debug)]
pub(in crate::ops) struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    /// Checks all of a value that is text or bytes. However many columns take keys from a long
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
        let mut scanner = Scanner { text: text_of(value)?, at: 0 };
        let json = scanner.value(0)?;
        if scanner.peek().is_some() {
            return Err(scanner.expected("the end"));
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
            if name.is_some_and(|name| name.spells(key)) {
                found = Some(value);
            }
        })?;
        Ok(found)
    }

    /// A list's item. A negative `index` counts from the end.
    pub fn item(self, mut index: i64, scratch: &'a Scratch) -> Result<Option<Self>> {
        if !self.is_list() {
            return Err(Error::data(format!("{} is not a list", self.shown())));
        }
        if let Some(items) = JsonIndex::of(self, scratch) {
            return Ok(items.item(index));
        }
        if index < 0 {
            self.each_item(|_, _| index += 1)?;
        }
        let (mut found, mut at) = (None, 0);
        self.each_item(|_, value| {
            found = if at == index { Some(value) } else { found };
            at += 1;
        })?;
        Ok(found)
    }

    /// Shows `visit` each key, if this is an object, and each value.
    pub(super) fn each_item(self, mut visit: impl FnMut(Option<Self>, Self)) -> Result<()> {
        Scanner { text: self.0, at: 0 }.items(0, &mut visit)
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

    /// What a string says, or else the value as it is written.
    pub fn unquoted(self, scratch: &'a Scratch) -> Result<&'a str> {
        if !self.is_string() {
            return Ok(self.0);
        }
        if !self.0.contains('\\') {
            return Ok(self.inside());
        }
        // No escape is shorter than the letter that it stands for.
        let (room, mut len) = (scratch.zeroed::<u8>(self.0.len())?, 0);
        self.letters().for_each(|letter| len += letter.encode_utf8(&mut room[len..]).len());
        str::from_utf8(&room[..len]).map_err(Error::data)
    }

    /// Its beginning, for a message.
    pub fn shown(self) -> String {
        let more = if self.0.chars().nth(40).is_some() { "..." } else { "" };
        format!("the JSON {:.40}{more}", self.0)
    }

    fn inside(self) -> &'a str {
        &self.0[1..self.0.len() - 1]
    }

    pub(super) fn spells(self, text: &str) -> bool {
        match self.0.as_bytes().contains(&b'\\') {
            true => self.letters().eq(text.chars()),
            false => self.inside() == text,
        }
    }

    /// The letters of a string. Half of a surrogate pair gives U+FFFD.
    fn letters(self) -> impl Iterator<Item = char> {
        let mut rest = self.inside();
        std::iter::from_fn(move || {
            if let Some(first) = code_unit(rest) {
                let units = [first].into_iter().chain(code_unit(&rest[6..]));
                let letter = char::decode_utf16(units).next()?.unwrap_or('\u{fffd}');
                rest = &rest[6 * letter.len_utf16()..];
                return Some(letter);
            }
            let mut letters = rest.chars();
            let letter = match letters.next()? {
                '\\' => match letters.next()? {
                    'b' => '\x08',
                    'f' => '\x0c',
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    itself => itself,
                },
                itself => itself,
            };
            rest = letters.as_str();
            Some(letter)
        })
    }
}

/// What the `\uXXXX` that `text` begins with stands for.
fn code_unit(text: &str) -> Option<u16> {
    let digits = text.strip_prefix("\\u")?.get(..4).filter(|digits| !digits.starts_with('+'));
    u16::from_str_radix(digits?, 16).ok()
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    fn value(&mut self, depth: usize) -> Result<Json<'a>> {
        let (first, start) = (self.peek(), self.at);
        match first {
            Some(b'{' | b'[') => self.items(depth, &mut |_, _| ())?,
            Some(b'"') => self.string()?,
            _ => {
                let words = ["true", "false", "null", "NaN", "Infinity", "-Infinity"];
                match words.iter().find(|word| self.rest().starts_with(word.as_bytes())) {
                    Some(word) => self.at += word.len(),
                    None => self.number()?,
                }
            }
        }
        Ok(Json(&self.text[start..self.at]))
    }

    /// Passes an object or a list, showing `visit` each key, if there are keys, and each value.
    fn items(
        &mut self,
        depth: usize,
        visit: &mut impl FnMut(Option<Json<'a>>, Json<'a>),
    ) -> Result<()> {
        if depth == MAX_NESTING {
            return Err(Error::data(format!("the JSON is nested over {MAX_NESTING} levels deep")));
        }
        let keyed = self.rest().starts_with(b"{");
        let close = if keyed { b'}' } else { b']' };
        self.at += 1;
        if self.take(close) {
            return Ok(());
        }
        loop {
            let key = if keyed { Some(self.key(depth)?) } else { None };
            visit(key, self.value(depth + 1)?);
            if self.take(close) {
                return Ok(());
            }
            if !self.take(b',') {
                return Err(self.expected(if keyed { "a comma or }" } else { "a comma or ]" }));
            }
        }
    }

    fn key(&mut self, depth: usize) -> Result<Json<'a>> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a key in double quotes"));
        }
        let key = self.value(depth)?;
        if self.take(b':') { Ok(key) } else { Err(self.expected("a colon")) }
    }

    fn string(&mut self) -> Result<()> {
        self.at += 1;
        loop {
            self.at += memchr::memchr2(b'"', b'\\', self.rest()).unwrap_or(self.rest().len());
            self.at += match self.rest() {
                [] => return Err(self.expected("a closing quote")),
                [b'"', ..] => break,
                [_, b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                _ if code_unit(&self.text[self.at..]).is_some() => 6,
                _ => return Err(self.expected("a valid escape")),
            };
        }
        self.at += 1;
        Ok(())
    }

    fn number(&mut self) -> Result<()> {
        self.skip(b"-");
        let mut whole = self.skip(b"0") || self.digits();
        if whole && self.skip(b".") {
            whole = self.digits();
        }
        if whole && self.skip(b"eE") {
            self.skip(b"+-");
            whole = self.digits();
        }
        if whole { Ok(()) } else { Err(self.expected("a value")) }
    }

    fn digits(&mut self) -> bool {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        count > 0
    }

    /// Passes the very next byte, if it is one of `these`.
    fn skip(&mut self, these: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|byte| these.contains(byte));
        self.at += usize::from(found);
        found
    }

    /// Passes any spaces, and then `byte` if it comes next.
    fn take(&mut self, byte: u8) -> bool {
        self.peek();
        self.skip(&[byte])
    }

    /// Passes any spaces, and gives the byte after them.
    fn peek(&mut self) -> Option<u8> {
        while self.skip(b" \n\r\t") {}
        self.rest().first().copied()
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    #[cold]
    fn expected(&self, what: &str) -> Error {
        let found = match &self.text[self.at..] {
            "" => "ends".to_owned(),
            rest => format!("has {:?}", format!("{rest:.20}")),
        };
        Error::data(format!(
            "the JSON is not valid: it {found} at byte {}, where {what} belongs",
            self.at
        ))
    }
}
