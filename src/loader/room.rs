//! Whether the shards that an order keeps open fit in the cache.

use crate::order::{Order, Schedule};
use crate::source::Sharding;
use crate::sys;
use crate::types::{ByteSize, Error, Result};

/// The most shards whose sizes are looked at.
const SAMPLED: u64 = 1024;

/// The bytes of the cache that this rank may fill ahead, if its open shards fit at all.
pub(super) fn room(order: &Order, sharding: &dyn Sharding, schedule: &Schedule) -> Result<u64> {
    let (grouping, limit) = (&order.grouping, sharding.cache_limit());
    let every = grouping.shards().div_ceil(SAMPLED).max(1);
    let used = (0..grouping.shards())
        .step_by(every as usize)
        .filter(|&shard| !grouping.span(shard).is_empty());
    let (count, bytes) = used.fold((0, 0u64), |(count, bytes), shard| {
        (count + 1, bytes.saturating_add(sharding.cached_bytes(shard)))
    });
    let (shards, mean) = (count * every, bytes / count.max(1));

    let ranks = (sys::local_ranks() as u64).min(schedule.world_size);
    let ours = |all: u64| all.div_ceil(schedule.world_size).saturating_mul(ranks).min(all);
    let (open, remedy) = match order.lanes {
        None => (1, ""),
        Some(0) => (shards, ", or pass lanes, so that only a few are open at a time"),
        Some(lanes) => (ours(lanes.min(shards)), ", or lower lanes"),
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
