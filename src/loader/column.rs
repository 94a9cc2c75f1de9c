//! One column of a whole dataset.

use super::Loader;
use crate::plan::SamplerKind;
use crate::types::Result;
use crate::{Batch, Dataset, Sampler};

impl Dataset {
    /// One field of every record, in order, as a batch whose only column has the field's name.
    /// It is the same on every rank.
    ///
    /// ```
    /// use flatbatch::{Dataset, Dense};
    ///
    /// let all = Dataset::range(10)?.select([7, 2])?.column("_index")?;
    /// assert_eq!(all.column::<Dense<i64>>("_index")?.values(), [7, 2]);
    /// # Ok::<(), flatbatch::Error>(())
    /// ```
    pub fn column(&self, name: &str) -> Result<Batch> {
        let whole = Loader::builder(self.clone()).sampler(Sampler(SamplerKind::Stored));
        let whole = whole.batch_size(self.len().max(1) as usize);
        let mut loader = whole.column(name, name).world_size(1).prefetch(0).build()?;
        let batch = loader.epoch().next();
        batch.unwrap_or_else(|| loader.pool().arena(0)?.finish())
    }
}
