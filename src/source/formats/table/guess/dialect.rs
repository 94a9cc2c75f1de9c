//! A delimited file's delimiter and header, guessed from its first rows.

use std::cmp::Reverse;

use crate::source::formats::table::options::Options;
use crate::source::formats::table::row::{Dialect, Row};
use crate::source::formats::table::spelling::{ABSENT, TEXT, spelling};

/// The rows that are looked at.
const SAMPLE_ROWS: usize = 64;

/// How the first rows look when they are cut at one delimiter.
pub(crate) struct Guess {
    pub dialect: Dialect,
    /// The bytes of the title and the notes above the header.
    pub title: usize,
    width: usize,
    /// The rows after the header, and those of them that are as wide as it.
    rows: usize,
    fitting: usize,
}

struct Line {
    start: usize,
    width: usize,
    filled: usize,
    is_comment: bool,
    has_numbers: bool,
    spaced: bool,
}

impl Guess {
    /// `usual` is the delimiter that the file's name suggests. `known` is one that was stated.
    pub fn new(text: &str, usual: u8, known: Option<u8>, options: &Options) -> Self {
        let guess = |delimiter| Self::with(text, delimiter, options);
        let first = guess(known.unwrap_or(usual));
        if known.is_some() || (usual == b'\t' && first.width > 1 && first.title == 0) {
            return first;
        }
        let plausible = |guess: &Self| {
            let regular = guess.fitting * 4 >= guess.rows * 3 && guess.dialect.delimiter != b'|';
            guess.width > 1 && (guess.title == 0 || regular)
        };
        let guesses = [usual, b',', b'\t', b';', b'|'].map(guess).into_iter().filter(plausible);
        guesses.min_by_key(|guess| Reverse((guess.fitting, guess.width))).unwrap_or(first)
    }

    fn with(text: &str, delimiter: u8, options: &Options) -> Self {
        let dialect =
            Dialect { delimiter, quoting: options.quoting.unwrap_or(true), spaced: false };
        let (mut lines, mut row, mut start) = (Vec::new(), Row::default(), 0);
        while lines.len() < SAMPLE_ROWS
            && let rest = &text[start..]
            && let Ok(len) = row.read(rest, dialect)
        {
            if let filled @ 1.. = row.filled(rest) {
                lines.push(Line {
                    start,
                    width: row.cells(rest).len(),
                    filled,
                    is_comment: rest.starts_with('#'),
                    has_numbers: row.cells(rest).any(|cell| spelling(cell) & (TEXT | ABSENT) == 0),
                    spaced: row.cells(rest).skip(1).all(|cell| cell.starts_with(' ')),
                });
            }
            start += len;
        }
        let count = |filled| lines.iter().filter(|line| line.filled == filled).count();
        let widths = lines.iter().map(|line| line.filled);
        let usual = widths.max_by_key(|&filled| (count(filled), filled)).unwrap_or(0);
        let is_title =
            |line: &Line| line.filled * 2 <= usual || (line.is_comment && line.filled != usual);
        let titles = lines.iter().take_while(|line| is_title(line)).count();
        let is_free = options.skip_rows.is_none() && options.names.is_none();
        let has_header_below = lines.get(titles).is_some_and(|line| !line.has_numbers);
        let header = if is_free && has_header_below { titles } else { 0 };
        let Some((first, rows)) = lines[header..].split_first() else {
            return Self { dialect, title: 0, width: 0, rows: 0, fitting: 0 };
        };
        Self {
            dialect: Dialect { spaced: first.spaced && delimiter != b' ', ..dialect },
            title: if header == 0 { 0 } else { first.start },
            width: first.width,
            rows: rows.len(),
            fitting: rows.iter().filter(|row| row.width == first.width).count(),
        }
    }
}
