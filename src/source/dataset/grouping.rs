//! A dataset's indices, grouped by shard.

use std::ops::Range;
use std::sync::OnceLock;

use crate::source::{Dataset, Sharding};

/// All indices of a dataset, sorted by record number, so that each shard's are one range of
/// offsets. A dataset without shards counts as one shard.
pub(crate) struct Grouping {
    data: Dataset,
    /// Built on first use, and only for a selection from a sharded source.
    selected: OnceLock<Selected>,
}

struct Selected {
    /// The sorted indices, or `None` if the selection is ascending already.
    sorted: Option<Vec<u64>>,
    /// The offset at which each shard begins, and then the end.
    starts: Vec<u64>,
}

impl Grouping {
    pub fn new(data: Dataset) -> Self {
        Self { data, selected: OnceLock::new() }
    }

    pub fn sharding(&self) -> Option<&dyn Sharding> {
        self.data.source().sharding()
    }

    pub fn len(&self) -> u64 {
        self.data.len()
    }

    pub fn shard_count(&self) -> u64 {
        self.sharding().map_or(1, Sharding::count)
    }

    /// The offsets that a shard's indices have.
    pub fn range_of(&self, shard: u64) -> Range<u64> {
        match (self.selected(), self.sharding()) {
            (Some(own), _) => own.starts[shard as usize]..own.starts[shard as usize + 1],
            (None, Some(sharding)) => sharding.start(shard)..sharding.start(shard + 1),
            (None, None) => 0..self.data.len(),
        }
    }

    /// The offsets of a run of shards, which must not be empty.
    pub fn range_of_all(&self, shards: &Range<u64>) -> Range<u64> {
        self.range_of(shards.start).start..self.range_of(shards.end - 1).end
    }

    /// The index at an offset.
    pub fn index_at(&self, offset: u64) -> u64 {
        self.sorted().map_or(offset, |sorted| sorted[offset as usize])
    }

    pub fn shard_of(&self, index: u64) -> u64 {
        let (Some(sharding), record) = (self.sharding(), self.data.record(index)) else { return 0 };
        partition_point(sharding.count(), |shard| sharding.start(shard + 1) <= record)
    }

    /// The other indices in the same shard, starting after `index` and wrapping around.
    pub fn others_in_shard(&self, index: u64) -> impl ExactSizeIterator<Item = u64> {
        let (range, key) =
            (self.range_of(self.shard_of(index)), |index| (self.data.record(index), index));
        let at = self.sorted().map_or(index, |sorted| {
            sorted.partition_point(|&other| key(other) < key(index)) as u64
        });
        let len = range.end - range.start;
        (1..len as usize)
            .map(move |later| self.index_at(range.start + (at - range.start + later as u64) % len))
    }

    /// The index at each offset, unless the two are the same.
    pub fn sorted(&self) -> Option<&[u64]> {
        self.selected()?.sorted.as_deref()
    }

    fn selected(&self) -> Option<&Selected> {
        let (data, sharding) = (&self.data, self.sharding().filter(|_| !self.data.is_whole())?);
        Some(self.selected.get_or_init(|| {
            let sorted = (!data.selection.is_ascending()).then(|| {
                let mut sorted: Vec<_> = (0..data.len()).collect();
                sorted.sort_by_cached_key(|&index| data.record(index));
                sorted
            });
            let count_before = |record| match &sorted {
                Some(sorted) => sorted.partition_point(|&at| data.record(at) < record) as u64,
                None => data.selection.count_before(record),
            };
            let starts = (0..=sharding.count()).map(|shard| count_before(sharding.start(shard)));
            Selected { starts: starts.collect(), sorted }
        }))
    }
}

/// As [`slice::partition_point`], over `0..len`.
fn partition_point(len: u64, is_before: impl Fn(u64) -> bool) -> u64 {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low + (high - low) / 2;
        if is_before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}
