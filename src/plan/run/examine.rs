//! `flatbatch check` on one record. Unlike a loader, it decodes every file in full.

use super::At;
use crate::Value;
use crate::batching::SampleKey;
use crate::plan::Plan;
use crate::sys::Scratch;
use crate::types::{Error, Result, Stopwatch, catch_panic};

impl Plan {
    /// Computes every step, with images and clips in full, and stores nothing. If it
    /// `needs_a_file`, a record is bad when all that was to be decoded is missing.
    pub fn examine(
        &self,
        sample_key: SampleKey,
        needs_a_file: bool,
        scratch: &Scratch,
    ) -> Result<()> {
        let (stopwatch, mut at) = (Stopwatch::default(), 0);
        let work = || {
            let mut sample = self.sample(sample_key, scratch, &stopwatch);
            let values = scratch.filled(self.steps.len(), Value::Bytes(&[]))?;
            let (mut absent, mut has_a_file) = (None, false);
            for step in 0..self.steps.len() {
                at = step;
                self.compute_all(&[step], values, sample_key, &mut sample)?;
                let decodes = self.steps[step].roles().decodes;
                match values[step] {
                    Value::Missing(why) if decodes => {
                        absent.get_or_insert(Error::data(why).in_step(step));
                        continue;
                    }
                    Value::Image(image) if decodes || self.steps[step].field().is_some() => {
                        image.to_planar(&sample)?;
                    }
                    Value::Clip(clip) => {
                        clip.whole()?;
                    }
                    _ => {}
                }
                has_a_file |= decodes;
            }
            absent.filter(|_| needs_a_file && !has_a_file).map_or(Ok(()), Err)
        };
        catch_panic(work).map_err(|error| self.locate(error, At::Step(at), sample_key))
    }
}
