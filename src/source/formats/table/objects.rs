//! The rows of a JSON Lines file, or of a JSON list: one object each.

use std::borrow::Cow;

use super::scan::Scan;
use super::spelling::{LIST, QUOTED, Spellings, TEXT, spelling};
use crate::Dataset;
use crate::source::formats::shared::text::{Json, Parsed, Stop, Text};
use crate::types::{Error, Result};

/// Each field takes space in every row, so keys that are really data must not become fields.
const MAX_FIELDS: usize = 4096;

/// Whether a file holds JSON: as its name says, or else as it begins.
pub(super) fn is_json(name: &str, start: &str) -> bool {
    let is = |endings: &[&str]| {
        let mut parts = name.rsplit('/').take(1).flat_map(|name| name.split('.').skip(1));
        parts.any(|part| endings.iter().any(|ending| part.eq_ignore_ascii_case(ending)))
    };
    let start = start.trim_start();
    let begins = start.strip_prefix('[').unwrap_or(start).trim_start().strip_prefix('{');
    begins.is_some_and(|keys| keys.trim_start().starts_with('"'))
        || is(&["json", "jsonl", "ndjson"])
}

pub(super) fn read(text: &mut Text<'_>, scan: &mut Scan<'_>) -> Result<()> {
    let mut reader = Reader {
        scan,
        name: String::new(),
        order: Vec::new(),
        cells: Vec::new(),
        text: String::new(),
    };
    let mut row = |text: &mut Text<'_>| text.json(|json, text| reader.row(json, text));
    while let Some(first) = text.peek_after(|&byte| byte.is_ascii_whitespace() || byte == b',')? {
        if first == b'[' {
            text.json_list(&mut row)?;
        } else {
            row(text)?;
        }
    }
    Ok(())
}

struct Reader<'r, 'o> {
    scan: &'r mut Scan<'o>,
    /// The dotted name of the value that is being read.
    name: String,
    /// The columns of the last row's values, which the next row's most likely have too.
    order: Vec<usize>,
    cells: Vec<Cell>,
    /// The text of all cells.
    text: String,
}

struct Cell {
    column: usize,
    /// How many objects it is nested in.
    depth: usize,
    /// 0 for a null.
    spelled: Spellings,
    text: std::ops::Range<usize>,
}

impl Reader<'_, '_> {
    fn row(&mut self, json: &mut Json<'_>, text: &Text<'_>) -> Parsed<()> {
        self.name.clear();
        self.cells.clear();
        self.text.clear();
        self.object(json, 0)?;
        self.order.clear();
        self.order.extend(self.cells.iter().map(|cell| cell.column));
        // Of two values with one name, a literal "a.b" wins over a nested one, and else the later.
        if !self.order.is_sorted_by(|a, b| a < b) {
            self.cells.reverse();
            self.cells.sort_by_key(|cell| (cell.column, cell.depth));
            self.cells.dedup_by_key(|cell| cell.column);
        }
        for cell in self.cells.iter().filter(|cell| cell.spelled != 0) {
            let value = &self.text[cell.text.clone()];
            let pushed = self.scan.push(cell.column, value, cell.spelled, text);
            pushed.map_err(|error| Stop::Invalid(0, error))?;
        }
        self.scan.rows += 1;
        Ok(())
    }

    fn object(&mut self, json: &mut Json<'_>, depth: usize) -> Parsed<()> {
        let prefix = self.name.len();
        json.object(|json, key| {
            self.name.truncate(prefix);
            self.name.push_str(key);
            if [Dataset::INDEX, Dataset::VALID].contains(&self.name.as_str()) {
                self.name.push_str(".1");
            }
            let first = json.peek()?;
            if first == b'{' && self.scan.options.declared_columns().all(|name| name != self.name) {
                self.name.push('.');
                return self.object(json, depth + 1);
            }
            let cell = if first == b'"' { json.string()? } else { Cow::from(json.value()?) };
            let column = self.column(depth).map_err(|error| json.stop(error))?;
            let spelled = match (first, &*cell) {
                (b'"', _) if self.scan.columns[column].declared.is_some() => spelling(&cell),
                (b'"' | b'{', _) => TEXT | QUOTED,
                (b'[', _) => LIST,
                (_, "null" | "NaN") => 0,
                _ => spelling(&cell),
            };
            let start = self.text.len();
            self.text.push_str(&cell);
            self.cells.push(Cell { column, depth, spelled, text: start..self.text.len() });
            Ok(())
        })
    }

    #[inline]
    fn column(&mut self, depth: usize) -> Result<usize> {
        let likely = self.order.get(self.cells.len()).copied();
        let likely = likely.filter(|&column| self.scan.columns[column].name == self.name);
        if let Some(column) = likely.or_else(|| self.scan.find(&self.name)) {
            return Ok(column);
        }
        if self.scan.columns.len() < MAX_FIELDS {
            let column = self.scan.add(&self.name)?;
            self.scan.columns[column].is_nested = depth > 0;
            return Ok(column);
        }
        let object = self.name.split('.').next().unwrap_or_default();
        Err(Error::data(format!("with {:?}, there are more than {MAX_FIELDS} fields", self.name))
            .remedy(format!(
                "If an object's keys are data, keep it as text: dtypes={{{object:?}: \"str\"}}."
            )))
    }
}
