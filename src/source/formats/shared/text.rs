//! A text file, decoded by `encoding_rs` and parsed through a sliding window. JSON in it may be
//! far larger than the window.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use crate::source::formats::table::guess;
pub(crate) use crate::types::json_scanner::{FileScanner as Json, Parsed, Stop};
use crate::types::{Error, Result};

/// The least that is read at a time.
const BLOCK: usize = 256 << 10;
/// The most text that one row, or one item of a list, may take.
const MAX_ITEM_BYTES: usize = 128 << 20;

/// The signatures of files that are sometimes mistaken for text.
const NOT_TEXT: [(&[u8], &str, &str); 5] = [
    (b"PK\x03\x04", "a ZIP archive or an Excel workbook", "Unpack it, or save it as CSV."),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook", "Save it as CSV."),
    (b"\xff\xfe\0\0", "UTF-32", "Save it as UTF-8."),
    (b"\0\0\xfe\xff", "UTF-32", "Save it as UTF-8."),
    (b"version https://git-lfs", "a Git LFS pointer", "Fetch the file with `git lfs pull`."),
];

pub(crate) struct Text<'r> {
    reader: &'r mut dyn Read,
    block: Vec<u8>,
    /// `None` while all text so far is ASCII.
    decoder: Option<Decoder>,
    guessed: bool,
    window: String,
    start: usize,
    /// Where the window begins.
    start_of_window: LineColumn,
    ended: bool,
}

#[derive(Clone, Copy, Default)]
struct LineColumn {
    line_feeds: usize,
    returns: usize,
    column: usize,
}

impl LineColumn {
    fn after(self, text: &[u8]) -> Self {
        let count = |byte| memchr::memchr_iter(byte, text).count();
        let last = memchr::memrchr2(b'\n', b'\r', text);
        Self {
            line_feeds: self.line_feeds + count(b'\n'),
            returns: self.returns + count(b'\r'),
            column: last.map_or(self.column + text.len(), |last| text.len() - last - 1),
        }
    }
}

impl<'r> Text<'r> {
    /// A byte-order mark wins over `encoding`. With neither, the encoding is guessed.
    pub fn new(reader: &'r mut dyn Read, encoding: Option<&'static Encoding>) -> Result<Self> {
        let mut text = Self {
            reader,
            block: Vec::new(),
            decoder: None,
            guessed: false,
            window: String::new(),
            start: 0,
            start_of_window: LineColumn::default(),
            ended: false,
        };
        text.read(BLOCK)?;
        if let Some((_, what, remedy)) = NOT_TEXT.iter().find(|(m, ..)| text.block.starts_with(m)) {
            return Err(Error::data(format!("the file is {what}")).remedy(remedy));
        }
        let unmarked = guess::encoding::utf16(&text.block);
        let marked = Encoding::for_bom(&text.block).map(|(encoding, _)| encoding);
        text.decoder = marked.or(encoding).or(unmarked).map(Encoding::new_decoder);
        text.decode()?;
        Ok(text)
    }

    /// The text that has been read but not consumed. The file's text always ends in a line feed.
    #[inline]
    pub fn rest(&self) -> &str {
        &self.window[self.start..]
    }

    pub fn advance(&mut self, bytes: usize) {
        self.start += bytes;
    }

    /// Whether the file is not UTF-8, and nothing said what it is.
    pub fn is_guessed(&self) -> bool {
        self.guessed
    }

    /// The location of byte `at` of [`rest`](Self::rest), for a message.
    pub fn location(&self, at: usize) -> String {
        let found = self.start_of_window.after(&self.window.as_bytes()[..self.start + at]);
        let line = found.line_feeds.max(found.returns) + 1;
        match found.column {
            ..1000 => format!("line {line}"),
            column => format!("line {line}, byte {}", column + 1),
        }
    }

    /// Skips the bytes that match `skip`, and returns the next one unless the file ends.
    #[inline]
    pub fn peek_after(&mut self, skip: impl Fn(&u8) -> bool) -> Result<Option<u8>> {
        loop {
            self.start +=
                self.window.as_bytes()[self.start..].iter().take_while(|b| skip(b)).count();
            match self.window.as_bytes().get(self.start) {
                None if !self.ended => self.widen()?,
                next => return Ok(next.copied()),
            }
        }
    }

    /// Runs `parse`, widening the window until it is enough, and consumes the bytes that `parse`
    /// reports. `unfinished` gives the error if the file ends first.
    #[inline]
    pub fn parse<T>(
        &mut self,
        unfinished: impl Fn() -> Error,
        mut parse: impl FnMut(&Self) -> Parsed<(usize, T)>,
    ) -> Result<T> {
        loop {
            match parse(self) {
                Ok((taken, value)) => {
                    self.start += taken;
                    return Ok(value);
                }
                Err(Stop::Invalid(at, error)) => return Err(error.at(self.location(at))),
                Err(Stop::Incomplete) if self.ended => {
                    return Err(unfinished().at(self.location(0)));
                }
                Err(Stop::Incomplete) if self.rest().len() > MAX_ITEM_BYTES => {
                    let cause = format!("this does not end within {} MiB", MAX_ITEM_BYTES >> 20);
                    let remedy = "Look there for a quote or a bracket that is not closed.";
                    return Err(Error::data(cause).at(self.location(0)).remedy(remedy));
                }
                Err(Stop::Incomplete) => self.widen()?,
            }
        }
    }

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
            read(&mut json, text).map(|value| (json.offset(), value))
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

    /// Doubles the window at least, so that a long item is parsed only a few times.
    #[cold]
    fn widen(&mut self) -> Result<()> {
        self.start_of_window = self.start_of_window.after(&self.window.as_bytes()[..self.start]);
        self.window.drain(..std::mem::take(&mut self.start));
        self.read(BLOCK.max(self.window.len()))?;
        self.decode()
    }

    fn read(&mut self, bytes: usize) -> Result<()> {
        let read = (&mut self.reader).take(bytes as u64).read_to_end(&mut self.block);
        let failed =
            |why| Error::io("the file cannot be read", &why).or_remedy("Copy or write it again.");
        self.ended = read.map_err(failed)? < bytes;
        Ok(())
    }

    fn decode(&mut self) -> Result<()> {
        if self.decoder.is_none() && !self.block.is_ascii() {
            // A character that is cut by the block's end must not decide the encoding.
            if !self.ended && !self.block[self.block.len() - 1].is_ascii() {
                self.read(4)?;
            }
            let legacy = guess::encoding::legacy(&self.block);
            self.guessed = legacy.is_some();
            self.decoder = Some(legacy.unwrap_or(UTF_8).new_decoder_without_bom_handling());
        }
        if let Some(decoder) = &mut self.decoder {
            let needed = decoder.max_utf8_buffer_length_without_replacement(self.block.len());
            self.window.reserve(needed.unwrap_or_default());
            let (result, _) = decoder.decode_to_string_without_replacement(
                &self.block,
                &mut self.window,
                self.ended,
            );
            if result != DecoderResult::InputEmpty {
                let cause = format!("the text is not valid {}", decoder.encoding().name());
                return Err(Error::data(cause)
                    .at(self.location(self.rest().len()))
                    .remedy("Save all of the file as UTF-8, or name a table's with encoding=."));
            }
        } else {
            self.window.push_str(str::from_utf8(&self.block).map_err(Error::data)?);
        }
        self.block.clear();
        if self.ended {
            // DOS marks the end of a file.
            self.window.truncate(self.start + self.rest().trim_end_matches('\x1a').len());
            self.window.push('\n');
        }
        Ok(())
    }
}
