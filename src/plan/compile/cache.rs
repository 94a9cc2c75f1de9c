//! The step of `cache()`, and the key that names its store: all that the plan does to make the value.

use std::sync::Arc;

use crate::ops::roles::BuiltIn;
use crate::plan::{Action, Cached, Dependency, OpCounts, Plan, Step};
use crate::types::{Error, Result, ValueType, hash_text, keyed};

impl Plan {
    /// Adds the step that caches the value of `input`.
    pub(super) fn push_cached(
        &mut self,
        input: usize,
        location: &str,
        counts: OpCounts,
    ) -> Result<usize> {
        let before = self.ancestors(input, Action::inputs);
        let cache_key = self.cache_key(&before).map_err(|error| error.at(location))?;
        let Step { ref action, ref value_type, repeats, .. } = self.steps[input];
        if let (&Action::Apply { ref op, input: pixels, rng_key, .. }, ValueType::Image(image)) =
            (action, value_type)
            && image.is_scaled()
        {
            // Cache the pixels instead: turning them into floats is faster than reading floats.
            let (op, op_location) = (Arc::clone(op), self.steps[input].location.clone());
            let cached = self.push_cached(pixels, location, counts)?;
            let step = self.push_op(op, cached, rng_key, &op_location, counts)?;
            self.steps[step].repeats = repeats;
            return Ok(step);
        }
        let (store, steps) =
            (self.data.values(cache_key), self.ancestors(input, Action::computed_inputs));
        let cached = Cached { input, store, steps, dependencies: self.dependencies(&before) };
        Ok(self.push(Action::Cached(Box::new(cached)), value_type.clone(), location, counts))
    }

    /// Gives each cache the store that its ops now name, after one of them has been replaced.
    pub(super) fn rename_stores(&mut self) -> Result<()> {
        for step in 0..self.steps.len() {
            let Action::Cached(cached) = &self.steps[step].action else { continue };
            let cache_key = self.cache_key(&self.ancestors(cached.input, Action::inputs))?;
            if let Action::Cached(cached) = &mut self.steps[step].action {
                cached.store = self.data.values(cache_key);
            }
        }
        Ok(())
    }

    /// Those of `steps` that read something from outside the plan.
    pub(in crate::plan) fn dependencies(&self, steps: &[usize]) -> Vec<Dependency> {
        let dependency = |&step: &usize| {
            let name_steps = match self.file_reader(step) {
                Some((_, name)) => self.ancestors(name, Action::computed_inputs),
                None if self.steps[step].action.inputs().is_empty() => Vec::new(),
                None => return None,
            };
            Some(Dependency { step, name_steps })
        };
        steps.iter().filter_map(dependency).collect()
    }

    /// A hash of these steps, which does not depend on what else the plan has.
    fn cache_key(&self, steps: &[usize]) -> Result<u64> {
        let refuse = |name: &str, why: &str| {
            Error::spec(format!("{name} comes before it, and {why}"))
                .remedy("Move cache() before every random op and op of your own. A map() may stay before it if it is pure: promise that with key=\"v1\".")
        };
        if steps.iter().any(|&step| matches!(self.steps[step].action, Action::Draw(_))) {
            return Err(refuse("random_record", "is random"));
        }
        let hashes = self.hashes(steps, &|op| match op.is_random() {
            true => Err(refuse(&op.name(), "is random")),
            false => op.cache_key().ok_or_else(|| refuse(&op.name(), "may give another value")),
        })?;
        Ok(steps.last().map_or(0, |&last| hashes[last]))
    }

    /// For each of `steps`, by its number, a hash of it and all before it. `describe` identifies an op.
    pub(in crate::plan) fn hashes(
        &self,
        steps: &[usize],
        describe: &dyn Fn(&dyn BuiltIn) -> Result<String>,
    ) -> Result<Vec<u64>> {
        let mut keys = vec![0; self.steps.len()];
        for &at in steps {
            let Step { action, value_type, .. } = &self.steps[at];
            let own = match action {
                Action::Read { fields, .. } => {
                    let fields = fields.iter().map(|&field| &self.data.fields()[field].name);
                    format!("{:?}", fields.collect::<Vec<_>>())
                }
                Action::Apply { op, .. } => describe(&**op)?,
                Action::Source => "the part's number".to_owned(),
                Action::Draw(_) | Action::ReadDrawn { .. } => format!("drawn in step {at}"),
                // Their types tell these apart.
                Action::Index | Action::Valid | Action::Gather { .. } | Action::Cached(_) => {
                    String::new()
                }
            };
            let own = hash_text(&format!("{} {own} {value_type:?}", env!("CARGO_PKG_VERSION")));
            keys[at] = action.inputs().iter().map(|&input| keys[input]).fold(own, keyed);
        }
        Ok(keys)
    }
}
