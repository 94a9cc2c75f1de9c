//! The shards of joined datasets: each part's own, or one for a part that has none.

use super::{locate, running_totals};
use crate::source::{Dataset, Grouping, Sharding};
use crate::types::Result;

pub(super) struct Shards {
    parts: Vec<Part>,
    /// The first shard of each part, and then the number of shards.
    firsts: Vec<u64>,
    /// The first record of each part, and then the number of records.
    starts: Vec<u64>,
}

struct Part {
    grouping: Grouping,
    /// Whether each shard's places lie side by side. If not, the part counts as one shard.
    in_line: bool,
}

impl Part {
    fn sharding(&self) -> Option<&dyn Sharding> {
        self.grouping.sharding().filter(|_| self.in_line)
    }
}

impl Shards {
    pub fn new(parts: &[Dataset], starts: &[u64]) -> Result<Self> {
        let groupings = parts.iter().cloned().map(Grouping::new);
        let parts: Vec<_> =
            groupings.map(|grouping| Part { in_line: grouping.is_in_line(), grouping }).collect();
        let counts = parts.iter().map(|part| part.sharding().map_or(1, Sharding::count));
        Ok(Self { firsts: running_totals(counts)?, parts, starts: starts.to_vec() })
    }

    pub fn warning(&self) -> Option<String> {
        let streamed = |part: &Part| part.grouping.sharding().is_some_and(Sharding::is_streamed);
        let part = self.parts.iter().position(|part| !part.in_line && streamed(part))?;
        Some(format!(
            "concat: dataset {part} is a selection that jumps between shards, so they cannot be \
             fetched ahead. Sort its indices, or select after joining."
        ))
    }

    /// The shards of the part that has `shard`, and its number among them.
    fn find(&self, shard: u64) -> Option<(&dyn Sharding, u64)> {
        let (part, shard) = locate(&self.firsts, shard);
        Some((self.parts[part].sharding()?, shard))
    }

    fn streamed(&self) -> impl Iterator<Item = &dyn Sharding> {
        self.parts.iter().filter_map(Part::sharding).filter(|own| own.is_streamed())
    }
}

impl Sharding for Shards {
    fn count(&self) -> u64 {
        self.firsts[self.parts.len()]
    }

    fn start(&self, shard: u64) -> u64 {
        let (part, shard) = locate(&self.firsts, shard);
        self.starts[part] + if shard > 0 { self.parts[part].grouping.span(shard).start } else { 0 }
    }

    fn is_streamed(&self) -> bool {
        self.streamed().next().is_some()
    }

    fn cached_bytes(&self, shard: u64) -> u64 {
        self.find(shard).map_or(0, |(own, shard)| own.cached_bytes(shard))
    }

    fn cache_limit(&self) -> u64 {
        self.streamed().map(Sharding::cache_limit).min().unwrap_or(u64::MAX)
    }

    fn fetch(&self, shard: u64, pin: bool) -> Result<()> {
        self.find(shard).map_or(Ok(()), |(own, shard)| own.fetch(shard, pin))
    }

    fn release(&self, shard: u64) {
        if let Some((own, shard)) = self.find(shard) {
            own.release(shard);
        }
    }
}
