//! Whether the shards that an order keeps open fit in the cache.

use crate::batching::{Ranks, lanes_drawn};
use crate::plan::Spec;
use crate::source::Grouping;
use crate::types::{ByteSize, Error, Result};

/// The most shards whose sizes are looked at.
const SAMPLED: u64 = 1024;

/// The bytes of the cache that this rank may fill ahead, if its open shards fit at all.
pub(super) fn shard_cache_budget(spec: &Spec, grouping: &Grouping, ranks: Ranks) -> Result<u64> {
    let sharding = grouping.sharding().expect("only shards are cached");
    let (limit, batch_size) = (sharding.cache_limit(), spec.settings.batch_size as u64);
    let spacing = grouping.shard_count().div_ceil(SAMPLED).max(1);
    let used = (0..grouping.shard_count())
        .step_by(spacing as usize)
        .filter(|&shard| !grouping.range_of(shard).is_empty());
    let (count, bytes) = used.fold((0, 0u64), |(count, bytes), shard| {
        (count + 1, bytes.saturating_add(sharding.cached_bytes(shard)))
    });
    let (shards, mean) = (count * spacing, bytes / count.max(1));

    let stride = batch_size * ranks.world_size;
    let local_ranks = spec.settings.local_ranks().min(ranks.world_size);
    let (open, remedy) = match spec.lanes().map(|lanes| lanes.min(grouping.len().max(1))) {
        None => (1, ""),
        Some(0) => (shards, ", or pass lanes, so that only a few are open at a time"),
        Some(lanes) => {
            let drawn = lanes_drawn(lanes, stride, local_ranks * batch_size);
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
    Ok((limit / local_ranks).saturating_sub(mean))
}
