//! `cache()`: a step whose value comes from the disk, and which runs those before it on a miss.
//!
//! The store is named by all that the plan does to make the value. Each entry has a stamp of all
//! that the record gave to it.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::{Action, Plan, SampleKey, Step};
use crate::ops::flattened::{Images, flatten, restore};
use crate::ops::roles::FileReader;
use crate::storage::ValueStore;
use crate::types::{Error, Result, Stage, ValueType, hash_text, keyed};
use crate::{Sample, Value};

pub(super) struct Cached {
    pub input: usize,
    store: ValueStore,
    /// The steps that make the value, in order.
    steps: Vec<usize>,
    /// What the value depends on.
    origins: Vec<Origin>,
}

/// A step that takes something from outside the plan.
struct Origin {
    step: usize,
    /// The steps that give the name, if it is a `read_file`.
    naming: Vec<usize>,
}

impl Plan {
    /// Adds the step that keeps the value of `input`.
    pub(super) fn add_cached(
        &mut self,
        input: usize,
        place: &str,
        counts: (usize, u64),
    ) -> Result<usize> {
        let before = self.ancestors(input, Action::inputs);
        let recipe = self.recipe(&before).map_err(|error| error.at(place))?;
        let Step { ref action, ref value_type, origin, repeats, .. } = self.steps[input];
        if let (Action::Apply { op, input: pixels, key }, ValueType::Image(image)) =
            (action, value_type)
            && image.is_scaled()
        {
            // Floats are made as pixels are stored in a batch, which is faster than reading them.
            let (op, key, own_place) = (Arc::clone(op), *key, self.steps[input].place.clone());
            let cached = self.add_cached(*pixels, place, counts)?;
            let step = self.apply(op, cached, key, own_place, counts)?;
            self.steps[step].repeats = repeats;
            return Ok(step);
        }
        let origins = before.iter().filter_map(|&step| {
            let naming = match self.file_reader(step) {
                Some((_, name)) => self.ancestors(name, Action::computed_inputs),
                None if self.steps[step].action.inputs().is_empty() => Vec::new(),
                None => return None,
            };
            Some(Origin { step, naming })
        });
        let (store, steps) =
            (self.data.values(recipe), self.ancestors(input, Action::computed_inputs));
        let cached = Cached { input, store, steps, origins: origins.collect() };
        let (action, value_type) = (Action::Cached(Box::new(cached)), value_type.clone());
        let ((ops, draws), place) = (counts, place.to_owned());
        self.steps.push(Step { action, value_type, place, origin, ops, draws, repeats: None });
        Ok(self.steps.len() - 1)
    }

    /// A number that stands for these steps, whatever else the plan has.
    fn recipe(&self, steps: &[usize]) -> Result<u64> {
        let mut recipes = vec![0; self.steps.len()];
        for &at in steps {
            let Step { action, value_type, .. } = &self.steps[at];
            let own = match action {
                Action::Read { fields, .. } => {
                    let fields = fields.iter().map(|&field| &self.data.fields()[field].name);
                    format!("{:?}", fields.collect::<Vec<_>>())
                }
                Action::Apply { op, .. } => {
                    op.cache_key().filter(|_| !op.is_random()).ok_or_else(|| {
                        let name = op.name();
                        Error::spec(match op.is_random() {
                            true => format!("{name} comes before it, and is random"),
                            false => format!("{name} comes before it, and may give another value"),
                        })
                        .remedy("Move cache() before every random op, map() and op of your own.")
                    })?
                }
                // Their types tell these apart.
                Action::Index | Action::Valid | Action::Gather { .. } | Action::Cached(_) => {
                    String::new()
                }
            };
            let own = hash_text(&format!("{} {own} {value_type:?}", env!("CARGO_PKG_VERSION")));
            recipes[at] = action.inputs().iter().map(|&input| recipes[input]).fold(own, keyed);
        }
        Ok(steps.last().map_or(0, |&last| recipes[last]))
    }

    /// The op of `step` and its input, if it is a `read_file`.
    pub(super) fn file_reader(&self, step: usize) -> Option<(&dyn FileReader, usize)> {
        let Action::Apply { op, input, .. } = &self.steps[step].action else { return None };
        Some((op.roles().reads_file?, *input))
    }

    pub(super) fn load_or_make<'a>(
        &'a self,
        cached: &Cached,
        sample_key: SampleKey,
        sample: &mut Sample<'a>,
    ) -> Result<Value<'a>> {
        let Cached { input, store, steps, origins } = cached;
        let (scratch, value_type) = (sample.scratch, &self.steps[*input].value_type);
        let values = scratch.filled(input + 1, Value::Bytes(&[]))?;
        let mut stamp = 0;
        for origin in origins {
            let own = self.stamp(origin, values, sample_key, sample);
            stamp = keyed(stamp, own.map_err(|error| error.in_step(origin.step))?);
        }
        sample.stopwatch.enter(Stage::Read);
        if let Some(entry) = store.load(sample.record, stamp, scratch) {
            return restore(entry, value_type, scratch);
        }
        self.compute_all(steps, values, sample_key, sample)?;
        let entry = flatten(values[*input], value_type, Images::Planar, sample)?;
        sample.stopwatch.enter(Stage::Pack);
        store.save(sample.record, stamp, entry, scratch);
        // Later ops get what a hit would give them, and so do the same.
        restore(entry, value_type, scratch)
    }

    fn stamp<'a>(
        &'a self,
        Origin { step, naming }: &Origin,
        values: &mut [Value<'a>],
        sample_key: SampleKey,
        sample: &mut Sample<'a>,
    ) -> Result<u64> {
        sample.stopwatch.enter(Stage::Read);
        if let Some((reader, name)) = self.file_reader(*step) {
            self.compute_all(naming, values, sample_key, sample)?;
            return reader.stamp(values[name], sample);
        }
        if let Action::Read { fields, .. } = &self.steps[*step].action {
            let of = |field| self.data.source().stamp(sample.record, field, sample.scratch);
            if let Some(stamp) = fields.iter().try_fold(0, |all, &one| Some(keyed(all, of(one)?))) {
                return Ok(stamp);
            }
        }
        // Only the value itself can tell.
        self.compute_all(&[*step], values, sample_key, sample)?;
        match values[*step] {
            Value::Bytes(bytes) => Ok(xxh3_64(bytes)),
            value => {
                Ok(xxh3_64(flatten(value, &self.steps[*step].value_type, Images::Planar, sample)?))
            }
        }
    }
}
