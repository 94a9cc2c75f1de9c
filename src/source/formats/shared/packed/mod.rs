//! Any number of typed columns, with missing values, in the first sections of an index file.
//!
//! A [`Packer`] takes cells while a dataset is scanned, and then writes one column after another.
//! [`Packed`] reads them: small ones through the index's mapping, and long ones with `pread`.

mod packer;
mod spool;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub(crate) use packer::{Packer, Rows};

use crate::Value;
use crate::source::hooks::FlatKind;
use crate::source::{Field, Flat, Nullable};
use crate::storage::IndexFile;
use crate::sys::Scratch;
use crate::types::{Array, Error, Result, keyed};

/// The sections that the columns take. An index's own begin at `COUNT`.
pub(crate) mod section {
    /// A JSON object for each column, one after another.
    pub(super) const COLUMNS: usize = 0;
    /// Each column's values, from a multiple of 8 bytes on.
    pub(super) const VALUES: usize = 1;
    /// Where each value of varying size begins in its column, and then the column's end.
    pub(super) const OFFSETS: usize = 2;
    /// The extents of each ragged array.
    pub(super) const SHAPES: usize = 3;
    /// A bit for each row, set where it has no value.
    pub(super) const MISSING: usize = 4;
    pub const COUNT: usize = 5;
}

/// A column whose mean value is larger than this is long, and is read with `pread`.
const LONG_VALUE: usize = 256;
/// No column up to this size is long.
const SMALL_COLUMN: usize = 1 << 20;

/// A column's type, and its range in each section: in bytes for `values`, and in words for the
/// rest.
#[derive(Debug, Deserialize, Serialize)]
struct Column {
    name: String,
    kind: FlatKind,
    rows: usize,
    values: Range<usize>,
    offsets: Range<usize>,
    shapes: Range<usize>,
    /// Empty if every row has a value.
    missing: Range<usize>,
    /// A hash of the cells.
    digest: u64,
    /// The message for a missing value.
    #[serde(skip)]
    missing_reason: String,
}

impl Column {
    fn is_long(&self) -> bool {
        self.values.len() > SMALL_COLUMN.max(LONG_VALUE * self.rows)
    }
}

/// The columns that a [`Packer`] wrote, numbered in the order in which it wrote them.
pub(crate) struct Packed<const N: usize> {
    index: IndexFile<N>,
    columns: Vec<Column>,
}

impl<const N: usize> Packed<N> {
    pub fn new(index: IndexFile<N>) -> Result<Self> {
        let columns = serde_json::Deserializer::from_slice(index.bytes(section::COLUMNS));
        let columns = columns.into_iter().map(|column| {
            let column: Column = column.map_err(Error::data)?;
            let missing_reason = format!("it has no value for {:?}", column.name);
            Ok(Column { missing_reason, ..column })
        });
        Ok(Self { columns: columns.collect::<Result<_>>()?, index })
    }

    /// The index, for its other sections.
    pub fn index(&self) -> &IndexFile<N> {
        &self.index
    }

    /// The rows of the first column.
    pub fn rows(&self) -> u64 {
        self.columns.first().map_or(0, |column| column.rows as u64)
    }

    pub fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|c| Field::new(&c.name, c.kind.value_type())).collect()
    }

    /// A number that changes with any cell.
    pub fn fingerprint(&self) -> u64 {
        self.columns.iter().fold(0, |all, column| keyed(all, column.digest))
    }

    pub fn read<'a>(&'a self, row: u64, column: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        let column = &self.columns[column];
        if self.is_missing(row, column) {
            return Ok(Value::Missing(&column.missing_reason));
        }
        let flat = self.buffers(column);
        let bytes = if column.is_long() {
            let (span, start) = (flat.span(row as usize), column.values.start);
            self.index.read(section::VALUES, start + span.start..start + span.end, scratch)?
        } else {
            flat.bytes(row)
        };
        column.kind.value(bytes, flat.shape(row))
    }

    /// The extent of a ragged value's first axis.
    pub fn length_of(&self, row: u64, column: usize) -> Option<usize> {
        let column = Some(&self.columns[column]).filter(|own| !self.is_missing(row, own))?;
        self.buffers(column).shape(row).first().copied()
    }

    /// A range of a ragged value's first axis, if its column is long.
    pub fn read_slice<'a>(
        &'a self,
        row: u64,
        column: usize,
        range: Range<usize>,
        scratch: &'a Scratch,
    ) -> Option<Result<Array<'a>>> {
        let length = self.length_of(row, column).filter(|&length| range.end <= length)?;
        let column = Some(&self.columns[column]).filter(|column| column.is_long())?;
        let FlatKind::Ragged { dtype, .. } = column.kind else { return None };
        let (flat, span) = (self.buffers(column), self.buffers(column).span(row as usize));
        let at = |item| column.values.start + span.start + item * (span.len() / length.max(1));
        let bytes = self.index.read(section::VALUES, at(range.start)..at(range.end), scratch);
        Some(bytes.and_then(|bytes| {
            let shape = scratch.copy(flat.shape(row))?;
            shape[0] = range.len();
            Array::from_bytes(dtype, shape, bytes)
        }))
    }

    #[inline]
    fn is_missing(&self, row: u64, column: &Column) -> bool {
        let missing = &self.index.words(section::MISSING)[column.missing.clone()];
        missing.get(row as usize / 64).is_some_and(|bits| (bits >> (row % 64)) & 1 == 1)
    }

    /// The whole of a column, unless it is long or lacks a value.
    pub fn flat(&self, column: usize) -> Option<Flat<'_>> {
        let column = &self.columns[column];
        (column.missing.is_empty() && !column.is_long()).then(|| self.buffers(column))
    }

    /// The whole of a column, unless it is long.
    pub fn nullable(&self, column: usize) -> Option<Nullable<'_>> {
        let column = &self.columns[column];
        let missing = &self.index.words(section::MISSING)[column.missing.clone()];
        (!column.is_long()).then(|| Nullable { flat: self.buffers(column), missing })
    }

    fn buffers(&self, column: &Column) -> Flat<'_> {
        let words = |section, part: &Range<usize>| {
            bytemuck::cast_slice(&self.index.words(section)[part.clone()])
        };
        let values = &self.index.bytes(section::VALUES)[column.values.clone()];
        let offsets = words(section::OFFSETS, &column.offsets);
        Flat::new(&column.kind, values, offsets, words(section::SHAPES, &column.shapes))
    }
}
