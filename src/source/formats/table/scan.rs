//! A table's files, read once into packed columns.

use std::collections::HashMap;
use std::io::Read;

use super::column::Column;
use super::options::{Declared, Options};
use super::spelling::{
    COMMA, COMMA_OR_THOUSANDS, COMMAS, POINT, POINT_OR_THOUSANDS, POINTS, Spellings, TEXT,
};
use super::{ResolvePath, delimited, objects};
use crate::Field;
use crate::source::formats::shared::packed::Packer;
use crate::source::formats::shared::text::Text;
use crate::storage::{IndexWriter, Location};
use crate::types::{Result, ValueType, unknown};

/// No more warnings than these are kept.
const MAX_WARNINGS: usize = 8;

pub(super) struct Scan<'o> {
    pub options: &'o Options,
    /// If there is one, the columns that [name files](names_files) go through it.
    resolve: Option<ResolvePath<'o>>,
    packer: Packer,
    pub columns: Vec<Column>,
    numbers: HashMap<String, usize>,
    pub rows: u64,
    /// Whether any file may use either decimal points or decimal commas.
    pub decimal_mark_is_unknown: bool,
    warnings: Vec<String>,
    /// The file that is being read.
    file: Location,
}

/// Whether a column of a metadata file names files.
pub(crate) fn names_files(column: &str) -> bool {
    column == "file_name" || column.ends_with("_file_name")
}

impl<'o> Scan<'o> {
    pub fn new<const N: usize>(
        options: &'o Options,
        resolve: Option<ResolvePath<'o>>,
        first: Location,
        index: &IndexWriter<N>,
    ) -> Result<Self> {
        Ok(Self {
            options,
            resolve,
            packer: Packer::new(index)?,
            columns: Vec::new(),
            numbers: HashMap::new(),
            rows: 0,
            decimal_mark_is_unknown: false,
            warnings: Vec::new(),
            file: first,
        })
    }

    /// Adds the rows of one file.
    pub fn add_file(&mut self, file: &Location, reader: &mut dyn Read) -> Result<()> {
        self.file = file.clone();
        let name = file.to_string();
        let mut text = Text::new(reader, self.options.encoding()?)?;
        if objects::is_json(&name, text.rest()) {
            objects::read(&mut text, self)?;
        } else {
            delimited::read(&mut text, &name, self)?;
        }
        if text.is_guessed() {
            self.warn("it is not UTF-8, and is read as Windows-1252. encoding= names another");
        }
        Ok(())
    }

    pub fn warn(&mut self, clause: &str) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(format!("{}: {clause}.", self.file));
        }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.numbers.get(name).copied()
    }

    pub fn add(&mut self, name: &str) -> Result<usize> {
        let is_path = self.resolve.is_some() && names_files(name);
        let declared = if is_path { Some(Declared::Text) } else { self.options.declared(name)? };
        self.numbers.insert(name.to_owned(), self.columns.len());
        self.columns.push(Column::new(name.to_owned(), declared));
        Ok(self.columns.len() - 1)
    }

    /// Adds a cell to the current row, which begins the rest of `text`.
    #[inline]
    pub fn push(
        &mut self,
        number: usize,
        cell: &str,
        spelled: Spellings,
        text: &Text<'_>,
    ) -> Result<()> {
        let column = &mut self.columns[number];
        column.note(cell, spelled, || format!("{} of {}", text.location(0), self.file))?;
        match self.resolve.filter(|_| names_files(&column.name)) {
            Some(resolve) => {
                self.packer.push(number, self.rows, resolve(&self.file, cell)?.as_bytes())
            }
            None => self.packer.push(number, self.rows, cell.as_bytes()),
        }
    }

    /// Packs the columns, and gives the warnings and whether each column is nested.
    /// `tick` is called often, and may stop it.
    pub fn finish<const N: usize>(
        mut self,
        index: &mut IndexWriter<N>,
        mut tick: impl FnMut() -> Result<()>,
    ) -> Result<(Vec<String>, Vec<bool>)> {
        if let Some(name) = self.options.declared_columns().find(|name| self.find(name).is_none()) {
            let known = self.columns.iter().map(|column| column.name.as_str());
            return Err(unknown("column", name, known).at("dtypes"));
        }
        if self.decimal_mark_is_unknown {
            self.check_decimal_marks();
        }
        let mut nested = Vec::new();
        for (number, column) in self.columns.iter().enumerate() {
            if column.seen == 0 && self.is_filler(&column.name) {
                continue;
            }
            self.warnings.extend(column.warning());
            nested.push(column.is_nested);
            let (value_type, mut cells) = (column.value_type(), 0u32);
            let dtype = value_type.tensor().map(|(dtype, _)| dtype);
            let field = Field::new(&column.name, value_type);
            tick()?;
            self.packer.pack(number, self.rows, field, index, |cell, rows| {
                cells = cells.wrapping_add(1);
                if cells.is_multiple_of(1 << 14) {
                    tick()?;
                }
                match dtype {
                    Some(dtype) => return column.convert(cell, dtype, rows),
                    None => rows.values.extend_from_slice(cell),
                }
                Ok(true)
            })?;
        }
        self.warnings.truncate(MAX_WARNINGS);
        Ok((self.warnings, nested))
    }

    /// Whether an empty column should be dropped: it has no name, or is only the null of a nested
    /// object.
    fn is_filler(&self, name: &str) -> bool {
        let inside = |other: &Column| {
            other.name.strip_prefix(name).is_some_and(|rest| rest.starts_with('.'))
        };
        name.starts_with(delimited::UNNAMED) || self.columns.iter().any(inside)
    }

    /// `1.234` and `1,234` are a fraction in one country, and over a thousand in another.
    fn check_decimal_marks(&mut self) {
        let numeric = self.columns.iter().filter(|column| !column.has_words);
        let all = numeric.fold(0, |all, column| all | column.seen);
        for column in self.columns.iter_mut().filter(|column| column.declared.is_none()) {
            let name = &column.name;
            let marks = match column.seen & (POINTS | COMMAS) {
                _ if column.value_type() == ValueType::Text => continue,
                POINT_OR_THOUSANDS if all & COMMA != 0 => {
                    self.warnings.push(format!(
                        "Column {name:?} is read as text, because the table has decimal commas, \
                         and its points may set off thousands. dtypes= can give its type."
                    ));
                    column.seen |= TEXT;
                    continue;
                }
                POINT_OR_THOUSANDS if all & POINT == 0 => "points",
                COMMA_OR_THOUSANDS if all & COMMA == 0 => "commas",
                _ => continue,
            };
            self.warnings.push(format!(
                "The {marks} of column {name:?} are read as decimal marks, though they might set \
                 off thousands. decimal= says which they are."
            ));
        }
    }
}
