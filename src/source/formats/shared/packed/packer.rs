//! Writing cells into packed columns.

use xxhash_rust::xxh3::Xxh3;

use super::spool::{Spool, failed};
use super::{Column, section};
use crate::Field;
use crate::source::hooks::FlatKind;
use crate::storage::IndexWriter;
use crate::types::{Array, Error, ErrorKind, Result, ValueType};

/// Values are flushed once this many bytes are buffered.
const WRITE_BUFFER_BYTES: usize = 256 << 10;

/// Collects raw cells for any number of columns. They are converted only at the end, so a column's
/// type may depend on all of its cells.
pub(crate) struct Packer {
    /// For each row of a column: 0 if it has no cell, else a varint of the cell's length plus 1,
    /// and the cell.
    spool: Spool,
    /// For each column, the rows so far, and how many of them have a cell.
    rows: Vec<(u64, u64)>,
}

/// The buffers that converted values are appended to.
#[derive(Default)]
pub(crate) struct Rows {
    /// Append the text, the bytes, or the elements in native order.
    pub values: Vec<u8>,
    /// Append every extent of an array. That may be left out where its type fixes them all.
    pub shapes: Vec<usize>,
}

impl Packer {
    pub fn new<const N: usize>(index: &IndexWriter<N>) -> Result<Self> {
        Ok(Self { spool: Spool::new(index.temporary().map_err(failed)?), rows: Vec::new() })
    }

    /// Gives a row its cell. A column's rows must ascend, and those left out are missing.
    #[inline]
    pub fn push(&mut self, column: usize, row: u64, cell: &[u8]) -> Result<()> {
        if column >= self.rows.len() {
            self.rows.resize(column + 1, (0, 0));
        }
        let (rows, cells) = &mut self.rows[column];
        *cells += 1;
        for _ in std::mem::replace(rows, row + 1)..row {
            self.spool.append(column, |stream| stream.push(0))?;
        }
        let write = |stream: &mut Vec<u8>| {
            let mut len = cell.len() + 1;
            while len >= 0x80 {
                stream.push(len as u8 | 0x80);
                len >>= 7;
            }
            stream.push(len as u8);
            stream.extend_from_slice(cell);
        };
        self.spool.append(column, write)
    }

    /// Writes the cells of `column` to the index, as its next packed column, of `rows` rows.
    /// `convert` appends each cell's value, or returns false if the value is missing.
    pub fn pack<const N: usize>(
        &mut self,
        column: usize,
        rows: u64,
        field: Field,
        index: &mut IndexWriter<N>,
        mut convert: impl FnMut(&[u8], &mut Rows) -> Result<bool>,
    ) -> Result<()> {
        let is_sparse = self.rows.get(column).is_none_or(|&(_, cells)| cells < rows / 2);
        let (mut writer, mut digest) = (ColumnWriter::new(field, is_sparse, index)?, Xxh3::new());
        self.spool.drain(column, |mut chunk| {
            digest.update(chunk);
            while !chunk.is_empty() {
                let cell = take_cell(&mut chunk);
                let present = cell.map_or(Ok(false), |cell| convert(cell, &mut writer.buffered))?;
                writer.end_row(present);
            }
            Ok(())
        })?;
        (writer.column.rows as u64..rows).for_each(|_| writer.end_row(false));
        writer.finish(digest.digest());
        Ok(())
    }
}

#[inline]
fn take_cell<'c>(chunk: &mut &'c [u8]) -> Option<&'c [u8]> {
    let (mut len, mut shift) = (0, 0);
    loop {
        let byte = *chunk.split_off_first()?;
        len |= usize::from(byte & 0x7f) << shift;
        shift += 7;
        if byte < 0x80 {
            return chunk.split_off(..len.checked_sub(1)?);
        }
    }
}

struct ColumnWriter<'i, const N: usize> {
    index: &'i mut IndexWriter<N>,
    /// What has been written so far.
    column: Column,
    buffered: Rows,
    /// The bytes that every row takes, if the column has no offsets.
    stride: Option<usize>,
    offsets: Vec<u64>,
    /// The bits of the rows since the last multiple of 64.
    missing: u64,
    any_missing: bool,
}

impl<'i, const N: usize> ColumnWriter<'i, N> {
    /// In a column that `is_sparse`, a missing value takes only an offset.
    fn new(field: Field, is_sparse: bool, index: &'i mut IndexWriter<N>) -> Result<Self> {
        let Field { name, value_type } = field;
        let kind = match value_type {
            ValueType::Array { dtype, shape } if shape.contains(&None) => {
                FlatKind::Ragged { dtype, shape }
            }
            ValueType::Array { dtype, shape } => {
                let shape: Vec<_> = shape.into_iter().flatten().collect();
                let row_bytes = Array::bytes_for(dtype, &shape)
                    .ok_or_else(|| Error::data(format!("the arrays of {name:?} are too large")))?;
                FlatKind::Dense { dtype, shape, row_bytes }
            }
            ValueType::Text => FlatKind::Text,
            ValueType::Bytes => FlatKind::Bytes,
            other => return Err(Error::new(ErrorKind::Bug, format!("{other} cannot be packed"))),
        };
        let end = |section, unit| {
            let end = index.size(section) as usize / unit;
            end..end
        };
        let stride = match kind {
            FlatKind::Dense { row_bytes, .. } if !is_sparse || row_bytes <= 8 => Some(row_bytes),
            _ => None,
        };
        let offsets = if stride.is_some() { Vec::new() } else { vec![0] };
        let column = Column {
            name,
            kind,
            rows: 0,
            values: end(section::VALUES, 1),
            offsets: end(section::OFFSETS, 8),
            shapes: end(section::SHAPES, 8),
            missing: end(section::MISSING, 8),
            digest: 0,
            missing_reason: String::new(),
        };
        let buffered = Rows::default();
        Ok(Self { index, column, buffered, stride, offsets, missing: 0, any_missing: false })
    }

    #[inline]
    fn end_row(&mut self, present: bool) {
        let Rows { values, shapes } = &mut self.buffered;
        if !present {
            self.missing |= 1 << (self.column.rows % 64);
            self.any_missing = true;
            values.resize(values.len() + self.stride.unwrap_or(0), 0);
        }
        match &self.column.kind {
            FlatKind::Ragged { shape, .. } if !present => {
                shapes.resize(shapes.len() + shape.len(), 0)
            }
            FlatKind::Ragged { .. } => {}
            _ => shapes.clear(),
        }
        if self.stride.is_none() {
            self.offsets.push((self.column.values.len() + values.len()) as u64);
        }
        if values.len() + 8 * (shapes.len() + self.offsets.len()) >= WRITE_BUFFER_BYTES {
            self.flush();
        }
        self.column.rows += 1;
        if self.column.rows.is_multiple_of(64) {
            self.flush_missing();
        }
    }

    fn flush(&mut self) {
        let Self { index, column, buffered: Rows { values, shapes }, offsets, .. } = self;
        index.push(section::VALUES, values);
        index.push(section::OFFSETS, bytemuck::cast_slice(offsets));
        index.push(section::SHAPES, bytemuck::cast_slice(shapes));
        column.values.end += values.drain(..).len();
        column.offsets.end += offsets.drain(..).len();
        column.shapes.end += shapes.drain(..).len();
    }

    fn flush_missing(&mut self) {
        self.index.push_word(section::MISSING, std::mem::take(&mut self.missing));
        self.column.missing.end += 1;
    }

    fn finish(mut self, digest: u64) {
        self.flush();
        self.flush_missing();
        let Self { index, column, any_missing, .. } = self;
        index.push(section::VALUES, &[0; 8][..column.values.end.wrapping_neg() % 8]);
        let missing = if any_missing { column.missing.clone() } else { 0..0 };
        index.push_json(section::COLUMNS, &Column { missing, digest, ..column });
    }
}
