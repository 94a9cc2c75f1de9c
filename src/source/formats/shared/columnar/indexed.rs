//! The second index of local files: small columns, and the byte ranges of values that are read in
//! place.

use serde::{Deserialize, Serialize};

use super::REWRITE;
use super::catalog::Catalog;
use super::fields::{Fields, Storage};
use super::rows::Cell;
use super::values::Found;
use crate::Value;
use crate::source::formats::shared::packed::{Packed, Packer, section};
use crate::source::open::Request;
use crate::source::{Field, Flat, Nullable};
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

    pub fn damage_warning(&self) -> Option<String> {
        let (first, count) = (&self.summary.damage.first()?.1, self.summary.damage.len());
        Some(format!(
            "{count} of the column chunks cannot be read. The first is in {first}. {REWRITE}"
        ))
    }

    /// Fails if a row group's chunk of this field could not be read.
    pub fn check(&self, shard: impl FnOnce() -> u64, field: usize) -> Result<()> {
        let damage = &self.summary.damage;
        if damage.is_empty() {
            return Ok(());
        }
        let found = damage.binary_search_by_key(&(shard(), field), |&(chunk, _)| chunk);
        found.map_or(Ok(()), |at| Err(Error::data(&damage[at].1).remedy(REWRITE)))
    }

    /// A packed value, or as `uint64[2]` the offset and length of one that is read in place.
    pub fn read<'a>(
        &'a self,
        record: u64,
        field: usize,
        scratch: &'a Scratch,
    ) -> Result<Found<'a>> {
        let [values, mistyped] = self.summary.columns[field];
        let read = |column| self.packed.read(record, column, scratch);
        Ok(match read(values.expect("the field is indexed"))? {
            Value::Missing(_) => match mistyped.map(read).transpose()? {
                Some(Value::Bytes(bytes)) => Found::Mistyped(bytes),
                _ => Found::Null,
            },
            value => Found::Value(value),
        })
    }

    /// The whole of a field, if each value that it lacks is a null.
    pub fn nullable(&self, field: usize) -> Option<Nullable<'_>> {
        let [Some(values), None] = self.summary.columns[field] else { return None };
        self.packed.nullable(values).filter(|_| self.summary.damage.is_empty())
    }

    pub fn length_of(&self, record: u64, field: usize) -> Option<usize> {
        self.packed.length_of(
            record,
            self.summary.columns[field][0].filter(|_| self.summary.damage.is_empty())?,
        )
    }

    pub fn flat(&self, field: usize) -> Option<Flat<'_>> {
        self.packed.flat(self.summary.columns[field][0].filter(|_| self.summary.damage.is_empty())?)
    }
}

fn build(index: &mut IndexWriter<SECTIONS>, catalog: &Catalog) -> Result<()> {
    let Fields { columns, storages, .. } = &catalog.summary.fields;
    let mut summary =
        Summary { digest: catalog.summary.digest, columns: Vec::new(), damage: Vec::new() };
    let (mut packer, mut has_mistyped) = (Packer::new(index)?, vec![false; columns.len()]);
    let starts = catalog.table.starts();
    let shards =
        if storages.iter().copied().any(Storage::is_indexed) { starts.len() as u64 - 1 } else { 0 };
    let progress = Progress::files(Some(shards));
    for (shard, start) in (0..shards).zip(starts) {
        let damage = catalog.scan(shard, Storage::is_indexed, |field, row, cell| match cell {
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
            Storage::Direct | Storage::Unpacked(_) => None,
        };
        let mistyped = match has_mistyped[field] {
            true => pack(columns.len() + field, ValueType::Bytes, 0)?,
            false => None,
        };
        summary.columns.push([values, mistyped]);
    }
    index.push_json(SUMMARY, &summary);
    Ok(())
}
