//! A JSON scanner that builds no tree: it returns each value as the text that spells it.
//!
//! Unlike `serde_json`, it accepts the `NaN` and `Infinity` that Python writes, and can tell text
//! that is wrong from text that is incomplete.

use std::borrow::Cow;

use super::{Error, Result};

/// Why a parser stopped.
pub(crate) enum Stop {
    /// The text ended first. The caller may try again with more.
    Incomplete,
    /// The text is wrong at this byte.
    Invalid(usize, Error),
}

pub(crate) type Parsed<T> = Result<T, Stop>;

/// Scans part of a dataset's file. It allows trailing commas and any number that Rust parses.
pub(crate) type FileScanner<'t> = Scanner<'t, false>;
/// Scans a whole value by JSON's own grammar, but allows control characters in strings.
pub(crate) type StrictScanner<'t> = Scanner<'t, true>;

pub(crate) struct Scanner<'t, const STRICT: bool> {
    text: &'t str,
    at: usize,
    depth: usize,
}

impl<'t, const STRICT: bool> Scanner<'t, STRICT> {
    const MAX_DEPTH: usize = if STRICT { 128 } else { 64 };

    pub fn new(text: &'t str) -> Self {
        Self { text, at: 0, depth: 0 }
    }

    /// The bytes that have been read.
    pub fn offset(&self) -> usize {
        self.at
    }

    /// Reports `error` at the current offset.
    pub fn stop(&self, error: Error) -> Stop {
        Stop::Invalid(self.at, error)
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Stop {
        let (at, rest) = (self.at, &self.text[self.at..]);
        self.stop(Error::data(if STRICT {
            let found = match rest {
                "" => "ends".to_owned(),
                _ => format!("has {:?}", format!("{rest:.20}")),
            };
            format!("the JSON is not valid: it {found} at byte {at}, where {what} belongs")
        } else {
            let line = rest.lines().next().unwrap_or_default();
            format!("the JSON has `{line:.20}` where {what} should be")
        }))
    }

    #[inline]
    fn rest(&self) -> &'t [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// Skips white space, and returns the next byte. At the end, a strict scanner returns 0, so that
    /// its caller can say what was expected there.
    #[inline]
    pub fn peek(&mut self) -> Parsed<u8> {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(b' ' | b'\t' | b'\n' | b'\r') => self.at += 1,
                Some(&byte) => return Ok(byte),
                None => return if STRICT { Ok(0) } else { Err(Stop::Incomplete) },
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

    /// Reads an opening bracket, and says whether an item follows.
    #[inline]
    pub fn has_first(&mut self, [open, close]: [u8; 2]) -> Parsed<bool> {
        self.require(open, if open == b'[' { "a list" } else { "an object" })?;
        Ok(!self.take(close)?)
    }

    /// Reads the comma or bracket after an item, and says whether another item follows.
    #[inline]
    pub fn has_another(&mut self, close: u8) -> Parsed<bool> {
        if self.take(b',')? {
            return Ok(STRICT || !self.take(close)?);
        }
        self.require(close, if close == b']' { "a comma or ]" } else { "a comma or }" })?;
        Ok(false)
    }

    #[inline]
    fn items(
        &mut self,
        brackets: [u8; 2],
        mut item: impl FnMut(&mut Self) -> Parsed<()>,
    ) -> Parsed<()> {
        self.depth += 1;
        if self.depth > Self::MAX_DEPTH {
            return Err(self.stop(Error::data(match STRICT {
                true => format!("the JSON is nested over {} levels deep", Self::MAX_DEPTH),
                false => format!("the JSON nests more than {} deep", Self::MAX_DEPTH),
            })));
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

    /// Reads an object. `member` gets each key, unescaped, and must read its value.
    #[inline]
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &str) -> Parsed<()>) -> Parsed<()> {
        self.items(*b"{}", |json| {
            let key = json.key()?;
            member(json, &key)
        })
    }

    /// Reads a list or an object, and calls `visit` with each key, if there are keys, and each
    /// value, both as written.
    #[inline]
    pub fn each_item(&mut self, mut visit: impl FnMut(Option<&'t str>, &'t str)) -> Parsed<()> {
        if self.peek()? == b'[' {
            return self.list(|json| json.value().map(|value| visit(None, value)));
        }
        self.items(*b"{}", |json| {
            json.peek()?;
            let start = json.at;
            json.string_parts(|_, _| ())?;
            let key = &json.text[start..json.at];
            json.require(b':', "a colon")?;
            json.value().map(|value| visit(Some(key), value))
        })
    }

    /// Reads a key and its colon.
    #[inline]
    pub fn key(&mut self) -> Parsed<Cow<'t, str>> {
        let key = self.string()?;
        self.require(b':', "a colon")?;
        Ok(key)
    }

    /// Reads a string, and unescapes it.
    #[inline]
    pub fn string(&mut self) -> Parsed<Cow<'t, str>> {
        let mut start = String::new();
        let end = self.string_parts(|plain, escaped| {
            start.push_str(plain);
            start.push(escaped);
        })?;
        Ok(if start.is_empty() { end.into() } else { (start + end).into() })
    }

    /// Reads a string without allocating. `part` gets the plain text before each escape, and the
    /// escape's character. The plain text after the last escape is returned.
    #[inline]
    pub fn string_parts(&mut self, mut part: impl FnMut(&'t str, char)) -> Parsed<&'t str> {
        let what = if STRICT { "a key in double quotes" } else { "a string in double quotes" };
        self.require(b'"', what)?;
        loop {
            let rest = &self.text[self.at..];
            let found = match STRICT {
                true => memchr::memchr2(b'"', b'\\', rest.as_bytes()),
                false => memchr::memchr3(b'"', b'\\', b'\n', rest.as_bytes()),
            };
            let Some(len) = found else {
                self.at = self.text.len();
                let stop = if STRICT { self.expected("a closing quote") } else { Stop::Incomplete };
                return Err(stop);
            };
            self.at += len + 1;
            match rest.as_bytes()[len] {
                b'"' => return Ok(&rest[..len]),
                b'\\' => match self.escape() {
                    Ok(escaped) => part(&rest[..len], escaped),
                    Err(_) if STRICT => {
                        self.at -= 1;
                        return Err(self.expected("a valid escape"));
                    }
                    Err(stop) => return Err(stop),
                },
                _ => {
                    self.at -= 1;
                    return Err(self.stop(Error::data("the line ends inside a string")));
                }
            }
        }
    }

    /// Reads what follows a backslash. Half of a surrogate pair becomes U+FFFD.
    #[inline]
    fn escape(&mut self) -> Parsed<char> {
        let (len, character) = match *self.rest() {
            [] => return Err(Stop::Incomplete),
            [byte @ (b'"' | b'\\' | b'/'), ..] => (1, byte.into()),
            [b'n', ..] => (1, '\n'),
            [b't', ..] => (1, '\t'),
            [b'r', ..] => (1, '\r'),
            [b'b', ..] => (1, '\x08'),
            [b'f', ..] => (1, '\x0c'),
            [b'u', ..] => {
                let first = self.code_unit(1)?;
                let paired =
                    (0xd800..0xdc00).contains(&first) && self.rest()[5..].starts_with(b"\\u");
                let second = match if paired { self.code_unit(7) } else { Ok(0) } {
                    // It is reported at its own backslash.
                    Err(_) if STRICT => 0,
                    second => second?,
                };
                let character = char::decode_utf16([first, second]).next().and_then(Result::ok);
                character.map_or((5, char::REPLACEMENT_CHARACTER), |c| (6 * c.len_utf16() - 1, c))
            }
            _ => return Err(self.expected("the letter of an escape, after a backslash,")),
        };
        self.at += len;
        Ok(character)
    }

    /// The four hexadecimal digits that begin `ahead` bytes from here.
    #[inline]
    fn code_unit(&self, ahead: usize) -> Parsed<u16> {
        let digits = self.rest().get(ahead..ahead + 4).ok_or(Stop::Incomplete)?;
        let push = |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)? as u16);
        let unit = digits.iter().try_fold(0, push);
        unit.ok_or_else(|| self.expected("u and four hexadecimal digits"))
    }

    /// Reads a value that has neither quotes nor brackets, if `parse` accepts it.
    #[inline]
    pub fn word<T>(&mut self, what: &str, parse: impl Fn(&'t str) -> Option<T>) -> Parsed<T> {
        self.peek()?;
        let rest = &self.text[self.at..];
        let ends = |byte: u8| !byte.is_ascii_alphanumeric() && !matches!(byte, b'.' | b'-' | b'+');
        let len = rest.bytes().position(ends).ok_or(Stop::Incomplete)?;
        let value = parse(&rest[..len]).ok_or_else(|| self.expected(what))?;
        self.at += len;
        Ok(value)
    }

    #[inline]
    pub fn number(&mut self) -> Parsed<f64> {
        self.word("a number", |word| word.parse().ok())
    }

    /// Reads any value, and returns it as written.
    pub fn value(&mut self) -> Parsed<&'t str> {
        let (first, start) = (self.peek()?, self.at);
        match first {
            b'"' => drop(self.string_parts(|_, _| ())?),
            b'[' | b'{' => self.each_item(|_, _| ())?,
            _ if STRICT => self.strict_literal()?,
            _ => return self.word("a value", |word| is_literal(word).then_some(word)),
        }
        Ok(&self.text[start..self.at])
    }

    fn strict_literal(&mut self) -> Parsed<()> {
        let words = ["true", "false", "null", "NaN", "Infinity", "-Infinity"];
        if let Some(word) = words.iter().find(|word| self.rest().starts_with(word.as_bytes())) {
            self.at += word.len();
            return Ok(());
        }
        self.skip_one_of(b"-");
        let mut is_valid = self.skip_one_of(b"0") || self.skip_digits();
        if is_valid && self.skip_one_of(b".") {
            is_valid = self.skip_digits();
        }
        if is_valid && self.skip_one_of(b"eE") {
            self.skip_one_of(b"+-");
            is_valid = self.skip_digits();
        }
        if is_valid { Ok(()) } else { Err(self.expected("a value")) }
    }

    fn skip_digits(&mut self) -> bool {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        count > 0
    }

    fn skip_one_of(&mut self, bytes: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|byte| bytes.contains(byte));
        self.at += usize::from(found);
        found
    }
}

#[inline]
fn is_literal(word: &str) -> bool {
    let is_integer = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
    is_integer || matches!(word, "true" | "false" | "null") || word.parse::<f64>().is_ok()
}
