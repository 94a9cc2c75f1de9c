//! Whether the shards that an order keeps open fit in the cache.

use crate::order::{Order, Schedule, lanes_drawn};
use crate::source::Sharding;
use crate::types::{ByteSize, Error, Result};

/// The most shards whose sizes are looked at.
const SAMPLED: u64 = 1024;

/// The bytes of the cache that this rank may fill ahead, if its open shards fit at all.
pub(super) fn room(
    order: &Order,
    sharding: &dyn Sharding,
    schedule: &Schedule,
    local_ranks: u64,
) -> Result<u64> {
    let (grouping, limit) = (&order.grouping, sharding.cache_limit());
    let every = grouping.shards().div_ceil(SAMPLED).max(1);
    let used = (0..grouping.shards())
        .step_by(every as usize)
        .filter(|&shard| !grouping.span(shard).is_empty());
    let (count, bytes) = used.fold((0, 0u64), |(count, bytes), shard| {
        (count + 1, bytes.saturating_add(sharding.cached_bytes(shard)))
    });
    let (shards, mean) = (count * every, bytes / count.max(1));

    let (ranks, stride) = (local_ranks.min(schedule.world_size), schedule.stride());
    let (open, remedy) = match order.lanes.map(|lanes| lanes.min(grouping.places().max(1))) {
        None => (1, ""),
        Some(0) => (shards, ", or pass lanes, so that only a few are open at a time"),
        Some(lanes) => {
            let drawn = lanes_drawn(lanes, stride, ranks * schedule.batch_size);
            let is_even = drawn == lanes || stride.max(lanes).is_multiple_of(stride.min(lanes));
            let remedy = match is_even {
                true => ", or lower lanes",
                false => ", or lower lanes, or make it a divisor of batch_size times world_size",
            };
            // Neighbouring lanes share a shard where there are fewer shards than lanes.
            (drawn.saturating_mul(shards).div_ceil(lanes).min(drawn), remedy)
        }
    };
    if open.saturating_mul(mean) > limit {
        let (needed, limit) = (ByteSize(open.saturating_mul(mean)), ByteSize(limit));
        let cause = format!(
            "the order keeps {open} shard(s) open, about {needed}, but cache_limit is {limit}"
        );
        return Err(Error::spec(cause).remedy(format!("Raise cache_limit{remedy}.")));
    }
    // One shard's worth is left for a worker that finds its shard missing.
    Ok((limit / ranks).saturating_sub(mean))
}
