//! A plan whose values depend only on their record, and so can be computed once and stored.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::run::At;
use super::{Action, Dependency, Pass, Plan};
use crate::batching::SampleKey;
use crate::sys::Scratch;
use crate::types::{ErrorKind, Result, Stopwatch, catch_panic, keyed};
use crate::{Sample, Value};

pub(crate) struct PurePlan {
    pub(super) plan: Plan,
    /// The steps that compute the values, in order.
    steps: Vec<usize>,
    /// What it reads that has a stamp only for each record.
    dependencies: Vec<Dependency>,
    /// Of the dataset, and of the fields that have one stamp for all records.
    shared_stamp: u64,
}

impl Plan {
    /// The name of an op that draws, if the value of `step` comes from one.
    pub(super) fn random_op_before(&self, step: usize) -> Option<String> {
        self.ancestors(step, Action::inputs).into_iter().find_map(|step| {
            match &self.steps[step].action {
                Action::Draw(_) => Some("random_record".to_owned()),
                Action::Apply { op, .. } => op.is_random().then(|| op.name()),
                _ => None,
            }
        })
    }
}

impl PurePlan {
    /// Each column of `plan` must have one step.
    pub(super) fn new(plan: Plan) -> Self {
        let mut shared_stamp = plan.data.fingerprint();
        let mut dependencies =
            plan.dependencies(&plan.ancestors_of_columns(&plan.columns, Action::inputs));
        dependencies.retain(|dependency| {
            let whole = match &plan.steps[dependency.step].action {
                Action::Read { fields, .. } => fields.iter().try_fold(0, |all, &one| {
                    Some(keyed(all, plan.data.source().field_stamp(one)?))
                }),
                Action::Apply { .. } => None,
                _ => Some(0),
            };
            shared_stamp = keyed(shared_stamp, whole.unwrap_or(0));
            whole.is_none()
        });
        let steps = plan.ancestors_of_columns(&plan.columns, Action::computed_inputs);
        Self { plan, steps, dependencies, shared_stamp }
    }

    /// A number that changes when what any record's values are made from does. It takes a `pass`
    /// only if something has no stamp but each record's own.
    pub fn stamp(&self, pass: &Pass<'_>, doing: &str) -> Result<u64> {
        let stamp = AtomicU64::new(self.shared_stamp);
        let of_record = |index, scratch: &Scratch, stopwatch: &Stopwatch| {
            let own = self.with_sample(index, scratch, stopwatch, |values, key, sample| {
                let mut own =
                    self.dependencies.iter().map(|each| self.plan.stamp(each, values, key, sample));
                own.try_fold(index, |all, stamp| Ok(keyed(all, stamp?)))
            });
            own.or_else(
                |error| if error.kind() == ErrorKind::Data { Ok(index) } else { Err(error) },
            )
        };
        if !self.dependencies.is_empty() {
            pass.words(doing, of_record, |_, stamps| {
                stamp.fetch_add(stamps.iter().copied().fold(0, u64::wrapping_add), Relaxed);
                Ok(())
            })?;
        }
        Ok(stamp.into_inner())
    }

    /// Computes a record's values, and shows `take` that of each step. An error names the record.
    pub(super) fn compute<'a, T>(
        &'a self,
        index: u64,
        scratch: &'a Scratch,
        stopwatch: &'a Stopwatch,
        take: impl FnOnce(&[Value<'a>], &Sample<'a>) -> Result<T>,
    ) -> Result<T> {
        self.with_sample(index, scratch, stopwatch, |values, key, sample| {
            self.plan.compute_all(&self.steps, values, key, sample)?;
            take(values, sample)
        })
    }

    fn with_sample<'a, T>(
        &'a self,
        index: u64,
        scratch: &'a Scratch,
        stopwatch: &'a Stopwatch,
        work: impl FnOnce(&mut [Value<'a>], SampleKey, &mut Sample<'a>) -> Result<T>,
    ) -> Result<T> {
        let key = SampleKey::of_record(index);
        let done = catch_panic(|| {
            let mut sample = self.plan.sample(key, scratch, stopwatch);
            work(scratch.filled(self.plan.steps.len(), Value::Bytes(&[]))?, key, &mut sample)
        });
        done.map_err(|error| self.plan.locate(error, At::Column(0), key))
    }
}
