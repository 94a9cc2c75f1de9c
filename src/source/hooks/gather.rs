//! Reading small fields of a group of records at once, so that their cache misses overlap.

use super::Flat;
use crate::sys::{Scratch, prefetch};
use crate::types::{Array, Result, ValueType};

/// A bit for each record of a group.
pub(crate) type RowMask = u64;

/// The most records in a group.
pub(crate) const GROUP: usize = RowMask::BITS as usize;

/// The rows whose bits are set.
pub(crate) fn rows_in(mut mask: RowMask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let row = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(row)
    })
}

/// One field of a group of records.
pub(crate) struct Gathered<'a> {
    pub field: usize,
    pub cells: Cells<'a>,
    /// The records that have no value. Their cells are zeros, or empty.
    pub missing: RowMask,
}

impl<'a> Gathered<'a> {
    /// Room for `rows` values of a field that holds one number or string.
    pub fn new(
        field: usize,
        value_type: &ValueType,
        rows: usize,
        scratch: &'a Scratch,
    ) -> Result<Self> {
        let cells = match *value_type {
            ValueType::Array { dtype, .. } => {
                Cells::Numbers { bytes: Array::room(dtype, &[rows], scratch)?, size: dtype.size() }
            }
            _ => Cells::Strings(scratch.filled(rows, &[][..])?),
        };
        Ok(Self { field, cells, missing: 0 })
    }
}

/// A cell for each record, which is zeros or empty at first.
pub(crate) enum Cells<'a> {
    /// Numbers of `size` bytes each, back to back.
    Numbers {
        bytes: &'a mut [u8],
        size: usize,
    },
    Strings(&'a mut [&'a [u8]]),
}

/// A flat field that some records may lack.
#[derive(Clone, Copy)]
pub(crate) struct Nullable<'a> {
    pub flat: Flat<'a>,
    /// A bit for each record, set where it has no value and its bytes are zeros or empty. It may be
    /// empty itself.
    pub missing: &'a [u64],
}

/// Fills `fields`, whose values `column` finds in memory. Each is copied while the next one's
/// values are on their way. Loading all at once would overflow the processor's TLB.
pub(crate) fn gather<'a>(
    records: &[u64],
    fields: &mut [Gathered<'a>],
    column: impl Fn(usize) -> Nullable<'a>,
) {
    let start = |gathered: &Gathered<'a>| {
        let column = column(gathered.field);
        column.flat.prefetch_starts(records);
        column
    };
    let (mut coming, mut copied) = (fields.first().map(start), None);
    for at in 0..=fields.len() {
        let here = std::mem::replace(&mut coming, fields.get(at + 1).map(start));
        if let Some(column) = here {
            fields[at].missing = column.copy(records, &mut fields[at].cells);
        }
        if let Some(column) = std::mem::replace(&mut copied, here) {
            fields[at - 1].missing = column.missing_among(records, fields[at - 1].missing);
        }
    }
}

impl<'a> Nullable<'a> {
    /// Copies the cells, and gives the rows that may be missing. Only their bits are loaded.
    fn copy(&self, records: &[u64], cells: &mut Cells<'a>) -> RowMask {
        let blank = match cells {
            Cells::Numbers { bytes, size: 1 } => self.copy_numbers::<1>(records, bytes),
            Cells::Numbers { bytes, size: 2 } => self.copy_numbers::<2>(records, bytes),
            Cells::Numbers { bytes, size: 4 } => self.copy_numbers::<4>(records, bytes),
            Cells::Numbers { bytes, .. } => self.copy_numbers::<8>(records, bytes),
            Cells::Strings(strings) => (strings.iter_mut().zip(records).enumerate()).fold(
                0,
                |blank, (row, (string, &record))| {
                    *string = self.flat.bytes(record);
                    string.first().inspect(|&first| prefetch(first));
                    blank | RowMask::from(string.is_empty()) << row
                },
            ),
        };
        let suspects = if self.missing.is_empty() { 0 } else { blank };
        rows_in(suspects).for_each(|row| prefetch(&self.missing[records[row] as usize / 64]));
        suspects
    }

    fn copy_numbers<const SIZE: usize>(&self, records: &[u64], to: &mut [u8]) -> RowMask {
        let (all, mut zeros) = (self.flat.all_bytes().as_chunks::<SIZE>().0, 0);
        for (row, (to, &record)) in to.as_chunks_mut().0.iter_mut().zip(records).enumerate() {
            *to = all[record as usize];
            zeros |= RowMask::from(*to == [0; SIZE]) << row;
        }
        zeros
    }

    fn missing_among(&self, records: &[u64], suspects: RowMask) -> RowMask {
        let bit = |record: u64| self.missing[record as usize / 64] >> (record % 64) & 1;
        rows_in(suspects).fold(0, |missing, row| missing | bit(records[row]) << row)
    }
}
