//! A dataset's places, lined up shard by shard.

use std::ops::Range;
use std::sync::OnceLock;

use crate::source::{Dataset, Sharding};

/// The line of all places, ordered by record. A dataset without shards counts as one shard.
pub(crate) struct Grouping {
    data: Dataset,
    /// It is made at first need, and only for a selection from shards.
    selected: OnceLock<Selected>,
}

struct Selected {
    /// `None` if the places are in line as they are.
    line: Option<Vec<u64>>,
    /// Where each shard begins in the line, and then its end.
    starts: Vec<u64>,
}

impl Grouping {
    pub fn new(data: Dataset) -> Self {
        Self { data, selected: OnceLock::new() }
    }

    pub fn sharding(&self) -> Option<&dyn Sharding> {
        self.data.source().sharding()
    }

    pub fn places(&self) -> u64 {
        self.data.len()
    }

    pub fn shards(&self) -> u64 {
        self.sharding().map_or(1, Sharding::count)
    }

    /// The part of the line that a shard takes up.
    pub fn span(&self, shard: u64) -> Range<u64> {
        match (self.selected(), self.sharding()) {
            (Some(own), _) => own.starts[shard as usize]..own.starts[shard as usize + 1],
            (None, Some(sharding)) => sharding.start(shard)..sharding.start(shard + 1),
            (None, None) => 0..self.data.len(),
        }
    }

    /// The place that stands `at` in the line.
    pub fn place(&self, at: u64) -> u64 {
        self.line().map_or(at, |line| line[at as usize])
    }

    pub fn shard_of(&self, place: u64) -> u64 {
        let (Some(sharding), record) = (self.sharding(), self.data.record(place)) else { return 0 };
        first_not(sharding.count(), |shard| sharding.start(shard + 1) <= record)
    }

    /// The other places of the same shard, from the one after `place` on and round again.
    pub fn others(&self, place: u64) -> impl ExactSizeIterator<Item = u64> {
        let (span, key) =
            (self.span(self.shard_of(place)), |place| (self.data.record(place), place));
        let at = self
            .line()
            .map_or(place, |line| line.partition_point(|&other| key(other) < key(place)) as u64);
        let len = span.end - span.start;
        (1..len as usize)
            .map(move |later| self.place(span.start + (at - span.start + later as u64) % len))
    }

    fn line(&self) -> Option<&[u64]> {
        self.selected()?.line.as_deref()
    }

    fn selected(&self) -> Option<&Selected> {
        let (data, sharding) = (&self.data, self.sharding().filter(|_| !self.data.is_whole())?);
        Some(self.selected.get_or_init(|| {
            let line = (!data.selection().is_ascending()).then(|| {
                let mut line: Vec<_> = (0..data.len()).collect();
                line.sort_by_cached_key(|&place| data.record(place));
                line
            });
            let start = |shard| match (&line, sharding.start(shard)) {
                (Some(line), first) => line.partition_point(|&at| data.record(at) < first) as u64,
                (None, first) => data.selection().places_before(first),
            };
            Selected { starts: (0..=sharding.count()).map(start).collect(), line }
        }))
    }
}

/// The first of `0..len` that is not `before`, which holds for some start of that range.
fn first_not(len: u64, before: impl Fn(u64) -> bool) -> u64 {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low + (high - low) / 2;
        if before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}
