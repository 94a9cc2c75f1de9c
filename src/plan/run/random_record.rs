//! Drawing a sample's random record, and reading it.

use crate::plan::{Action, DrawnField, Plan, RecordDraw};
use crate::types::{Array, Error, Result, Rng, Stage};
use crate::{Dataset, Op, Sample, Value};

impl RecordDraw {
    pub(super) fn record(&self, mut rng: Rng) -> u64 {
        self.data.record(match &self.mixed {
            Some(mixed) => mixed.index_at(rng.bits()),
            None => rng.below(self.data.len()),
        })
    }
}

pub(super) fn number<'a>(number: u64, sample: &Sample<'a>) -> Result<Value<'a>> {
    Ok(Array::scalar(&*sample.scratch.put(number as i64)?).into())
}

impl Plan {
    /// The step that drew the random record which the value of `step` comes from, if there is one.
    pub(super) fn draw_of(&self, step: usize) -> Option<usize> {
        match self.steps[self.steps[step].origin].action {
            Action::ReadDrawn { input, .. } => Some(input),
            _ => None,
        }
    }

    /// The dataset and the record that `step` has drawn.
    pub(super) fn drawn(&self, step: usize, values: &[Value<'_>]) -> Result<(&Dataset, u64)> {
        let Action::Draw(draw) = &self.steps[step].action else {
            unreachable!("the step draws a record")
        };
        Ok((&draw.data, values[step].as_array()?.values::<i64>()?[0] as u64))
    }

    pub(super) fn read_drawn<'a>(
        &'a self,
        draw: usize,
        field: &DrawnField,
        values: &[Value<'a>],
        sample: &Sample<'a>,
    ) -> Result<Value<'a>> {
        let (data, record) = self.drawn(draw, values)?;
        sample.stopwatch.enter(Stage::Read);
        match *field {
            DrawnField::Stored { field, .. } => data.source().read(record, field, sample.scratch),
            DrawnField::Index => number(record, sample),
            DrawnField::Source => number(data.part_of(record).unwrap_or(0) as u64, sample),
        }
    }

    /// Applies `op` to a value that comes from the step `origin`, which read a drawn record. Paths
    /// and checkpoints are then that record's, and not the sample's own.
    #[cold]
    pub(super) fn apply_to_drawn<'a>(
        &'a self,
        op: &'a dyn Op,
        (value, is_stored): (Value<'a>, bool),
        origin: usize,
        values: &[Value<'a>],
        sample: &mut Sample<'a>,
    ) -> Result<Value<'a>> {
        let Action::ReadDrawn { input, field } = &self.steps[origin].action else {
            unreachable!("the step reads")
        };
        let ((data, record), own) =
            (self.drawn(*input, values)?, (sample.record, sample.root, sample.data));
        (sample.record, sample.root) = (record, data.source().root_of(record));
        sample.data = Some(data);
        sample.checkpoints = match field {
            DrawnField::Stored { checkpoints, .. } if is_stored => Some(checkpoints),
            _ => None,
        };
        let result = op.apply(value, sample);
        (sample.record, sample.root, sample.data) = own;
        result
    }

    /// Names the record that the step `draw` has drawn in an error.
    pub(super) fn name_drawn(&self, error: Error, draw: usize, values: &[Value<'_>]) -> Error {
        match self.drawn(draw, values) {
            Ok((data, record)) => {
                error.at(format_args!("its random record is {}", data.describe(record)))
            }
            Err(_) => error,
        }
    }
}
