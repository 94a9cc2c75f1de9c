//! The second index of local files: small columns, and the byte ranges of values that are read in
//! place.

use serde::{Deserialize, Serialize};

use super::catalog::Catalog;
use super::fields::{Fields, Storage};
use super::rows::Cell;
use crate::Value;
use crate::source::formats::shared::packed::{Packed, Packer, section};
use crate::source::open::Request;
use crate::source::{Field, Flat};
use crate::storage::{IndexFile, IndexWriter, Progress};
use crate::sys::Scratch;
use crate::types::{DType, Error, Result, ValueType, keyed};

/// It must change with the catalog's.
const VERSION: u64 = 2;
/// The [`Summary`], as JSON.
const SUMMARY: usize = section::COUNT;
const SECTIONS: usize = SUMMARY + 1;

/// With more chunks that cannot be read, the dataset is refused.
const MAX_DAMAGE: usize = 10_000;

#[derive(Serialize, Deserialize)]
struct Summary {
    /// The catalog's digest.
    digest: u64,
    /// For each field, the packed columns of its values and of its mistyped cells.
    columns: Vec<[Option<usize>; 2]>,
    /// The shard and field of each chunk that cannot be read, in order, with the cause.
    damage: Vec<((u64, usize), String)>,
}

pub(super) struct Indexed {
    packed: Packed<SECTIONS>,
    summary: Summary,
}

impl Indexed {
    pub fn open(request: &Request, catalog: &Catalog) -> Result<Self> {
        let summary = |index: &IndexFile<SECTIONS>| index.json::<Summary>(SUMMARY);
        let index = IndexFile::open_or_build(
            &request.cache,
            keyed(request.cache_key, 1),
            VERSION,
            |index| summary(index).is_ok_and(|summary| summary.digest == catalog.summary.digest),
            |index| build(index, catalog),
        )?;
        Ok(Self { summary: summary(&index)?, packed: Packed::new(index)? })
    }

    /// The cause of the first chunk that cannot be read, and how many there are.
    pub fn damage(&self) -> Option<(&str, usize)> {
        self.summary.damage.first().map(|(_, cause)| (&**cause, self.summary.damage.len()))
    }

    /// Fails if a row group's chunk of this field could not be read.
    pub fn check(&self, shard: impl FnOnce() -> u64, field: usize) -> Result<()> {
        let damage = &self.summary.damage;
        if damage.is_empty() {
            return Ok(());
        }
        let found = damage.binary_search_by_key(&(shard(), field), |&(chunk, _)| chunk);
        found.map_or(Ok(()), |at| Err(Error::data(&damage[at].1).remedy(super::REWRITE)))
    }

    /// A packed value, or as `uint64[2]` the offset and length of one that is read in place.
    pub fn read<'a>(
        &'a self,
        record: u64,
        field: usize,
        scratch: &'a Scratch,
    ) -> Result<Value<'a>> {
        let column = self.summary.columns[field][0].expect("the field is not unpacked");
        self.packed.read(record, column, scratch)
    }

    /// A record's mistyped cell, if it has one.
    pub fn mistyped<'a>(
        &'a self,
        record: u64,
        field: usize,
        scratch: &'a Scratch,
    ) -> Result<Option<&'a [u8]>> {
        let Some(column) = self.summary.columns[field][1] else { return Ok(None) };
        let found = self.packed.read(record, column, scratch)?;
        Ok(if let Value::Bytes(bytes) = found { Some(bytes) } else { None })
    }

    pub fn flat(&self, field: usize) -> Option<Flat<'_>> {
        self.packed.flat(self.summary.columns[field][0].filter(|_| self.summary.damage.is_empty())?)
    }
}

fn build(index: &mut IndexWriter<SECTIONS>, catalog: &Catalog) -> Result<()> {
    let Fields { columns, storages, .. } = &catalog.summary.fields;
    let is_indexed = |storage| !matches!(storage, Storage::Unpacked(_));
    let mut summary =
        Summary { digest: catalog.summary.digest, columns: Vec::new(), damage: Vec::new() };
    let (mut packer, mut has_mistyped) = (Packer::new(index)?, vec![false; columns.len()]);
    let starts = catalog.table.starts();
    let shards = if storages.iter().copied().any(is_indexed) { starts.len() as u64 - 1 } else { 0 };
    let progress = Progress::files(Some(shards));
    for (shard, start) in (0..shards).zip(starts) {
        let damage = catalog.scan(shard, is_indexed, |field, row, cell| match cell {
            Cell::Value(value) => packer.push(field, start + row, value),
            Cell::Mistyped(mistyped) => {
                has_mistyped[field] = true;
                packer.push(columns.len() + field, start + row, mistyped)
            }
        })?;
        summary.damage.extend(damage.into_iter().map(|(field, cause)| ((shard, field), cause)));
        if summary.damage.len() > MAX_DAMAGE {
            return Err(Error::data(&summary.damage[0].1)
                .remedy("Many chunks cannot be read. Leave their columns out of columns=[...]."));
        }
        progress.advance(1)?;
    }
    let (records, mut packed) = (catalog.table.records(), 0..);
    for (field, column) in columns.iter().enumerate() {
        let mut pack = |source, value_type, axes: usize| {
            let field = Field::new(&column.name, value_type);
            packer.pack(source, records, field, index, |cell, rows| {
                let (shape, values) = cell.split_at(8 * axes);
                rows.shapes.extend(shape.as_chunks().0.iter().copied().map(usize::from_le_bytes));
                rows.values.extend_from_slice(values);
                Ok(true)
            })?;
            progress.advance(0).map(|()| packed.next())
        };
        let values = match storages[field] {
            Storage::Packed => pack(field, column.value_type(), column.stored_axes())?,
            Storage::InPlace => pack(field, ValueType::array(DType::U64, &[2]), 0)?,
            Storage::Unpacked(_) => None,
        };
        let mistyped = if has_mistyped[field] {
            pack(columns.len() + field, ValueType::Bytes, 0)?
        } else {
            None
        };
        summary.columns.push([values, mistyped]);
    }
    index.push_json(SUMMARY, &summary);
    Ok(())
}
