//! Whether the shards that an order keeps open fit in the cache.

use std::ops::Range;

use super::order::Order;
use crate::batching::{Ranks, lanes_drawn};
use crate::plan::Spec;
use crate::source::{Grouping, Sharding};
use crate::types::{ByteSize, Error, Result};

/// The most shards whose sizes are looked at.
const SAMPLED: u64 = 1024;

/// The bytes of the cache that this rank may fill ahead, if its open shards fit at all.
pub(super) fn shard_cache_budget(
    spec: &Spec,
    order: &Order,
    grouping: &Grouping,
    ranks: Ranks,
) -> Result<u64> {
    let sharding = grouping.sharding().expect("only shards are cached");
    let (limit, batch_size) = (sharding.cache_limit(), spec.settings.batch_size as u64);
    let stride = batch_size * ranks.world_size;
    let local_ranks = spec.settings.local_ranks().min(ranks.world_size);
    let lanes = spec.lanes().map(|lanes| lanes.min(grouping.len().max(1)));
    // A batcher's batches draw from any lane.
    let drawn = |lanes| {
        if order.window_len > 0 {
            lanes
        } else {
            lanes_drawn(lanes, stride, local_ranks * batch_size)
        }
    };

    let (mut open, mut needed, mut largest) = (0, 0u64, 0);
    for part in &order.parts {
        let (shards, mean) = measure(grouping, sharding, part);
        let own = match lanes {
            None => 1,
            Some(0) => shards,
            // Neighbouring lanes share a shard where there are fewer shards than lanes.
            Some(lanes) => drawn(lanes).saturating_mul(shards).div_ceil(lanes).min(drawn(lanes)),
        };
        let in_window = order.window_len.saturating_mul(shards) / grouping.len().max(1);
        let own = (own + in_window).min(shards.max(1)) * u64::from(mean > 0);
        (open, needed, largest) =
            (open + own, needed.saturating_add(own.saturating_mul(mean)), largest.max(mean));
    }
    if needed > limit {
        let is_even = |lanes: u64| {
            drawn(lanes) == lanes || stride.max(lanes).is_multiple_of(stride.min(lanes))
        };
        let remedy = match lanes {
            None => "",
            Some(0) if spec.draws_singly() => ", or weigh whole datasets with fb.mix",
            Some(0) => ", or pass lanes, so that only a few are open at a time",
            Some(lanes) if is_even(lanes) => ", or lower lanes",
            Some(_) => ", or lower lanes, or make it a divisor of batch_size times world_size",
        };
        let (needed, limit) = (ByteSize(needed), ByteSize(limit));
        let cause = format!(
            "the order keeps {open} shard(s) open, about {needed}, but cache_limit is {limit}"
        );
        return Err(Error::spec(cause).remedy(format!("Raise cache_limit{remedy}.")));
    }
    // One shard's worth is left for a worker that finds its shard missing.
    Ok((limit / local_ranks).saturating_sub(largest))
}

/// About how many of `shards` have records, and the bytes of the cache that each takes.
fn measure(grouping: &Grouping, sharding: &dyn Sharding, shards: &Range<u64>) -> (u64, u64) {
    let spacing = (shards.end - shards.start).div_ceil(SAMPLED).max(1);
    let used = shards
        .clone()
        .step_by(spacing as usize)
        .filter(|&shard| !grouping.range_of(shard).is_empty());
    let (count, bytes) = used.fold((0, 0u64), |(count, bytes), shard| {
        (count + 1, bytes.saturating_add(sharding.cached_bytes(shard)))
    });
    (count * spacing, bytes / count.max(1))
}
