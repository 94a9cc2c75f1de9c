//! Columns that are computed for a group of rows at once, so that an op is called once for all of them.
//!
//! This only saves time. After any error, the group's samples are made one by one as usual, which
//! gives the same bytes, or names the bad record.

use crate::batch::Rows;
use crate::plan::{GroupAction, Grouped, Plan};
use crate::source::{Cells, Gathered, RowMask, rows_in};
use crate::sys::Scratch;
use crate::types::{Array, Error, Result, Stage, Stopwatch, ValueType};
use crate::{Sample, Value};

/// A step's value for all rows of a group.
#[derive(Clone, Copy)]
struct Group<'a> {
    /// An array with the rows along its first axis, the parts that a step has gathered, or, as parts
    /// too, a string for each row.
    value: Value<'a>,
    missing: RowMask,
}

impl Plan {
    pub fn has_grouped(&self) -> bool {
        self.grouped.is_some()
    }

    /// Fills the grouped columns of the rows from `first` on, if there are any and it can.
    pub fn fill_grouped(
        &self,
        records: &[u64],
        (rows, first): (&mut Rows<'_>, usize),
        scratch: &mut Scratch,
        stopwatch: &Stopwatch,
    ) -> bool {
        let Some(grouped) = &self.grouped else { return false };
        let mut sample = Sample::new(scratch, stopwatch, self.simd);
        let groups = self.compute_groups(grouped, records, &mut sample);
        stopwatch.enter(Stage::Pack);
        let is_filled =
            groups.and_then(|groups| self.store_groups(grouped, groups, rows, first)).is_ok();
        scratch.reset();
        is_filled
    }

    fn compute_groups<'a>(
        &'a self,
        grouped: &Grouped,
        records: &[u64],
        sample: &mut Sample<'a>,
    ) -> Result<&'a [Group<'a>]> {
        let scratch = sample.scratch;
        let shape = &*scratch.copy(&[records.len()])?;
        let groups =
            scratch.filled(self.steps.len(), Group { value: Value::Bytes(&[]), missing: 0 })?;
        sample.stopwatch.enter(Stage::Read);
        let fields = scratch.try_fill(grouped.reads.len(), |at| {
            let step = &self.steps[grouped.reads[at]];
            Gathered::new(
                step.field().expect("it reads one"),
                &step.value_type,
                records.len(),
                scratch,
            )
        })?;
        self.data.source().gather(records, fields, scratch)?;
        for (&step, gathered) in grouped.reads.iter().zip(fields) {
            groups[step] = group_of(gathered, &self.steps[step].value_type, shape, scratch)?;
        }
        sample.stopwatch.enter(Stage::Transform);
        for &(step, action) in &grouped.steps {
            let inputs = self.steps[step].action.inputs();
            groups[step] = match action {
                GroupAction::Index => {
                    let numbers = scratch.copy(bytemuck::cast_slice::<_, i64>(records))?;
                    Group { value: Array::new(shape, numbers)?.into(), missing: 0 }
                }
                GroupAction::Gather => {
                    let parts = scratch.try_fill(inputs.len(), |at| groups[inputs[at]].whole())?;
                    Group { value: Value::Parts(parts), missing: 0 }
                }
                GroupAction::Keep => groups[inputs[0]],
                GroupAction::Fill if groups[inputs[0]].missing == 0 => groups[inputs[0]],
                _ => self.apply_to_group((step, action), &groups[inputs[0]], shape, sample)?,
            };
        }
        Ok(groups)
    }

    /// Runs the op of `step` on the `group` that its input gave.
    fn apply_to_group<'a>(
        &'a self,
        (step, action): (usize, GroupAction),
        &Group { value, missing }: &Group<'a>,
        shape: &'a [usize],
        sample: &mut Sample<'a>,
    ) -> Result<Group<'a>> {
        let (own, scratch) = (&self.steps[step], sample.scratch);
        let op = own.op().expect("the step has an op");
        (sample.step, sample.input_type) = (step, &self.steps[own.action.inputs()[0]].value_type);
        Ok(match (action, value, &own.value_type) {
            (GroupAction::Fill, Value::Parts(strings), _) => {
                let (fill, filled) =
                    (op.apply(Value::Missing(""), sample)?, scratch.copy(strings)?);
                rows_in(missing).for_each(|row| filled[row] = fill);
                Group { value: Value::Parts(filled), missing: 0 }
            }
            (GroupAction::Fill, Value::Array(array), _) => {
                let fill = op.apply(Value::Missing(""), sample)?.as_array()?.bytes();
                let filled = Array::room(array.dtype(), shape, scratch)?;
                filled.copy_from_slice(array.bytes());
                set_rows(filled, missing, fill);
                Group { value: Array::from_bytes(array.dtype(), shape, filled)?.into(), missing: 0 }
            }
            (GroupAction::ApplyToEach, Value::Parts(strings), &ValueType::Array { dtype, .. }) => {
                let numbers = Array::room(dtype, shape, scratch)?;
                for (row, &string) in
                    strings.iter().enumerate().filter(|(row, _)| missing >> row & 1 == 0)
                {
                    set_rows(numbers, 1 << row, op.apply(string, sample)?.as_array()?.bytes());
                }
                hide_missing(numbers, dtype.size(), missing);
                Group { value: Array::from_bytes(dtype, shape, numbers)?.into(), missing }
            }
            _ => Group { value: op.apply(value, sample)?, missing },
        })
    }

    fn store_groups(
        &self,
        grouped: &Grouped,
        groups: &[Group<'_>],
        rows: &mut Rows<'_>,
        first: usize,
    ) -> Result<()> {
        for (number, column) in
            self.columns.iter().enumerate().filter(|&(at, _)| grouped.columns[at])
        {
            let array = groups[column.steps[0]].whole()?.as_array()?;
            let (count, shape) = (array.shape()[0], &array.shape()[1..]);
            let size = array.bytes().len() / count;
            for (bytes, row) in array.bytes().chunks_exact(size).zip(first..) {
                rows.place(number, 0, row, shape, size)?.copy_from_slice(bytes);
            }
        }
        Ok(())
    }
}

impl<'a> Group<'a> {
    /// Its value, if every row has one.
    fn whole(self) -> Result<Value<'a>> {
        if self.missing == 0 { Ok(self.value) } else { Err(Error::data("a value is missing")) }
    }
}

fn group_of<'a>(
    gathered: &'a mut Gathered<'a>,
    value_type: &ValueType,
    shape: &'a [usize],
    scratch: &'a Scratch,
) -> Result<Group<'a>> {
    let missing = gathered.missing;
    let value = match (&mut gathered.cells, value_type) {
        (Cells::Numbers { bytes, size }, &ValueType::Array { dtype, .. }) => {
            hide_missing(bytes, *size, missing);
            Array::from_bytes(dtype, shape, bytes)?.into()
        }
        (Cells::Strings(cells), ValueType::Text) => {
            Value::Parts(scratch.try_fill(cells.len(), |row| Value::text(cells[row]))?)
        }
        (Cells::Strings(cells), _) => Value::Parts(
            scratch.try_fill(cells.len(), |row| Ok::<_, Error>(Value::Bytes(cells[row])))?,
        ),
        (Cells::Numbers { .. }, _) => unreachable!("the cells were made for this type"),
    };
    Ok(Group { value, missing })
}

/// Gives the rows that are `missing` another row's number, since an op may refuse their zeros.
fn hide_missing(numbers: &mut [u8], size: usize, missing: RowMask) {
    let present = numbers.chunks_exact(size).nth(missing.trailing_ones() as usize);
    if let Some(present) = present.filter(|_| missing != 0) {
        let mut number = [0; 8];
        number[..size].copy_from_slice(present);
        set_rows(numbers, missing, &number[..size]);
    }
}

#[inline]
fn set_rows(numbers: &mut [u8], rows: RowMask, number: &[u8]) {
    fn each<const SIZE: usize>(numbers: &mut [u8], rows: RowMask, number: &[u8]) {
        let (numbers, number) = (numbers.as_chunks_mut::<SIZE>().0, number.as_chunks().0[0]);
        rows_in(rows).for_each(|row| numbers[row] = number);
    }
    match number.len() {
        1 => each::<1>(numbers, rows, number),
        2 => each::<2>(numbers, rows, number),
        4 => each::<4>(numbers, rows, number),
        _ => each::<8>(numbers, rows, number),
    }
}
