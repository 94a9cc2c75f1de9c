//! JSON, read a piece at a time. Unlike `serde_json`, this takes the `NaN` and `Infinity` that
//! Python writes, leaves a number as it is spelt, and can be tried again on a wider window.

use std::borrow::Cow;

use super::{Parsed, Stop, Text};
use crate::types::{Error, Result};

/// How deep lists and objects may nest.
const DEEPEST: usize = 64;

/// A place in some JSON.
pub(crate) struct Json<'t> {
    text: &'t str,
    at: usize,
    depth: usize,
}

impl<'t> Json<'t> {
    pub fn new(text: &'t str) -> Self {
        Self { text, at: 0, depth: 0 }
    }

    /// Blames `error` on this place.
    pub fn stop(&self, error: Error) -> Stop {
        Stop::Bad(self.at, error)
    }

    #[cold]
    fn expected(&self, what: &str) -> Stop {
        let line = self.text[self.at..].lines().next().unwrap_or_default();
        let found: String = line.chars().take(20).collect();
        self.stop(Error::data(format!("the JSON has `{found}` where {what} should be")))
    }

    /// The next byte that is not white space.
    #[inline]
    pub fn peek(&mut self) -> Parsed<u8> {
        loop {
            match *self.text.as_bytes().get(self.at).ok_or(Stop::Short)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    #[inline]
    fn take(&mut self, byte: u8) -> Parsed<bool> {
        let found = self.peek()? == byte;
        self.at += usize::from(found);
        Ok(found)
    }

    #[inline]
    fn require(&mut self, byte: u8, what: &str) -> Parsed<()> {
        if self.take(byte)? { Ok(()) } else { Err(self.expected(what)) }
    }

    /// Passes what follows an item, and says whether another comes.
    #[inline]
    fn has_another(&mut self, closer: u8) -> Parsed<bool> {
        if self.take(b',')? {
            return Ok(!self.take(closer)?);
        }
        self.require(closer, if closer == b']' { "a comma or ]" } else { "a comma or }" })?;
        Ok(false)
    }

    /// Passes an opening bracket, and says whether an item comes.
    #[inline]
    fn has_first(&mut self, [opener, closer]: [u8; 2]) -> Parsed<bool> {
        self.require(opener, if opener == b'[' { "a list" } else { "an object" })?;
        Ok(!self.take(closer)?)
    }

    #[inline]
    fn items(
        &mut self,
        brackets: [u8; 2],
        mut item: impl FnMut(&mut Self) -> Parsed<()>,
    ) -> Parsed<()> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(self.stop(Error::data(format!("the JSON nests more than {DEEPEST} deep"))));
        }
        let mut more = self.has_first(brackets)?;
        while more {
            item(self)?;
            more = self.has_another(brackets[1])?;
        }
        self.depth -= 1;
        Ok(())
    }

    /// Reads a list. `item` must read one value.
    #[inline]
    pub fn list(&mut self, item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        self.items(*b"[]", item)
    }

    /// Reads an object. `member` gets each key, and must read its value.
    #[inline]
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &str) -> Parsed<()>) -> Parsed<()> {
        self.items(*b"{}", |json| {
            let key = json.key()?;
            member(json, &key)
        })
    }

    #[inline]
    fn key(&mut self) -> Parsed<Cow<'t, str>> {
        let key = self.string()?;
        self.require(b':', "a colon")?;
        Ok(key)
    }

    #[inline]
    pub fn string(&mut self) -> Parsed<Cow<'t, str>> {
        self.require(b'"', "a string in double quotes")?;
        let mut unescaped = String::new();
        loop {
            let rest = &self.text[self.at..];
            let len = memchr::memchr3(b'"', b'\\', b'\n', rest.as_bytes()).ok_or(Stop::Short)?;
            self.at += len + 1;
            match rest.as_bytes()[len] {
                b'"' if unescaped.is_empty() => return Ok(rest[..len].into()),
                b'"' => return Ok((unescaped + &rest[..len]).into()),
                b'\\' => {
                    unescaped.push_str(&rest[..len]);
                    unescaped.push(self.escaped()?);
                }
                _ => {
                    let error = Error::data("the line ends inside a string");
                    return Err(Stop::Bad(self.at - 1, error));
                }
            }
        }
    }

    /// What follows a backslash. Half of a surrogate pair becomes U+FFFD.
    fn escaped(&mut self) -> Parsed<char> {
        let (len, character) = match self.text.as_bytes()[self.at..] {
            [] => return Err(Stop::Short),
            [byte @ (b'"' | b'\\' | b'/'), ..] => (1, byte.into()),
            [b'n', ..] => (1, '\n'),
            [b't', ..] => (1, '\t'),
            [b'r', ..] => (1, '\r'),
            [b'b', ..] => (1, '\x08'),
            [b'f', ..] => (1, '\x0c'),
            [b'u', ..] => {
                let first = self.unit(self.at + 1)?;
                let paired = (0xd800..0xdc00).contains(&first)
                    && self.text[self.at + 5..].starts_with("\\u");
                let second = if paired { self.unit(self.at + 7)? } else { 0 };
                let character = char::decode_utf16([first, second]).next().and_then(Result::ok);
                character.map_or((5, char::REPLACEMENT_CHARACTER), |c| (6 * c.len_utf16() - 1, c))
            }
            _ => return Err(self.expected("the letter of an escape, after a backslash,")),
        };
        self.at += len;
        Ok(character)
    }

    fn unit(&self, at: usize) -> Parsed<u16> {
        let digits = self.text.as_bytes().get(at..at + 4).ok_or(Stop::Short)?;
        let unit = digits
            .iter()
            .try_fold(0, |unit, &d| Some(unit * 16 + char::from(d).to_digit(16)? as u16));
        unit.ok_or_else(|| self.expected("u and four hexadecimal digits"))
    }

    /// Reads a value that has neither quotes nor brackets, if `parse` takes it.
    #[inline]
    pub fn word<T>(&mut self, what: &str, parse: impl Fn(&'t str) -> Option<T>) -> Parsed<T> {
        self.peek()?;
        let rest = &self.text[self.at..];
        let ends = |byte: u8| !byte.is_ascii_alphanumeric() && !matches!(byte, b'.' | b'-' | b'+');
        let len = rest.bytes().position(ends).ok_or(Stop::Short)?;
        let value = parse(&rest[..len]).ok_or_else(|| self.expected(what))?;
        self.at += len;
        Ok(value)
    }

    #[inline]
    pub fn number(&mut self) -> Parsed<f64> {
        self.word("a number", |word| word.parse().ok())
    }

    /// Reads a number, `true`, `false` or `null`, and gives it as it is spelt.
    #[inline]
    pub fn literal(&mut self) -> Parsed<&'t str> {
        let valid = |word: &&str| {
            let whole = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
            whole || matches!(*word, "true" | "false" | "null") || word.parse::<f64>().is_ok()
        };
        self.word("a value", |word| Some(word).filter(valid))
    }

    /// Reads any value, and gives it as it is spelt.
    pub fn value(&mut self) -> Parsed<&'t str> {
        let (first, start) = (self.peek()?, self.at);
        match first {
            b'"' => drop(self.string()?),
            b'[' => self.list(|json| json.value().map(drop))?,
            b'{' => self.object(|json, _| json.value().map(drop))?,
            _ => return self.literal(),
        }
        Ok(&self.text[start..self.at])
    }
}

/// JSON that may be far larger than the window.
impl Text<'_> {
    /// Reads something that is small enough for the window. `read` may be called more than once.
    #[inline]
    pub fn json<T>(
        &mut self,
        mut read: impl for<'t> FnMut(&mut Json<'t>, &'t Self) -> Parsed<T>,
    ) -> Result<T> {
        let unfinished = || {
            Error::data("the file ends before the JSON does")
                .remedy("It was cut short: write or download it again.")
        };
        self.peek_after(u8::is_ascii_whitespace)?;
        self.parse(unfinished, |text| {
            let mut json = Json::new(text.rest());
            read(&mut json, text).map(|value| (json.at, value))
        })
    }

    fn json_items(
        &mut self,
        brackets: [u8; 2],
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut more = self.json(|json, _| json.has_first(brackets))?;
        while more {
            item(self)?;
            more = self.json(|json, _| json.has_another(brackets[1]))?;
        }
        Ok(())
    }

    /// Reads a list of any length. `item` must read one value.
    pub fn json_list(&mut self, item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.json_items(*b"[]", item)
    }

    /// Reads an object of any size. `member` gets each key, and must read its value.
    pub fn json_object(
        &mut self,
        mut member: impl FnMut(&mut Self, &str) -> Result<()>,
    ) -> Result<()> {
        self.json_items(*b"{}", |text| {
            let key = text.json(|json, _| json.key().map(Cow::into_owned))?;
            member(text, &key)
        })
    }
}
