//! A shuffle that keeps only a few shards open.
//!
//! The shuffled shards, each shuffled inside, are laid end to end and cut into equal runs, the
//! lanes. Position `p` draws from lane `p % lanes`.

use std::sync::{Arc, Mutex};

use super::shard_order::{MAX_TOTALS, ShardOrder};
use super::{Draw, Sampler, Stream};
use crate::source::Grouping;
use crate::types::lock;

pub(crate) struct Lanes {
    grouping: Arc<Grouping>,
    lanes: u64,
    seed: u64,
    /// The epochs that are being made, handed out or read ahead.
    recent: Mutex<[Option<Arc<Epoch>>; 4]>,
}

struct Epoch {
    number: u64,
    shards: ShardOrder,
}

impl Lanes {
    pub fn new(grouping: Arc<Grouping>, lanes: u64, seed: u64) -> Self {
        let lanes = lanes.min(grouping.len()).max(1);
        Self { grouping, lanes, seed, recent: Mutex::default() }
    }

    fn epoch(&self, number: u64) -> Arc<Epoch> {
        let slot = &mut lock(&self.recent)[number as usize % 4];
        slot.take_if(|epoch| epoch.number != number);
        Arc::clone(slot.get_or_insert_with(|| {
            let (all, key) = (0..self.grouping.shard_count(), Stream::Order.key(self.seed, number));
            Arc::new(Epoch { number, shards: ShardOrder::new(all, key, MAX_TOTALS) })
        }))
    }
}

impl Sampler for Lanes {
    fn epoch_len(&self) -> u64 {
        self.grouping.len()
    }

    fn draw(&self, epoch: u64, positions: &[u64], draws: &mut [Draw]) {
        let (each, longer) = (self.epoch_len() / self.lanes, self.epoch_len() % self.lanes);
        let (epoch, mut latest) = (self.epoch(epoch), None);
        for (draw, position) in draws.iter_mut().zip(positions) {
            let (lane, turn) = (position % self.lanes, position / self.lanes);
            let wanted = lane * each + lane.min(longer) + turn;
            *draw = Draw::once(epoch.shards.index(&self.grouping, wanted, &mut latest));
        }
    }

    fn lanes(&self) -> Option<u64> {
        Some(self.lanes)
    }
}
