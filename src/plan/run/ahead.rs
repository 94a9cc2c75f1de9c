//! The steps of a sample that wait for storage, run ahead of the others on an I/O thread.
//!
//! Whatever is left out here, the worker computes as usual. So none of this changes a result.

use crate::batching::SampleKey;
use crate::ops::flattened::{Images, flatten, restore};
use crate::plan::{Action, Cached, Plan, Task};
use crate::storage::{Found, Reads};
use crate::types::{Error, ErrorKind, Result, Stopwatch, keyed};
use crate::{Sample, Value};

/// Which of a plan's steps are run ahead: those that read, and those that say what to read.
pub(crate) struct StepsAhead(Vec<bool>);

/// One sample's steps so far.
struct Run<'a, 'r> {
    plan: &'a Plan,
    wanted: &'r StepsAhead,
    key: SampleKey,
    sample: Sample<'a>,
    values: &'a mut [Value<'a>],
    is_known: &'a mut [bool],
    found: &'r mut Vec<(usize, Found)>,
}

impl Plan {
    /// `None` if no step reads anything.
    pub fn steps_ahead(&self) -> Option<StepsAhead> {
        let mut wanted = vec![false; self.steps.len()];
        for (number, step) in self.steps.iter().enumerate().rev() {
            wanted[number] |= self.reads(number) || matches!(step.action, Action::Cached(_));
            wanted[number] |= self.partly_read_file(number).is_some();
            wanted[number] &= !step.roles().user_code;
            if wanted[number] {
                step.action.computed_inputs().iter().for_each(|&input| wanted[input] = true);
            }
        }
        let is_wanted = |task: &Task| matches!(*task, Task::Compute(step) if wanted[step]);
        self.tasks.iter().any(is_wanted).then_some(StepsAhead(wanted))
    }

    fn reads(&self, step: usize) -> bool {
        matches!(self.steps[step].action, Action::Read { .. } | Action::ReadDrawn { .. })
            || self.file_reader(step).is_some()
    }

    /// Fills `reads`, which is empty, as far as it can.
    pub fn read_ahead(&self, wanted: &StepsAhead, key: SampleKey, reads: &mut Reads) -> Result<()> {
        reads.sample = (key.index, key.rng_key);
        let (stopwatch, count, scratch) = (Stopwatch::default(), self.steps.len(), &reads.scratch);
        let mut run = Run {
            plan: self,
            wanted,
            key,
            sample: self.sample(key, scratch, &stopwatch),
            values: scratch.filled(count, Value::Bytes(&[]))?,
            is_known: scratch.filled(count, false)?,
            found: &mut reads.found,
        };
        self.tasks.iter().try_for_each(|&task| match task {
            Task::Compute(step) => run.step(step),
            Task::Announce(_) => Ok(()),
        })
    }

    /// What came of `step`, if it was run ahead.
    #[inline]
    pub(super) fn found<'a>(&self, step: usize, sample: &Sample<'a>) -> Option<Result<Value<'a>>> {
        let reads = sample.reads?;
        reads.of(step).find_map(|found| match found {
            Found::Bytes => Some(Ok(Value::Bytes(reads.kept(step)))),
            Found::Flattened => {
                Some(restore(reads.kept(step), &self.steps[step].value_type, sample.scratch))
            }
            Found::Failure(error) => Some(Err(error.clone())),
            Found::Stamp(_) => None,
        })
    }

    /// The stamp of what `step` reads, if it was looked up ahead.
    pub(super) fn found_stamp(step: usize, sample: &Sample<'_>) -> Option<u64> {
        let stamp = |found: &Found| if let &Found::Stamp(own) = found { Some(own) } else { None };
        sample.reads?.of(step).find_map(stamp)
    }
}

impl Run<'_, '_> {
    /// Computes a step if it can be done ahead. After an error, no later step is worth it.
    fn step(&mut self, step: usize) -> Result<()> {
        let plan = self.plan;
        let action = &plan.steps[step].action;
        let has_inputs = action.computed_inputs().iter().all(|&input| self.is_known[input]);
        if !self.wanted.0[step] || self.is_known[step] || !has_inputs {
            return Ok(());
        }
        let source = match *action {
            Action::Cached(ref cached) => return self.cached(cached),
            Action::Read { .. } => Some((&plan.data, self.sample.record)),
            Action::ReadDrawn { input, .. } => Some(plan.drawn(input, self.values)?),
            _ => None,
        };
        if source.is_some_and(|(data, record)| data.source().is_user_code(record)) {
            return Ok(());
        }
        let file = plan.partly_read_file(step).map(|file| self.values[file]);
        if file.is_some_and(|file| !matches!(file, Value::File(_))) {
            return Ok(());
        }
        let value = plan.compute(step, self.values, self.key, &mut self.sample);
        self.values[step] = value.inspect_err(|error| {
            // A worker would wait as long for the same error.
            if plan.reads(step) && is_lasting(error) {
                self.found.push((step, Found::Failure(error.clone())));
            }
        })?;
        self.values[step].check(&plan.steps[step].value_type)?;
        self.is_known[step] = true;
        if let (Some(_), Value::Clip(clip)) = (file, self.values[step]) {
            clip.read_ahead()?;
        }
        if plan.reads(step) { self.keep(step) } else { Ok(()) }
    }

    fn keep(&mut self, step: usize) -> Result<()> {
        let (found, bytes) = match self.values[step] {
            Value::Bytes(bytes) => (Found::Bytes, bytes),
            // Objects' masks are drawn from the index, and only where they are needed.
            Value::Image(image) if image.is_layered() => return Ok(()),
            Value::Parts(_) | Value::Clip(_) | Value::File(_) => return Ok(()),
            value => {
                let value_type = &self.plan.steps[step].value_type;
                (Found::Flattened, flatten(value, value_type, Images::Planar, &self.sample)?)
            }
        };
        Reads::keep(self.sample.scratch, step, bytes)?;
        self.found.push((step, found));
        Ok(())
    }

    /// Gets the stamps of a `cache()`, and on a miss reads what its value is made from.
    fn cached(&mut self, Cached { store, steps, dependencies, .. }: &Cached) -> Result<()> {
        let (plan, record, mut stamp) = (self.plan, self.sample.record, 0);
        for dependency in dependencies {
            dependency.name_steps.iter().try_for_each(|&step| self.step(step))?;
            let has_name = dependency.name_steps.iter().all(|&step| self.is_known[step]);
            if !has_name || plan.data.source().is_user_code(record) {
                return Ok(());
            }
            let own = plan.stamp(dependency, self.values, self.key, &mut self.sample)?;
            self.found.push((dependency.step, Found::Stamp(own)));
            stamp = keyed(stamp, own);
        }
        match store.load(record, stamp, self.sample.scratch) {
            Some(_) => Ok(()),
            None => steps.iter().try_for_each(|&step| self.step(step)),
        }
    }
}

fn is_lasting(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Data | ErrorKind::Io) && !error.is_stale()
}
