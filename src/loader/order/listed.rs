//! Taking an epoch's order from the caller.

use std::sync::Arc;

use super::Batching;
use crate::batching::{Batcher, ListedBatcher, ListedBatches, Ranks};
use crate::sampling::{Listed, Sampler};
use crate::sys::MappedFile;
use crate::types::{Error, Result};

pub(in crate::loader) struct ListedOrder {
    pub(super) batcher: Arc<ListedBatcher>,
    pub(super) batching: Batching,
    pub(super) rank: u64,
    pub(super) records: u64,
}

impl ListedOrder {
    /// Gives an epoch its `indices`. With `ends`, they are cut into batches there.
    pub fn set(&self, epoch: u64, indices: MappedFile, ends: Option<MappedFile>) -> Result<()> {
        let Self { rank, records, .. } = *self;
        if let Some(&index) = indices.words().iter().find(|&&index| index >= records) {
            let (name, index) = (if ends.is_some() { "batcher" } else { "sampler" }, index as i64);
            return Err(Error::spec(format!(
                "the {name} gives index {index}, outside a dataset of {records} records"
            )));
        }
        let sampler = Arc::new(Listed { indices, rank });
        let batcher: Arc<dyn Batcher> = match ends {
            None => self.batching.of(sampler, Ranks::ALONE),
            Some(ends) => {
                let is_whole = ends.words().last().unwrap_or(&0) == &sampler.epoch_len();
                let batches = ListedBatches { sampler, ends, seed: self.batching.seed, rank };
                let most = self.batching.batch_size;
                if let Some((batch, rows)) =
                    batches.sizes().enumerate().find(|&(_, rows)| !(1..=most).contains(&rows))
                {
                    return Err(Error::spec(format!(
                        "the batcher's batch {batch} has {rows} records, not 1 to batch_size={most}"
                    ))
                    .remedy("Give no empty batch, and leave batch_size out."));
                }
                assert!(is_whole, "the last batch ends where the indices do");
                Arc::new(batches)
            }
        };
        self.batcher.set(epoch, batcher);
        Ok(())
    }
}
