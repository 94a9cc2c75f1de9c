//! The rows of a CSV or TSV file.

use std::collections::{HashMap, HashSet};

use super::column::quoted;
use super::guess::dialect::Guess;
use super::guess::header;
use super::row::{Dialect, Row, UNCLOSED};
use super::scan::Scan;
use super::spelling::{BOOL, COMMAS, FLOATS, POINTS, Spellings, TEXT, WHOLE, spelling};
use crate::Dataset;
use crate::source::formats::shared::text::{Stop, Text};
use crate::types::{Error, Result};

/// How the name of a column without one begins, as in pandas.
pub(super) const UNNAMED: &str = "Unnamed: ";

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

fn unclosed() -> Error {
    Error::data("a quote opens a cell, and the file ends before it is closed").remedy(UNCLOSED)
}

struct Reader {
    dialect: Dialect,
    /// The spellings of fractions with the other decimal mark, which count as text.
    other_decimal_mark: Spellings,
    /// The cells of the header, if the file has one.
    header: Vec<String>,
    /// The column of each cell.
    columns: Vec<usize>,
    /// The cells that a row must have.
    min_cells: usize,
    ends_in_total: bool,
}

pub(super) fn read(text: &mut Text<'_>, name: &str, scan: &mut Scan<'_>) -> Result<()> {
    let dialect = skip_title(text, name, scan)?;
    let mut row = Row::default();
    let (header, location) = match &scan.options.names {
        Some(_) => Default::default(),
        None => read_header(text, &mut row, dialect)?,
    };
    let suspect_name = header::like_a_value(&header, text.rest(), dialect).map(quoted);
    let names = scan.options.names.as_ref().unwrap_or(&header);
    let min_cells = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let columns = columns(names, scan)?;
    // With a comma, tab or bar as delimiter, "1,5" is as likely to be a list of labels.
    let other_decimal_mark = match (scan.options.decimal, dialect.delimiter) {
        (Some(','), _) => POINTS,
        (None, b';') => 0,
        _ => COMMAS,
    };
    scan.decimal_mark_is_unknown |= other_decimal_mark == 0;
    let mut reader =
        Reader { dialect, other_decimal_mark, header, columns, min_cells, ends_in_total: false };
    while text.peek_after(is_line_end)?.is_some() {
        text.parse(unclosed, |text| {
            let len = row.read(text.rest(), dialect)?;
            reader.add(&row, len, text, scan).map_err(|error| Stop::Invalid(0, error))?;
            Ok((len, ()))
        })?;
    }
    if reader.ends_in_total {
        scan.warn("the last row seems to hold totals, and is a record like the others");
    }
    let doubt = match reader.header_is_data(scan) {
        true => Some("has numbers".to_owned()),
        false => suspect_name.map(|name| format!("{name} looks like a value")),
    };
    if let Some(doubt) = doubt {
        let advice = "If the file has no header, give names=[...]";
        scan.warn(&format!("{location} is taken for the header, but {doubt}. {advice}"));
    }
    Ok(())
}

/// Skips to the header, and returns the file's dialect.
fn skip_title(text: &mut Text<'_>, name: &str, scan: &mut Scan<'_>) -> Result<Dialect> {
    let options = scan.options;
    for _ in 0..options.skip_rows.unwrap_or(0) {
        let too_few = || Error::data("the file has fewer lines than skip_rows");
        text.parse(too_few, |text| {
            let rest = text.rest().as_bytes();
            match memchr::memchr2(b'\n', b'\r', rest).map(|end| (end, &rest[end..])) {
                Some((end, [b'\r', b'\n', ..])) => Ok((end + 2, ())),
                Some((_, [b'\r'])) | None => Err(Stop::Incomplete),
                Some((end, _)) => Ok((end + 1, ())),
            }
        })?;
    }
    let mut known = options.delimiter.map(|delimiter| delimiter as u8);
    // Excel reads the delimiter from such a line.
    if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter @ (..0x80), b'\n' | b'\r', ..] =
        *text.rest().as_bytes()
    {
        known = known.or(Some(delimiter));
        text.advance(5);
    }
    let is_tsv = name.rsplit(['/', '.']).take(2).any(|part| part.eq_ignore_ascii_case("tsv"));
    let guess = Guess::new(text.rest(), if is_tsv { b'\t' } else { b',' }, known, options);
    if guess.title > 0 {
        let title = quoted(text.rest().trim_start().lines().next().unwrap_or_default());
        text.advance(guess.title);
        scan.warn(&format!(
            "{} is taken for the header, and {title} above it for a title. skip_rows= says otherwise",
            text.location(0)
        ));
    }
    Ok(guess.dialect)
}

/// The first row that is not empty, and its location.
fn read_header(
    text: &mut Text<'_>,
    row: &mut Row,
    dialect: Dialect,
) -> Result<(Vec<String>, String)> {
    while text.peek_after(is_line_end)?.is_some() {
        let (cells, location): (Vec<_>, _) = text.parse(unclosed, |text| {
            let len = row.read(text.rest(), dialect)?;
            let cells = row.cells(text.rest()).map(|cell| cell.trim().to_owned());
            Ok((len, (cells.collect(), text.location(0))))
        })?;
        if cells.iter().any(|cell| cell.contains('\0')) {
            let remedy = "Name a CSV, TSV or JSON Lines file.";
            return Err(Error::data("the file is not text").remedy(remedy));
        }
        if cells.iter().any(|cell| !cell.is_empty()) {
            return Ok((cells, location));
        }
    }
    Ok(Default::default())
}

/// The column for each name. Empty and repeated names are made unique as pandas does it.
fn columns(names: &[String], scan: &mut Scan<'_>) -> Result<Vec<usize>> {
    let given: HashSet<_> = names.iter().map(String::as_str).collect();
    let mut uses = HashMap::from([(Dataset::INDEX, 1), (Dataset::VALID, 1)]);
    let (before, mut columns) = (scan.columns.len(), Vec::new());
    for (position, name) in names.iter().enumerate() {
        let used = uses.entry(name).or_default();
        let mut unique =
            if name.is_empty() { format!("{UNNAMED}{position}") } else { name.clone() };
        let mut taken = if name.is_empty() { given.contains(&*unique) } else { *used > 0 };
        *used = (*used).max(1);
        while taken {
            unique = format!("{}.{used}", if name.is_empty() { UNNAMED } else { name });
            taken = given.contains(&*unique);
            *used += 1;
        }
        columns.push(scan.find(&unique).map_or_else(|| scan.add(&unique), Ok)?);
    }
    if before > 0 && !columns.is_empty() && columns.iter().all(|&column| column >= before) {
        let cause = format!("its header {names:?} has no column of the files before it");
        return Err(Error::data(cause)
            .remedy("Give each file a header, or give names=[...] if none has one."));
    }
    Ok(columns)
}

impl Reader {
    /// Adds the row that takes the first `len` bytes of the rest of `text`.
    #[inline]
    fn add(&mut self, row: &Row, len: usize, text: &Text<'_>, scan: &mut Scan<'_>) -> Result<()> {
        let (rest, width) = (text.rest(), self.columns.len());
        let (cells, filled) = (row.cells(rest).len(), row.filled(rest));
        // In a single column, `""` is how a missing value is written.
        if filled == 0 && !(width == 1 && rest.starts_with('"')) {
            return Ok(());
        }
        if cells < self.min_cells || filled > width {
            let delimiter = char::from(self.dialect.delimiter);
            return Err(Error::data(format!(
                "the row has {cells} cell(s) between {delimiter:?}, but there are {width} column(s)"
            ))
            .remedy(
                "Fix the row: text that holds the delimiter needs quotes. If the header was not \
                 found, pass skip_rows=, names= or delimiter=.",
            ));
        }
        if row.spans_lines && scan.options.quoting.is_none() {
            self.refuse_swallowed_rows(&rest[..len])?;
        }
        let first = row.cells(rest).next().unwrap_or_default();
        // Files that were joined with `cat` repeat their header.
        let unmarked = first.trim_start_matches('\u{feff}');
        if width > 1
            && self.header.first().is_some_and(|name| name == unmarked)
            && spelling(unmarked) == TEXT
            && row.cells(rest).map(str::trim).skip(1).eq(&self.header[1..])
        {
            return Ok(());
        }
        self.ends_in_total = width > 1 && first.eq_ignore_ascii_case("total");
        let cells = row.cells(rest).zip(&self.columns);
        for (cell, &column) in cells.filter(|(cell, _)| !cell.is_empty()) {
            let spelled =
                Some(spelling(cell)).filter(|spelled| spelled & self.other_decimal_mark == 0);
            scan.push(column, cell, spelled.unwrap_or(TEXT), text)?;
        }
        scan.rows += 1;
        Ok(())
    }

    /// Many TSV files have no quoting, so that one row may begin a quote and a later one end it.
    fn refuse_swallowed_rows(&self, row: &str) -> Result<()> {
        let is_whole = |line: &str| line.split('\t').count() == self.columns.len();
        if self.dialect.delimiter == b'\t' && self.columns.len() > 1 && row.lines().all(is_whole) {
            return Err(Error::data("a quote opens a cell that would take in whole rows below it")
                .remedy("Pass quoting=False if quotes are ordinary characters in this file, or else quoting=True."));
        }
        Ok(())
    }

    /// Whether every numeric column also has a number as its name, other than pandas' default 0, 1,
    /// 2.
    fn header_is_data(&self, scan: &Scan<'_>) -> bool {
        let numbers = WHOLE | FLOATS | BOOL;
        let names = self.header.iter().filter(|name| !name.is_empty());
        let counted = names.enumerate().all(|(position, name)| name.parse() == Ok(position));
        let columns = self.header.iter().zip(&self.columns);
        let is_numeric = |seen: Spellings| seen & numbers != 0 && seen & TEXT == 0;
        let mut numeric = columns.filter(|&(_, &c)| is_numeric(scan.columns[c].seen)).peekable();
        !counted
            && numeric.peek().is_some()
            && numeric.all(|(name, _)| spelling(name) & numbers != 0)
    }
}
