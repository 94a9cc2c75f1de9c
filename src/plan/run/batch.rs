//! Columns that are filled many rows at a time: plain copies, and the parts of batch ops.

use crate::batch::{Arena, Rows};
use crate::plan::{BatchStep, Plan, Task};
use crate::sys::Scratch;
use crate::types::{Result, Rng, keyed};

impl Plan {
    /// Fills the columns that are plain copies of flat fields, a column at a time, for the rows
    /// from `first` on. It overwrites `indices` with their records.
    pub fn copy(&self, indices: &mut [u64], rows: &mut Rows<'_>, first: usize) -> Result<()> {
        indices.iter_mut().for_each(|index| *index = self.data.record(*index));
        for task in &self.tasks {
            if let Task::Compute(step) = *task
                && let Some(field) = self.steps[step].field()
            {
                self.data.source().prefetch(indices, 1, field);
            }
        }
        if self.columns.iter().all(|column| column.copied.is_none()) {
            return Ok(());
        }
        if let Some(located) = self.data.locate(indices) {
            let copied = self
                .columns
                .iter()
                .enumerate()
                .filter_map(|(column, out)| Some((column, out.copied?)));
            // Each column is copied while the next one's values are on their way.
            let (mut buffers, mut waiting) = ([located.no_values(), located.no_values()], None);
            let [mut coming, mut here] = buffers.each_mut();
            for next in copied.map(Some).chain([None]) {
                next.inspect(|&(_, field)| located.values(field, coming));
                if let Some((column, _)) = std::mem::replace(&mut waiting, next) {
                    for (&(shape, bytes), row) in here[..indices.len()].iter().zip(first..) {
                        rows.place(column, 0, row, shape, bytes.len())?.copy_from_slice(bytes);
                    }
                }
                std::mem::swap(&mut coming, &mut here);
            }
            return Ok(());
        }
        let flats = || {
            let columns = self.columns.iter().enumerate();
            columns
                .filter_map(|(column, out)| Some((column, self.data.source().flat(out.copied?)?)))
        };
        flats().for_each(|(_, flat)| flat.prefetch(indices));
        for (column, out) in self.columns.iter().enumerate() {
            let source = self.data.source();
            if let Some(field) = out.copied.filter(|&field| source.flat(field).is_none()) {
                source.copy(indices, field, &mut |at, shape, bytes| {
                    rows.place(column, 0, first + at, shape, bytes.len())?.copy_from_slice(bytes);
                    Ok(())
                })?;
            }
        }
        for (column, flat) in flats() {
            for (&record, row) in indices.iter().zip(first..) {
                let bytes = flat.bytes(record);
                rows.place(column, 0, row, flat.shape(record), bytes.len())?.copy_from_slice(bytes);
            }
        }
        Ok(())
    }

    /// Runs the batch ops, once all rows are filled. `batch_key` is the batch's own RNG key.
    pub fn finish(&self, arena: &mut Arena, batch_key: u64, scratch: &mut Scratch) -> Result<()> {
        self.batch_steps.iter().try_for_each(|BatchStep { op, rng_key, columns }| {
            let parts = op.apply(arena.rows(), &mut Rng::new(keyed(batch_key, *rng_key)), scratch);
            let stored = parts.and_then(|parts| {
                let mut columns = columns.iter();
                Ok(columns.try_for_each(|&(column, part)| arena.set_whole(column, parts[part]))?)
            });
            scratch.reset();
            stored
        })
    }
}
