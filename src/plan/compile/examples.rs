//! The dataset's first records, from which an op learns what only the data can tell, such as a type.

use crate::batching::SampleKey;
use crate::ops::roles::Visit;
use crate::plan::run::At;
use crate::plan::{Action, Plan};
use crate::sys::Scratch;
use crate::types::{ErrorKind, Result, Stopwatch, ValueType, lock};
use crate::{Sample, Value};

/// How many records an op is fitted to.
const EXAMPLES: u64 = 32;
/// The most bytes of their JSON that stay in memory from one column to the next.
const MAX_KEPT_BYTES: u64 = 32 << 20;

impl Plan {
    /// Calls `visit` with the value of `step` for each of the first records that is not bad.
    pub(super) fn visit_examples(&self, step: usize, visit: &mut Visit<'_>) -> Result<()> {
        // Many columns may each take a key from the same JSON, which is then read and parsed once.
        let is_json = matches!(self.steps[step].value_type, ValueType::Json(_));
        let kept = if is_json { MAX_KEPT_BYTES.min(self.budget.limit() / 4) as usize } else { 0 };
        let earlier = lock(&self.example_scratch).take();
        let mut scratch =
            earlier.filter(|_| is_json).unwrap_or_else(|| Scratch::within(&self.budget));
        let (chain, stopwatch) =
            (self.ancestors(step, Action::computed_inputs), Stopwatch::default());
        let mut indices = 0..self.data.len().min(EXAMPLES);
        while !indices.is_empty() {
            let mut values = vec![Value::Bytes(&[]); step + 1];
            for index in indices.by_ref() {
                let sample_key = SampleKey::of_record(index);
                let mut sample = self.sample(sample_key, &scratch, &stopwatch);
                let computed = chain.iter().try_for_each(|&each| match is_json && each != step {
                    true => self.compute_once(each, &mut values, sample_key, &mut sample),
                    false => self.compute_all(&[each], &mut values, sample_key, &mut sample),
                });
                let visited = |()| match values[step] {
                    Value::Missing(_) => Ok(()),
                    value => visit(value.decoded(&sample)?, &mut sample),
                };
                // A bad record is left to its batch. Anything else would make the type depend on luck.
                match computed.and_then(visited) {
                    Err(error) if error.kind() != ErrorKind::Data => {
                        return Err(self.locate(error, At::Step(step), sample_key));
                    }
                    _ if scratch.used() > kept => break,
                    _ => {}
                }
            }
            if scratch.used() > kept {
                scratch.reset();
            }
        }
        *lock(&self.example_scratch) = is_json.then_some(scratch);
        Ok(())
    }

    /// Computes `step`, unless the scratch space has its text or bytes from an earlier column.
    fn compute_once<'a>(
        &'a self,
        step: usize,
        values: &mut [Value<'a>],
        sample_key: SampleKey,
        sample: &mut Sample<'a>,
    ) -> Result<()> {
        let (key, scratch) = ([!(step as u64), sample_key.index], sample.scratch);
        let text = scratch.recall_text(key).map(Value::Text);
        if let Some(known) = text.or_else(|| scratch.recall(key).map(Value::Bytes)) {
            values[step] = known;
            return Ok(());
        }
        self.compute_all(&[step], values, sample_key, sample)?;
        values[step] = match values[step] {
            Value::Text(text) => Value::Text(scratch.remember_text(key, text)?),
            Value::Bytes(bytes) => Value::Bytes(scratch.remember(key, bytes)?),
            other => other,
        };
        Ok(())
    }
}
