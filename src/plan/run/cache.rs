//! A sample's value from `cache()`. Each entry is stamped with all that was read to make it, so a
//! record or a file that has changed is a miss.

use xxhash_rust::xxh3::xxh3_64;

use crate::batching::SampleKey;
use crate::ops::flattened::{Images, flatten, restore};
use crate::plan::{Action, Cached, Dependency, Plan};
use crate::types::{Result, Stage, keyed};
use crate::{Sample, Value};

impl Plan {
    pub(super) fn load_or_compute<'a>(
        &'a self,
        cached: &Cached,
        sample_key: SampleKey,
        sample: &mut Sample<'a>,
    ) -> Result<Value<'a>> {
        let Cached { input, store, steps, dependencies } = cached;
        let (scratch, value_type) = (sample.scratch, &self.steps[*input].value_type);
        let values = scratch.filled(input + 1, Value::Bytes(&[]))?;
        let mut stamp = 0;
        for dependency in dependencies {
            let own = self.stamp(dependency, values, sample_key, sample);
            stamp = keyed(stamp, own.map_err(|error| error.in_step(dependency.step))?);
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

    pub(in crate::plan) fn stamp<'a>(
        &'a self,
        Dependency { step, name_steps }: &Dependency,
        values: &mut [Value<'a>],
        sample_key: SampleKey,
        sample: &mut Sample<'a>,
    ) -> Result<u64> {
        sample.stopwatch.enter(Stage::Read);
        if let Some(stamp) = Self::found_stamp(*step, sample) {
            return Ok(stamp);
        }
        if let Some((reader, name)) = self.file_reader(*step) {
            self.compute_all(name_steps, values, sample_key, sample)?;
            return reader.stamp(values[name], sample);
        }
        if let Action::Read { fields, .. } = &self.steps[*step].action {
            let of = |field| self.data.source().stamp(sample.record, field, sample.scratch);
            if let Some(stamp) = fields.iter().try_fold(0, |all, &one| Some(keyed(all, of(one)?))) {
                return Ok(stamp);
            }
        }
        // The source has no stamp, so hash the value itself.
        self.compute_all(&[*step], values, sample_key, sample)?;
        Ok(xxh3_64(match values[*step] {
            value @ (Value::Bytes(_) | Value::File(_)) => value.as_bytes()?,
            value => flatten(value, &self.steps[*step].value_type, Images::Planar, sample)?,
        }))
    }
}
