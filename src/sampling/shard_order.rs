//! Shuffled shards, each shuffled inside, laid end to end.

use std::ops::Range;
use std::sync::OnceLock;

use crate::source::Grouping;
use crate::types::{Permutation, keyed};

/// The most running totals that an order keeps, however many shards there are.
pub(super) const MAX_TOTALS: u64 = 1 << 15;

/// One shuffle of a run of shards.
pub(super) struct ShardOrder {
    key: u64,
    shards: Range<u64>,
    turns: Permutation,
    /// How many records come before every `spacing`th shard of the shuffle.
    totals: OnceLock<Vec<u64>>,
    spacing: u64,
}

pub(super) struct ShuffledShard {
    /// Its part of the shuffled shards laid end to end.
    span: Range<u64>,
    /// Where it begins among the records sorted by shard.
    first: u64,
    inside: Permutation,
}

impl ShardOrder {
    /// `most_totals` trades memory for speed, and does not change the order.
    pub fn new(shards: Range<u64>, key: u64, most_totals: u64) -> Self {
        let count = shards.end - shards.start;
        let (turns, spacing) =
            (Permutation::new(count, keyed(key, u64::MAX)), count.div_ceil(most_totals).max(1));
        Self { key, shards, turns, totals: OnceLock::new(), spacing }
    }

    /// The index of its `wanted`th record. `latest` saves the search for a shard from call to call.
    #[inline]
    pub fn index(
        &self,
        grouping: &Grouping,
        wanted: u64,
        latest: &mut Option<ShuffledShard>,
    ) -> u64 {
        latest.take_if(|shard| !shard.span.contains(&wanted));
        let shard = latest.get_or_insert_with(|| self.find(grouping, wanted));
        grouping.index_at(shard.first + shard.inside.at(wanted - shard.span.start))
    }

    fn find(&self, grouping: &Grouping, wanted: u64) -> ShuffledShard {
        let shards_from = |first: u64| {
            let shards =
                (first..self.shards.end - self.shards.start).map(|turn| self.turns.at(turn));
            shards.map(|shard| (shard, grouping.range_of(self.shards.start + shard)))
        };
        let totals = self.totals.get_or_init(|| {
            let before = shards_from(0).scan(0, |total, (_, span)| {
                Some(std::mem::replace(total, *total + span.end - span.start))
            });
            before.step_by(self.spacing as usize).collect()
        });
        let nearest = totals.partition_point(|&before| before <= wanted) - 1;
        let mut before = totals[nearest];
        for (shard, span) in shards_from(nearest as u64 * self.spacing) {
            let len = span.end - span.start;
            if wanted < before + len {
                let inside = Permutation::new(len, keyed(self.key, shard));
                return ShuffledShard { span: before..before + len, first: span.start, inside };
            }
            before += len;
        }
        unreachable!("the shards hold every record")
    }
}
