//! Fields that every part of a join has flat in memory, and that are copied many rows at a time.

use super::leaves::Leaves;
use crate::source::hooks::locate;
use crate::source::{Dataset, Flat};

/// The most records that are looked up together.
const MOST: usize = 32;

type Values<'a> = [(&'a [usize], &'a [u8]); MOST];

/// Some records of a join: the part that has each, and its number there.
pub(crate) struct Located<'a> {
    leaves: &'a Leaves,
    found: [(usize, u64); MOST],
    len: usize,
}

impl Dataset {
    /// Whether a field's values can be copied as they are: with the source's
    /// [`flat`](crate::source::SourceHooks::flat) or `copy`, or else with [`Located`].
    pub(crate) fn is_flat(&self, field: usize) -> bool {
        let Some(joined) = self.joined() else {
            return self.source().flat(field).is_some() || self.source().can_copy(field);
        };
        joined.all_parts_can(field, |source, own| source.flat(own).is_some())
    }

    /// Finds up to [`MOST`] `records`, if this is a join.
    pub(crate) fn locate(&self, records: &[u64]) -> Option<Located<'_>> {
        let (leaves, mut found) = (self.joined()?.leaves(), [(0, 0); MOST]);
        for (found, &record) in found[..records.len()].iter_mut().zip(records) {
            let (leaf, index) = locate(&leaves.starts, record);
            *found = (leaf, leaves.list[leaf].data.record(index));
        }
        Some(Located { leaves, found, len: records.len() })
    }
}

impl<'a> Located<'a> {
    /// Empty room for [`values`](Self::values) to fill.
    pub fn no_values(&self) -> Values<'a> {
        [(&[], &[]); MOST]
    }

    /// The shape and the bytes of each record's value of a field that [is flat](Dataset::is_flat).
    /// All are on their way into the processor's cache.
    #[inline]
    pub fn values(&self, field: usize, values: &mut Values<'a>) {
        for (value, &(number, record)) in values.iter_mut().zip(&self.found[..self.len]) {
            let leaf = &self.leaves.list[number];
            let own = leaf.fields[field].and_then(|own| leaf.data.source().flat(own));
            let flat = own.as_ref().expect("the field is flat");
            *value = (flat.shape(record), flat.bytes(record));
        }
        // In a loop of their own, the misses overlap.
        values[..self.len].iter().for_each(|(_, bytes)| Flat::prefetch_bytes(bytes));
    }
}
