//! Small fields of a group of a join's records, gathered from each part in turn.

use super::Joined;
use crate::source::hooks::locate;
use crate::source::{Cells, GROUP, Gathered, RowMask, rows_in};
use crate::sys::Scratch;
use crate::types::Result;

impl Joined {
    pub(super) fn gather_by_part<'a>(
        &'a self,
        records: &[u64],
        fields: &mut [Gathered<'a>],
        scratch: &'a Scratch,
    ) -> Result<()> {
        let (leaves, mut places) = (self.0.leaves(), [(0, 0); GROUP]);
        places
            .iter_mut()
            .zip(records)
            .for_each(|(place, &record)| *place = locate(&leaves.starts, record));
        let mut left = (0..records.len()).fold(0, |all: RowMask, row| all | 1 << row);
        while let Some(first) = rows_in(left).next() {
            let (leaf, mut own) = (&leaves.list[places[first].0], [0; GROUP]);
            let rows = rows_in(left).filter(|&row| places[row].0 == places[first].0);
            let rows = rows.fold(0, |all: RowMask, row| all | 1 << row);
            let own = &mut own[..rows.count_ones() as usize];
            own.iter_mut()
                .zip(rows_in(rows))
                .for_each(|(own, row)| *own = leaf.data.record(places[row].1));
            let parts = scratch.try_fill(fields.len(), |at| {
                let field = leaf.fields[fields[at].field].expect("the field can be gathered");
                Gathered::new(
                    field,
                    &self.0.fields[fields[at].field].value_type,
                    own.len(),
                    scratch,
                )
            })?;
            leaf.data.source().gather(own, parts, scratch)?;
            fields.iter_mut().zip(parts).for_each(|(whole, part)| spread(part, whole, rows));
            left &= !rows;
        }
        Ok(())
    }
}

/// Copies the cells of `part` into these `rows` of `whole`.
fn spread<'a>(part: &Gathered<'a>, whole: &mut Gathered<'a>, rows: RowMask) {
    fn each<T: Copy>(from: &[T], to: &mut [T], rows: RowMask) {
        from.iter().zip(rows_in(rows)).for_each(|(&cell, row)| to[row] = cell);
    }
    match (&part.cells, &mut whole.cells) {
        (Cells::Numbers { bytes: from, size }, Cells::Numbers { bytes: to, .. }) => match size {
            1 => each(from, to, rows),
            2 => each::<[u8; 2]>(from.as_chunks().0, to.as_chunks_mut().0, rows),
            4 => each::<[u8; 4]>(from.as_chunks().0, to.as_chunks_mut().0, rows),
            _ => each::<[u8; 8]>(from.as_chunks().0, to.as_chunks_mut().0, rows),
        },
        (Cells::Strings(from), Cells::Strings(to)) => each(from, to, rows),
        _ => unreachable!("both have the field's type"),
    }
    if part.missing != 0 {
        rows_in(rows)
            .enumerate()
            .for_each(|(own, row)| whole.missing |= (part.missing >> own & 1) << row);
    }
}
