//! A row group in the shard cache.
//!
//! It begins with an entry for each row of each unpacked column, column after column. An entry is
//! two little-endian `u64`: the cell's length times 4 plus its kind, and then the cell itself if it
//! has at most 8 bytes, or else its offset. The longer cells follow.

use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

use xxhash_rust::xxh3::xxh3_64;

use super::catalog::Catalog;
use super::fields::{Fields, Storage};
use super::options::Options;
use super::rows::Cell;
use crate::storage::{Draft, ShardFile};
use crate::sys::{Scratch, prefetch};
use crate::types::{Error, Result, keyed};

/// Identifies this layout.
const PRODUCT: u64 = u64::from_le_bytes(*b"parquet1");
const ENTRY: u64 = 16;
/// Cells and entries are flushed once this many bytes of them are buffered.
const WRITE_BUFFER_BYTES: usize = 256 << 10;

const NULL: u64 = 0;
const VALUE: u64 = 1;
const MISTYPED: u64 = 2;
/// The cell holds the reason why its chunk cannot be read.
const DAMAGED: u64 = 3;

/// A hash of everything that decides what a row group is unpacked to. It names files in users'
/// caches, so a new field of `Column` must stay out of the JSON while it has its default.
pub(super) fn product(fields: &Fields, options: &Options) -> u64 {
    let layout = serde_json::to_vec(&(&fields.columns, &fields.storages));
    let product = keyed(PRODUCT, xxh3_64(&layout.expect("fields are plain data")));
    options.renames().fold(product, keyed)
}

fn entries_size(catalog: &Catalog, shard: u64) -> u64 {
    let columns = catalog.summary.fields.storages.iter().filter(|storage| storage.is_unpacked());
    catalog.rows_in(shard).saturating_mul(ENTRY * columns.count() as u64)
}

/// About what a row group takes in the cache.
pub(super) fn size(catalog: &Catalog, shard: u64) -> u64 {
    let chunks = catalog.group(shard).1.iter().filter(|chunk| catalog.storage(chunk).is_unpacked());
    chunks.fold(entries_size(catalog, shard), |size, chunk| size.saturating_add(chunk.bytes))
}

pub(super) fn write(catalog: &Catalog, shard: u64, draft: &mut Draft<'_>) -> Result<()> {
    let (rows, size) = (catalog.rows_in(shard), entries_size(catalog, shard));
    draft.reserve(size)?;
    draft.copy(io::repeat(0).take(size)).map_err(failed)?;
    let first_entry = |field: usize| match catalog.summary.fields.storages[field] {
        Storage::Unpacked(slot) => slot * rows,
        _ => unreachable!("only unpacked fields are scanned"),
    };
    let mut writer = Writer { draft, cells: Vec::new(), entries: Vec::new(), first: 0 };
    let damage = catalog.scan(shard, Storage::is_unpacked, |field, row, cell| {
        let entry = match cell {
            Cell::Value(value) => writer.cell(VALUE, value)?,
            Cell::Mistyped(mistyped) => writer.cell(MISTYPED, mistyped)?,
        };
        writer.entry(first_entry(field), row, entry)
    })?;
    for (field, cause) in damage {
        let entry = writer.cell(DAMAGED, cause.as_bytes())?;
        (0..rows).try_for_each(|row| writer.entry(first_entry(field), row, entry))?;
    }
    writer.write_entries()?;
    writer.draft.write_all(&writer.cells).map_err(failed)
}

/// Whether a column's values in the first row group that has it take about as much as their entries.
pub(super) fn has_short_cells(catalog: &Catalog, column: usize) -> bool {
    let leaves = &catalog.summary.fields.leaves;
    let mut chunks =
        (0..catalog.table.starts().len() as u64 - 1).flat_map(|shard| catalog.group(shard).1);
    let first = chunks.find(|chunk| leaves[chunk.leaf as usize].0 == column);
    first.is_some_and(|chunk| chunk.bytes / chunk.values.max(1) <= 4 * ENTRY)
}

/// Reads cells by their entries. An entry's number is its column's slot times the rows, plus its row.
pub(super) struct Reader<'f, 'a> {
    file: &'f ShardFile,
    /// The file's bytes, if they are to be read through a mapping.
    mapped: Option<&'a [u8]>,
    scratch: &'a Scratch,
}

impl<'f, 'a> Reader<'f, 'a> {
    pub fn new(file: &'f ShardFile, mapped: Option<&'a [u8]>, scratch: &'a Scratch) -> Self {
        Self { file, mapped, scratch }
    }

    #[inline]
    pub fn prefetch(&self, entry: u64) {
        self.mapped
            .and_then(|all| all.get((entry * ENTRY) as usize))
            .inspect(|&byte| prefetch(byte));
    }

    #[inline]
    fn bytes(&self, offset: u64, len: u64) -> Result<&'a [u8]> {
        let mapped = self.mapped.and_then(|all| all.get(offset as usize..)?.get(..len as usize));
        mapped.map_or_else(|| self.file.read(offset, len, self.scratch), Ok)
    }

    #[inline]
    pub fn read(&self, entry: u64) -> Result<Option<Cell<'a>>> {
        let (head, rest) = self.bytes(entry * ENTRY, ENTRY)?.split_at(8);
        let head: u64 = bytemuck::pod_read_unaligned(head);
        let cell = match head / 4 {
            len @ ..=8 => &rest[..len as usize],
            len => self.bytes(bytemuck::pod_read_unaligned(rest), len)?,
        };
        match head % 4 {
            NULL => Ok(None),
            VALUE => Ok(Some(Cell::Value(cell))),
            MISTYPED => Ok(Some(Cell::Mistyped(cell))),
            _ => Err(Error::data(String::from_utf8_lossy(cell)).remedy(super::REWRITE)),
        }
    }
}

fn failed(why: io::Error) -> Error {
    Error::io("cannot write to the cache", &why)
        .or_remedy("Free some space, lower cache_limit, or name another cache_dir.")
}

struct Writer<'w, 'c> {
    draft: &'w mut Draft<'c>,
    cells: Vec<u8>,
    /// A run of entries, and the number of its first.
    entries: Vec<[u64; 2]>,
    first: u64,
}

impl Writer<'_, '_> {
    /// Stores a cell, and gives its entry.
    fn cell(&mut self, kind: u64, cell: &[u8]) -> Result<[u64; 2]> {
        let (head, mut short) = (4 * cell.len() as u64 + kind, [0; 8]);
        if let Some(buffer) = short.get_mut(..cell.len()) {
            buffer.copy_from_slice(cell);
            return Ok([head, u64::from_le_bytes(short)]);
        }
        let offset = self.draft.len() + self.cells.len() as u64;
        if self.cells.len() + cell.len() < WRITE_BUFFER_BYTES {
            self.cells.extend_from_slice(cell);
        } else {
            self.draft.write_all(&self.cells).map_err(failed)?;
            self.draft.write_all(cell).map_err(failed)?;
            self.cells.clear();
        }
        Ok([head, offset])
    }

    /// Sets the entry of a row, in the column whose entries begin at `column`.
    fn entry(&mut self, column: u64, row: u64, entry: [u64; 2]) -> Result<()> {
        let run =
            self.first + self.entries.len() as u64..self.first + WRITE_BUFFER_BYTES as u64 / ENTRY;
        if self.first < column || !run.contains(&(column + row)) {
            self.write_entries()?;
            self.first = column + row;
        }
        self.entries.resize((column + row - self.first) as usize, [NULL, 0]);
        self.entries.push(entry);
        Ok(())
    }

    fn write_entries(&mut self) -> Result<()> {
        let entries = bytemuck::cast_slice(&self.entries);
        self.draft.file().write_all_at(entries, self.first * ENTRY).map_err(failed)?;
        self.entries.clear();
        Ok(())
    }
}
