//! Small fields of a group of records, from the index or from the row groups in the cache.

use super::fields::Storage;
use super::outputs::{Fallback, OutputSource};
use super::rows::Cell;
use super::{Columnar, unpacked};
use crate::source::hooks::{Sharded, gather};
use crate::source::{Cells, Gathered, SourceHooks};
use crate::sys::Scratch;
use crate::types::{Error, Result};

impl Columnar {
    /// The slot of a field that is unpacked into the cache, unless its values are large.
    pub(super) fn short_cells(&self, field: usize) -> Option<u64> {
        let OutputSource::Column(column, Fallback::None) = self.outputs[field].source else {
            return None;
        };
        let Storage::Unpacked(slot) = self.storage(column) else { return None };
        let is_short = || unpacked::has_short_cells(&self.catalog, column);
        (self.column(column).element.dtype().is_some() || is_short()).then_some(slot)
    }

    pub(super) fn gather_from_anywhere<'a>(
        &'a self,
        records: &[u64],
        fields: &mut [Gathered<'a>],
        scratch: &'a Scratch,
    ) -> Result<()> {
        let slot = |gathered: &Gathered<'a>| match self.outputs[gathered.field].source {
            OutputSource::Column(column, _) => match self.storage(column) {
                Storage::Unpacked(slot) => Some(slot),
                _ => None,
            },
            _ => None,
        };
        for run in fields.chunk_by_mut(|one, next| slot(one).is_some() == slot(next).is_some()) {
            if slot(&run[0]).is_none() {
                gather(records, run, |field| {
                    self.nullable(field).expect("the field can be gathered")
                });
                continue;
            }
            let slots =
                scratch.try_fill(run.len(), |at| Ok::<_, Error>(slot(&run[at]).unwrap_or(0)))?;
            for (row, &record) in records.iter().enumerate() {
                self.gather_unpacked((record, row), slots, run, scratch)?;
            }
        }
        Ok(())
    }

    /// Fills one `row` of `fields`. A row group that is not in the cache is left to the usual read.
    fn gather_unpacked<'a>(
        &'a self,
        (record, row): (u64, usize),
        slots: &[u64],
        fields: &mut [Gathered<'a>],
        scratch: &'a Scratch,
    ) -> Result<()> {
        let (shard, within) = self.find(record);
        let (file, rows) = (self.groups.open_cached(shard, self)?, self.records_in(shard));
        let entries = slots.iter().map(|slot| slot * rows + within);
        let reader = unpacked::Reader::new(&file, file.mapping(), scratch);
        entries.clone().for_each(|entry| reader.prefetch(entry));
        for (gathered, entry) in fields.iter_mut().zip(entries) {
            match (reader.read(entry)?, &mut gathered.cells) {
                (None, _) => gathered.missing |= 1 << row,
                (Some(Cell::Value(cell)), Cells::Numbers { bytes, size })
                    if cell.len() == *size =>
                {
                    bytes[row * *size..][..*size].copy_from_slice(cell);
                }
                (Some(Cell::Value(cell)), Cells::Strings(strings)) => {
                    strings[row] = scratch.copy(cell)?
                }
                _ => return Err(Error::data("a value does not fit its type")),
            }
        }
        Ok(())
    }
}
