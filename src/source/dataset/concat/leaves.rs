//! Nested joins, flattened into one list of datasets.

use super::classes::Renumbering;
use super::shards::{shard_count, shards_of};
use super::{Concat, field_number, running_totals};
use crate::source::{Dataset, Grouping, Sharding};

pub(super) struct Leaves {
    pub list: Vec<Leaf>,
    /// The first record of each, and then the number of records.
    pub starts: Vec<u64>,
    /// The first shard of each, and then the number of shards.
    pub first_shards: Vec<u64>,
}

/// A part that is not a join, or is a selection from one.
pub(super) struct Leaf {
    pub data: Dataset,
    pub grouping: Grouping,
    /// Its number among the parts of the join that directly holds it.
    pub part: usize,
    /// For each field of the joined dataset, its number in this one.
    pub fields: Vec<Option<usize>>,
    pub labels: Renumbering,
    has_shards: bool,
}

impl Leaf {
    pub fn shards(&self) -> Option<&dyn Sharding> {
        self.grouping.sharding().filter(|_| self.has_shards)
    }
}

impl Leaves {
    pub fn of(root: &Concat) -> Self {
        fn last_first<'c>(
            concat: &'c Concat,
            outer: &Renumbering,
        ) -> impl Iterator<Item = (usize, &'c Dataset, Renumbering)> {
            let parts = concat.parts.iter().enumerate().rev();
            parts.map(|(part, data)| (part, data, concat.classes.numbers[part].then(outer)))
        }
        let mut list = Vec::with_capacity(root.parts.len());
        let mut pending: Vec<_> = last_first(root, &Renumbering::default()).collect();
        while let Some((part, data, labels)) = pending.pop() {
            match data.joined().filter(|_| data.is_whole()) {
                Some(inner) => pending.extend(last_first(inner, &labels)),
                None => list.push(Leaf {
                    data: data.clone(),
                    grouping: Grouping::new(data.clone()),
                    part,
                    fields: root.fields.iter().map(|field| field_number(data, field)).collect(),
                    labels,
                    has_shards: shards_of(data).is_some(),
                }),
            }
        }
        let totals = |size: fn(&Dataset) -> u64| {
            running_totals(list.iter().map(|leaf| size(&leaf.data)))
                .expect("joining checked the sum")
        };
        Self { starts: totals(Dataset::len), first_shards: totals(shard_count), list }
    }
}
