//! One row of a CSV or TSV file, cut into cells.
//!
//! This is written by hand because the `csv` crate takes any quoting: there, a quote that is never
//! closed swallows the rows up to the next one without a word.

use std::ops::Range;

use crate::source::formats::shared::text::{Parsed, Stop};
use crate::types::Error;

/// The cells that a row may have.
const MAX_CELLS: usize = 1 << 16;

pub(super) const UNCLOSED: &str =
    "Close the quote, or pass quoting=False if quotes are ordinary characters in this file.";

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub quoting: bool,
    /// A space follows each delimiter.
    pub spaced: bool,
}

enum Cell {
    /// A part of the file's text.
    Plain(Range<usize>),
    /// A part of `Row::unescaped`.
    Escaped(Range<usize>),
}

#[derive(Default)]
pub(super) struct Row {
    cells: Vec<Cell>,
    unescaped: String,
    /// Some cell holds a line break.
    pub spans_lines: bool,
}

impl Row {
    /// Reads the row that begins `text`, and gives its length with the first byte of its line end.
    #[inline]
    pub fn read(&mut self, text: &str, dialect: Dialect) -> Parsed<usize> {
        self.cells.clear();
        self.unescaped.clear();
        self.spans_lines = false;
        let (bytes, mut at) = (text.as_bytes(), 0);
        loop {
            at += usize::from(dialect.spaced && at > 0 && bytes.get(at) == Some(&b' '));
            let is_quoted = dialect.quoting && bytes.get(at) == Some(&b'"');
            let end = if is_quoted && let Some(end) = self.quoted(text, at, dialect.delimiter)? {
                end
            } else {
                let end = at + cell_len(&bytes[at..], dialect.delimiter).ok_or(Stop::Incomplete)?;
                self.cells.push(Cell::Plain(at..end));
                end
            };
            at = end + 1;
            if bytes[end] != dialect.delimiter {
                return Ok(at);
            }
            if self.cells.len() >= MAX_CELLS {
                let cause = format!("the row has more than {MAX_CELLS} cells");
                return Err(Stop::Invalid(0, Error::data(cause)));
            }
        }
    }

    /// Reads the cell whose quote is at `start`, and gives its end. There is none if the quote
    /// proves to be a part of the text, as in `"Yes," she said`.
    fn quoted(&mut self, text: &str, start: usize, delimiter: u8) -> Parsed<Option<usize>> {
        let (bytes, first) = (text.as_bytes(), self.unescaped.len());
        let mut at = start + 1;
        let close = loop {
            let quote = at + memchr::memchr(b'"', &bytes[at..]).ok_or(Stop::Incomplete)?;
            if *bytes.get(quote + 1).ok_or(Stop::Incomplete)? != b'"' {
                break quote;
            }
            self.unescaped.push_str(&text[at..=quote]);
            at = quote + 2;
        };
        let spans_lines = memchr::memchr2(b'\n', b'\r', &bytes[start..close]).is_some();
        let spaces = bytes[close + 1..].iter().position(|&byte| byte != b' ' || byte == delimiter);
        let end = close + 1 + spaces.ok_or(Stop::Incomplete)?;
        if !matches!(bytes[end], b'\n' | b'\r') && bytes[end] != delimiter {
            let error = || Error::data("a quote opens a cell, and none closes it").remedy(UNCLOSED);
            return if spans_lines { Err(Stop::Invalid(start, error())) } else { Ok(None) };
        }
        self.spans_lines |= spans_lines;
        self.cells.push(if at == start + 1 {
            Cell::Plain(at..close)
        } else {
            self.unescaped.push_str(&text[at..close]);
            Cell::Escaped(first..self.unescaped.len())
        });
        Ok(Some(end))
    }

    /// `text` is what the row was read from.
    #[inline]
    pub fn cells<'r>(
        &'r self,
        text: &'r str,
    ) -> impl ExactSizeIterator<Item = &'r str> + DoubleEndedIterator {
        self.cells.iter().map(move |cell| match cell {
            Cell::Plain(part) => &text[part.clone()],
            Cell::Escaped(part) => &self.unescaped[part.clone()],
        })
    }

    /// The number of cells up to the last that holds anything.
    #[inline]
    pub fn filled(&self, text: &str) -> usize {
        self.cells(text).rposition(|cell| !cell.trim_ascii().is_empty()).map_or(0, |last| last + 1)
    }
}

#[inline]
fn cell_len(bytes: &[u8], delimiter: u8) -> Option<usize> {
    // Most cells end before a vector search would have begun.
    const SHORT: usize = 16;
    let ends = |&byte: &u8| byte == delimiter || byte == b'\n' || byte == b'\r';
    let long = || Some(SHORT + memchr::memchr3(delimiter, b'\n', b'\r', bytes.get(SHORT..)?)?);
    bytes.iter().take(SHORT).position(ends).or_else(long)
}
