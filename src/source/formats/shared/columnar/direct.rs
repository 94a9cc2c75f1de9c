//! Rows that a file's own offsets lead to, and parts of the lists in them.

use std::ops::Range;

use super::FileOf;
use super::element::Element;
use super::encoding::{Chunk, Direct, Row};
use super::fields::Storage;
use super::values::Record;
use crate::source::hooks::Sharded;
use crate::types::{Array, DType, Result};

impl<'a> Record<'a> {
    /// Calls `visit` with the record's row of a column, unless its file lacks that column.
    pub(super) fn direct<T>(
        &self,
        column: usize,
        visit: impl FnOnce(Direct, &Row<'_, 'a>) -> T,
    ) -> Option<T> {
        let Self { source, record, scratch } = *self;
        let (catalog, (shard, number)) = (&source.catalog, source.find(record));
        let leaf = |chunk: &Chunk| &catalog.summary.fields.leaves[chunk.leaf as usize];
        // Unless the files differ in their columns, the first that is tried is the one.
        let chunks = catalog.group(shard).1;
        let chunk =
            chunks.get(column).into_iter().chain(chunks).find(|chunk| leaf(chunk).0 == column)?;
        let (file, origin) = (catalog.row(shard).file, FileOf(source, shard));
        let read = |bytes: Range<u64>| {
            source.in_place.read((file, &origin), bytes.start, bytes.end - bytes.start, scratch)
        };
        let (layout, column, leaf) = (catalog.layout(shard), source.column(column), &leaf(chunk).1);
        Some(visit(
            catalog.encoding.direct?,
            &Row { number, chunk, layout, column, leaf, read: &read, scratch },
        ))
    }

    /// Calls `visit` with the dtype and the place of the record's list, if its file has that as it is wanted.
    fn list<T>(
        &self,
        column: usize,
        visit: impl FnOnce(&Row<'_, 'a>, DType, Range<u64>) -> Option<T>,
    ) -> Option<T> {
        let own = self.source.column(column);
        let Element::Number(dtype) = own.element else { return None };
        if self.source.storage(column) != Storage::Direct || own.shape != [None] || own.is_json() {
            return None;
        }
        self.direct(column, |direct, row| {
            let is_as_stored = (row.leaf.element, &row.leaf.unit) == (own.element, &own.unit);
            visit(row, dtype, is_as_stored.then(|| (direct.locate_list)(row))??)
        })?
    }

    pub(super) fn length_in_place(&self, column: usize) -> Option<usize> {
        self.list(column, |_, dtype, bytes| Some((bytes.end - bytes.start) as usize / dtype.size()))
    }

    pub(super) fn slice_in_place(
        &self,
        column: usize,
        items: Range<usize>,
    ) -> Option<Result<Array<'a>>> {
        self.list(column, |row, dtype, bytes| {
            let [start, end] =
                [items.start, items.end].map(|item| bytes.start + (item * dtype.size()) as u64);
            (end <= bytes.end).then(|| {
                Array::from_stored(
                    dtype,
                    self.scratch.copy(&[items.len()])?,
                    (row.read)(start..end)?,
                    self.scratch,
                )
            })
        })
    }
}
