//! A shuffle that keeps only a few shards open.
//!
//! The shuffled shards, each shuffled inside, are laid end to end and cut into equal runs, the
//! lanes. Position `p` draws from lane `p % lanes`.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use super::{Draw, Sampler, Stream};
use crate::source::Grouping;
use crate::types::{Permutation, keyed, lock};

/// The most running totals that an epoch keeps, however many shards there are.
const MAX_TOTALS: u64 = 1 << 15;

pub(crate) struct Lanes {
    grouping: Arc<Grouping>,
    lanes: u64,
    seed: u64,
    /// The shard orders of the epochs that are being made, handed out or read ahead.
    recent: Mutex<[Option<Arc<ShardOrder>>; 4]>,
}

/// One epoch's shuffle of the shards.
struct ShardOrder {
    key: u64,
    shards: Permutation,
    /// How many records come before every `spacing`th shard of the shuffle.
    totals: OnceLock<Vec<u64>>,
    spacing: u64,
}

struct ShuffledShard {
    /// Its part of the shuffled shards laid end to end.
    span: Range<u64>,
    /// Where it begins among the records sorted by shard.
    first: u64,
    inside: Permutation,
}

impl Lanes {
    pub fn new(grouping: Arc<Grouping>, lanes: u64, seed: u64) -> Self {
        let lanes = lanes.min(grouping.len()).max(1);
        Self { grouping, lanes, seed, recent: Mutex::default() }
    }

    fn shard_order(&self, epoch: u64) -> Arc<ShardOrder> {
        let (key, count) = (Stream::Order.key(self.seed, epoch), self.grouping.shard_count());
        let slot = &mut lock(&self.recent)[epoch as usize % 4];
        slot.take_if(|order| order.key != key);
        Arc::clone(slot.get_or_insert_with(|| {
            let shards = Permutation::new(count, keyed(key, u64::MAX));
            let spacing = count.div_ceil(MAX_TOTALS).max(1);
            Arc::new(ShardOrder { key, shards, totals: OnceLock::new(), spacing })
        }))
    }

    /// The shard that has the `wanted`th record of the shuffled shards.
    fn find(&self, order: &ShardOrder, wanted: u64) -> ShuffledShard {
        let shards_from = |first: u64| {
            let shards = (first..self.grouping.shard_count()).map(|turn| order.shards.at(turn));
            shards.map(|shard| (shard, self.grouping.range_of(shard)))
        };
        let totals = order.totals.get_or_init(|| {
            let before = shards_from(0).scan(0, |total, (_, span)| {
                Some(std::mem::replace(total, *total + span.end - span.start))
            });
            before.step_by(order.spacing as usize).collect()
        });
        let nearest = totals.partition_point(|&before| before <= wanted) - 1;
        let mut before = totals[nearest];
        for (shard, span) in shards_from(nearest as u64 * order.spacing) {
            let len = span.end - span.start;
            if wanted < before + len {
                let inside = Permutation::new(len, keyed(order.key, shard));
                return ShuffledShard { span: before..before + len, first: span.start, inside };
            }
            before += len;
        }
        unreachable!("the shards hold every record")
    }
}

impl Sampler for Lanes {
    fn epoch_len(&self) -> u64 {
        self.grouping.len()
    }

    fn draw(&self, epoch: u64, positions: &[u64], draws: &mut [Draw]) {
        let (each, longer) = (self.epoch_len() / self.lanes, self.epoch_len() % self.lanes);
        let (order, mut latest) = (self.shard_order(epoch), None::<ShuffledShard>);
        for (draw, position) in draws.iter_mut().zip(positions) {
            let (lane, turn) = (position % self.lanes, position / self.lanes);
            let wanted = lane * each + lane.min(longer) + turn;
            latest.take_if(|shard| !shard.span.contains(&wanted));
            let shard = latest.get_or_insert_with(|| self.find(&order, wanted));
            let within = shard.inside.at(wanted - shard.span.start);
            *draw = Draw::once(self.grouping.index_at(shard.first + within));
        }
    }

    fn lanes(&self) -> Option<u64> {
        Some(self.lanes)
    }
}
