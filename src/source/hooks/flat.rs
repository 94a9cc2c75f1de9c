//! A field whose values are contiguous in memory.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Value;
use crate::sys::prefetch;
use crate::types::{Array, DType, Error, Result, ValueType};

/// The type of such a field. Index files store it as JSON.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) enum FlatKind {
    Dense { dtype: DType, shape: Vec<usize>, row_bytes: usize },
    Ragged { dtype: DType, shape: Vec<Option<usize>> },
    Text,
    Bytes,
}

impl FlatKind {
    pub fn value_type(&self) -> ValueType {
        match *self {
            Self::Dense { dtype, ref shape, .. } => ValueType::array(dtype, shape),
            Self::Ragged { dtype, ref shape } => ValueType::Array { dtype, shape: shape.clone() },
            Self::Text => ValueType::Text,
            Self::Bytes => ValueType::Bytes,
        }
    }

    /// A record's value. `shape` is used only by a ragged field.
    #[inline]
    pub fn value<'a>(&'a self, bytes: &'a [u8], shape: &'a [usize]) -> Result<Value<'a>> {
        Ok(match *self {
            Self::Dense { dtype, ref shape, .. } => Array::from_bytes(dtype, shape, bytes)?.into(),
            Self::Ragged { dtype, .. } => Array::from_bytes(dtype, shape, bytes)?.into(),
            Self::Text => Value::Text(str::from_utf8(bytes).map_err(Error::data)?),
            Self::Bytes => Value::Bytes(bytes),
        })
    }
}

/// The buffers of such a field.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Flat<'a> {
    values: &'a [u8],
    /// The byte at which each record begins, and then the end. Empty if all have `row_bytes`.
    offsets: &'a [usize],
    row_bytes: usize,
    /// `axes` numbers for each record of a ragged field.
    shapes: &'a [usize],
    axes: usize,
}

impl<'a> Flat<'a> {
    #[inline]
    pub fn new(
        kind: &FlatKind,
        values: &'a [u8],
        offsets: &'a [usize],
        shapes: &'a [usize],
    ) -> Self {
        let (row_bytes, axes) = match kind {
            FlatKind::Dense { row_bytes, .. } => (*row_bytes, 0),
            FlatKind::Ragged { shape, .. } => (0, shape.len()),
            FlatKind::Text | FlatKind::Bytes => (0, 0),
        };
        Self { values, offsets, row_bytes, shapes, axes }
    }

    #[inline]
    pub fn bytes(&self, record: u64) -> &'a [u8] {
        &self.values[self.span(record as usize)]
    }

    /// The bytes of one or more neighbouring records.
    #[inline]
    pub fn run(&self, records: Range<u64>) -> &'a [u8] {
        let [first, last] = [records.start, records.end - 1].map(|end| self.span(end as usize));
        &self.values[first.start..last.end]
    }

    #[inline]
    pub fn shape(&self, record: u64) -> &'a [usize] {
        &self.shapes[record as usize * self.axes..][..self.axes]
    }

    /// Starts to load all of `records`, so that their cache misses overlap.
    #[inline]
    pub fn prefetch(&self, records: &[u64]) {
        records.iter().filter_map(|&record| self.offsets.get(record as usize)).for_each(prefetch);
        records.iter().for_each(|&record| Self::prefetch_bytes(self.bytes(record)));
    }

    /// Starts to load the first thing that each record's value needs: its offset, or else itself.
    #[inline]
    pub fn prefetch_starts(&self, records: &[u64]) {
        let records = records.iter().map(|&record| record as usize);
        match self.offsets {
            [] => records
                .filter_map(|record| self.values.get(record * self.row_bytes))
                .for_each(prefetch),
            offsets => records.filter_map(|record| offsets.get(record)).for_each(prefetch),
        }
    }

    /// The values of all records, back to back.
    #[inline]
    pub fn all_bytes(&self) -> &'a [u8] {
        self.values
    }

    #[inline]
    pub fn prefetch_bytes(value: &[u8]) {
        if let [first, .., last] | [first @ last] = value {
            prefetch(first);
            prefetch(last);
        }
    }

    /// Where a record's value lies in [`all_bytes`](Self::all_bytes).
    #[inline]
    pub fn span(&self, record: usize) -> Range<usize> {
        match self.offsets {
            [] => record * self.row_bytes..(record + 1) * self.row_bytes,
            offsets => offsets[record]..offsets[record + 1],
        }
    }
}
