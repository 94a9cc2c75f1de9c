//! The sampler and the batcher that a spec asks for.

use std::sync::Arc;

use super::Spec;
use crate::batching::{Batcher, FixedBatcher, Ranks, Tail};
use crate::sampling::{Lanes, Sampler, Shuffled, Stored};
use crate::source::Grouping;
use crate::types::{Error, Result, keyed};

/// The default for shards that must be fetched or unpacked.
const DEFAULT_LANES: u64 = 64;

impl Spec {
    /// `None` for the stored order, 0 for a full shuffle, or else the number of lanes.
    pub fn lanes(&self) -> Option<u64> {
        let streamed = self.data.source().sharding().is_some_and(|shards| shards.is_streamed());
        let default = if streamed { DEFAULT_LANES } else { 0 };
        self.settings.shuffle.then(|| self.settings.lanes.unwrap_or(default))
    }

    /// `shards` are those of the spec's dataset.
    pub fn batcher(&self, shards: &Arc<Grouping>, ranks: Ranks) -> Result<Arc<dyn Batcher>> {
        let (seed, batch_size) = (self.settings.seed, self.settings.batch_size as u64);
        if batch_size.checked_mul(ranks.world_size).is_none() {
            return Err(Error::spec("batch_size times world_size is too large"));
        }
        let tail = match (self.settings.drop_last, self.settings.pad_last) {
            (true, _) => Tail::Drop,
            (_, true) => Tail::Pad,
            _ => Tail::Keep,
        };
        Ok(Arc::new(FixedBatcher { sampler: self.sampler(shards), seed, batch_size, ranks, tail }))
    }

    fn sampler(&self, shards: &Arc<Grouping>) -> Arc<dyn Sampler> {
        let (records, seed) = (self.data.len(), self.settings.seed);
        match self.lanes() {
            None => Arc::new(Stored(records)),
            Some(0) => Arc::new(Shuffled { records, seed }),
            Some(lanes) => Arc::new(Lanes::new(Arc::clone(shards), lanes, seed)),
        }
    }

    /// What a saved state is tied to: the records and their order, but not the ops. It has 53 bits,
    /// so that every JSON reader keeps it whole.
    pub fn order_fingerprint(&self) -> u64 {
        let seed = if self.settings.shuffle { self.settings.seed } else { 0 };
        let order = keyed(keyed(self.data.fingerprint(), self.settings.shuffle.into()), seed);
        self.lanes().filter(|&lanes| lanes > 0).map_or(order, |lanes| keyed(order, lanes)) >> 11
    }
}
