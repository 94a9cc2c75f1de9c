//! One sample's way from its record into a row of the arena.

use std::cell::Cell;

use super::random_record::number;
use crate::batch::Rows;
use crate::batching::SampleKey;
use crate::plan::{Action, Plan, Step, Task};
use crate::storage::Reads;
use crate::sys::Scratch;
use crate::types::{Array, Error, ErrorKind, Result, Rng, Stage, Stopwatch, catch_panic, keyed};
use crate::{Sample, Value};

/// What a sample is working on, which an error will name.
#[derive(Clone, Copy)]
pub(in crate::plan) enum At {
    Step(usize),
    Column(usize),
}

impl Plan {
    /// Whether [`copy`](Self::copy) leaves anything for [`run`](Self::run) to do. `is_grouped` says
    /// that [`fill_grouped`](Self::fill_grouped) has filled its columns too.
    pub fn has_steps(&self, is_grouped: bool) -> bool {
        !self.tasks_left(is_grouped).is_empty()
    }

    #[inline]
    fn tasks_left(&self, is_grouped: bool) -> &[Task] {
        self.grouped.as_ref().filter(|_| is_grouped).map_or(&self.tasks, |own| &own.other_tasks)
    }

    /// Fills the other columns of one sample, in `row`.
    pub fn run(
        &self,
        (sample_key, reads): (SampleKey, Option<&Reads>),
        is_grouped: bool,
        rows: &mut Rows<'_>,
        row: usize,
        scratch: &Scratch,
        stopwatch: &Stopwatch,
    ) -> Result<()> {
        let at = Cell::new(At::Step(0));
        let work = || {
            let mut sample = self.sample(sample_key, scratch, stopwatch);
            sample.reads =
                reads.filter(|reads| reads.sample == (sample_key.index, sample_key.rng_key));
            let values = scratch.filled(self.steps.len(), Value::Bytes(&[]))?;
            self.run_tasks(self.tasks_left(is_grouped), values, sample_key, &mut sample, &at)
                .and_then(|()| self.store_all(values, is_grouped, rows, row, &sample, &at))
                .map_err(|error| self.name_file(error, at.get(), values, &sample))
        };
        catch_panic(work).map_err(|error| self.locate(error, at.get(), sample_key))
    }

    #[inline(always)]
    fn run_tasks<'a>(
        &'a self,
        tasks: &[Task],
        values: &mut [Value<'a>],
        sample_key: SampleKey,
        sample: &mut Sample<'a>,
        at: &Cell<At>,
    ) -> Result<()> {
        for &task in tasks {
            match task {
                Task::Compute(step) => {
                    at.set(At::Step(step));
                    values[step] = self.compute(step, values, sample_key, sample)?;
                    values[step].check(&self.steps[step].value_type)?;
                }
                Task::Announce(step) => {
                    if let Value::Image(image) = &values[step] {
                        image.announce();
                    }
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn store_all<'a>(
        &'a self,
        values: &[Value<'a>],
        is_grouped: bool,
        rows: &mut Rows<'_>,
        row: usize,
        sample: &Sample<'a>,
        at: &Cell<At>,
    ) -> Result<()> {
        let grouped = self.grouped.as_ref().filter(|_| is_grouped);
        for (column, output) in self.columns.iter().enumerate() {
            if output.copied.is_none() && grouped.is_none_or(|own| !own.columns[column]) {
                at.set(At::Column(column));
                self.store(values, column, rows, row, sample)?;
            }
        }
        Ok(())
    }

    /// Names the file in an error about what `read_file` has read, or the record that was drawn.
    #[cold]
    fn name_file<'a>(
        &self,
        error: Error,
        at: At,
        values: &[Value<'a>],
        sample: &Sample<'a>,
    ) -> Error {
        let failed = match error.step().map_or(at, At::Step) {
            At::Step(step) => step,
            At::Column(column) => self.columns[column].steps[0],
        };
        if let Some(draw) = self.draw_of(failed) {
            return self.name_drawn(error, draw, values);
        }
        let before =
            self.ancestors(failed, Action::inputs).into_iter().rev().filter(|&step| step != failed);
        let is_own = |&step: &usize| self.draw_of(step).is_none();
        let mut readers = before.filter(is_own).filter_map(|step| self.file_reader(step));
        match readers.next().and_then(|(op, name)| op.path(values[name], sample)) {
            Some(path) => error.naming(path.display()),
            None => error,
        }
    }

    #[inline]
    pub(in crate::plan) fn sample<'a>(
        &'a self,
        sample_key: SampleKey,
        scratch: &'a Scratch,
        stopwatch: &'a Stopwatch,
    ) -> Sample<'a> {
        scratch.sample_key.set([sample_key.rng_key, sample_key.index]);
        let record = self.data.record(sample_key.index);
        let root = self.data.source().root_of(record);
        Sample {
            record,
            root,
            data: Some(&self.data),
            ..Sample::new(scratch, stopwatch, self.simd)
        }
    }

    /// Computes `steps` into `values`, outside the schedule.
    pub(in crate::plan) fn compute_all<'a>(
        &'a self,
        steps: &[usize],
        values: &mut [Value<'a>],
        sample_key: SampleKey,
        sample: &mut Sample<'a>,
    ) -> Result<()> {
        steps.iter().try_for_each(|&step| {
            let value = self.compute(step, values, sample_key, sample);
            values[step] = value.map_err(|error| error.in_step(step))?;
            values[step].check(&self.steps[step].value_type)
        })
    }

    pub(super) fn compute<'a>(
        &'a self,
        step: usize,
        values: &[Value<'a>],
        sample_key: SampleKey,
        sample: &mut Sample<'a>,
    ) -> Result<Value<'a>> {
        if let Some(found) = self.found(step, sample) {
            return found;
        }
        let Step { action, origin, is_read_partly, .. } = &self.steps[step];
        if *is_read_partly && let Some(file) = self.partial_file(step, values, sample)? {
            return Ok(Value::File(file));
        }
        let rng = |key| Rng::new(keyed(keyed(sample_key.rng_key, sample_key.index), key));
        match action {
            Action::Read { fields, .. } => {
                sample.stopwatch.enter(Stage::Read);
                let read = |&field| self.data.source().read(sample.record, field, sample.scratch);
                let first = read(&fields[0]);
                let missing = |value: &Result<_>| matches!(value, Ok(Value::Missing(_)));
                if !missing(&first) {
                    return first;
                }
                fields[1..].iter().map(read).find(|value| !missing(value)).unwrap_or(first)
            }
            Action::Cached(cached) => self.load_or_compute(cached, sample_key, sample),
            Action::Index => number(sample.record, sample),
            Action::Source => number(self.data.part_of(sample.record).unwrap_or(0) as u64, sample),
            Action::Draw(draw) => number(draw.record(rng(draw.rng_key)), sample),
            Action::ReadDrawn { input, field } => self.read_drawn(*input, field, values, sample),
            Action::Valid => {
                Ok(Array::scalar(if sample_key.valid { &true } else { &false }).into())
            }
            Action::Gather { inputs, required, .. } => {
                let parts = sample.scratch.filled(inputs.len(), Value::Bytes(&[]))?;
                parts.iter_mut().zip(inputs).for_each(|(part, &input)| *part = values[input]);
                let missing =
                    parts.iter().take(*required).find(|part| matches!(part, Value::Missing(_)));
                Ok(missing.copied().unwrap_or(Value::Parts(parts)))
            }
            Action::Apply { input, takes_missing: false, .. }
                if matches!(values[*input], Value::Missing(_)) =>
            {
                Ok(values[*input])
            }
            Action::Apply { op, input, rng_key, takes_clips, .. } => {
                sample.stopwatch.enter(Stage::Transform);
                sample.rng = rng(*rng_key);
                (sample.step, sample.input_type) = (step, &self.steps[*input].value_type);
                let value =
                    if *takes_clips { values[*input] } else { values[*input].decoded(sample)? };
                let file = self.file_checkpoints.iter().find(|(step, _)| step == input);
                sample.checkpoints = match (file, &self.steps[*origin].action) {
                    (_, Action::ReadDrawn { .. }) => {
                        return self.apply_to_drawn(
                            &**op,
                            (value, input == origin),
                            *origin,
                            values,
                            sample,
                        );
                    }
                    (Some((_, checkpoints)), _) => Some(checkpoints),
                    (_, Action::Read { checkpoints, .. }) => Some(checkpoints),
                    _ => None,
                };
                op.apply(value, sample)
            }
        }
    }

    /// Names the column, the op and the record in an error.
    #[cold]
    pub(in crate::plan) fn locate(&self, error: Error, at: At, sample_key: SampleKey) -> Error {
        let record = self.data.describe(self.data.record(sample_key.index));
        let error = match error.step().map_or(at, At::Step) {
            At::Step(step) => error.at(record).at(&self.steps[step].location),
            At::Column(column) => {
                error.at(record).at(format_args!("column {:?}", self.columns[column].name))
            }
        };
        match error.kind() {
            ErrorKind::Data => error.or_remedy("Fix the record, or pass on_error=\"skip\"."),
            ErrorKind::MemoryLimit => error.or_remedy("Raise memory_limit."),
            _ => error,
        }
    }
}
