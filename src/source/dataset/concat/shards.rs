//! The shards of joined datasets: each part's own, or one for a part that has none.

use super::Concat;
use crate::source::hooks::locate;
use crate::source::{Dataset, Sharding};
use crate::types::Result;

/// A part's shards, if its selection keeps each shard's records together. Otherwise the part counts
/// as one shard.
pub(super) fn shards_of(part: &Dataset) -> Option<&dyn Sharding> {
    part.source().sharding().filter(|_| part.selection.is_ascending())
}

pub(super) fn shard_count(part: &Dataset) -> u64 {
    shards_of(part).map_or(1, Sharding::count)
}

pub(super) fn warning(parts: &[Dataset]) -> Option<String> {
    let streamed = |part: &Dataset| part.source().sharding().is_some_and(Sharding::is_streamed);
    let part = parts.iter().position(|part| streamed(part) && shards_of(part).is_none())?;
    Some(format!(
        "concat: dataset {part} is a selection that jumps between shards, so they cannot be \
         fetched ahead. Sort its indices, or select after joining."
    ))
}

impl Concat {
    /// The shards of the part that has `shard`, and its number among them.
    fn find_shard(&self, shard: u64) -> Option<(&dyn Sharding, u64)> {
        let (leaf, shard) = locate(&self.leaves().first_shards, shard);
        Some((self.leaves().list[leaf].shards()?, shard))
    }
}

impl Sharding for Concat {
    fn count(&self) -> u64 {
        self.shard_count
    }

    fn start(&self, shard: u64) -> u64 {
        let leaves = self.leaves();
        let (leaf, shard) = locate(&leaves.first_shards, shard);
        leaves.starts[leaf]
            + if shard > 0 { leaves.list[leaf].grouping.range_of(shard).start } else { 0 }
    }

    fn is_streamed(&self) -> bool {
        self.is_streamed
    }

    fn cached_bytes(&self, shard: u64) -> u64 {
        self.find_shard(shard).map_or(0, |(own, shard)| own.cached_bytes(shard))
    }

    fn is_remote(&self, shard: u64) -> bool {
        self.find_shard(shard).is_some_and(|(own, shard)| own.is_remote(shard))
    }

    fn cache_limit(&self) -> u64 {
        let all = self.leaves().list.iter().filter_map(|leaf| leaf.shards());
        all.filter(|own| own.is_streamed()).map(Sharding::cache_limit).min().unwrap_or(u64::MAX)
    }

    fn fetch(&self, shard: u64, pin: bool) -> Result<()> {
        self.find_shard(shard).map_or(Ok(()), |(own, shard)| own.fetch(shard, pin))
    }

    fn release(&self, shard: u64) {
        if let Some((own, shard)) = self.find_shard(shard) {
            own.release(shard);
        }
    }
}
