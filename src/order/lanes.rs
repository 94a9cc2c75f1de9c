//! A shuffle that keeps only a few shards open.
//!
//! The shuffled shards, each shuffled inside, are laid end to end and cut into equal runs, and
//! position `p` draws from run `p % lanes`. A saved state means the same order for ever, so this
//! arithmetic can never change.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::Permutation;
use crate::source::Grouping;
use crate::types::keyed;

/// The most running totals that are kept, however many shards there are.
const MARKS: u64 = 1 << 15;

/// One epoch's order.
pub(crate) struct Lanes {
    grouping: Arc<Grouping>,
    lanes: u64,
    key: u64,
    shards: Permutation,
    /// How many records come before every `spacing`th shard of the shuffle.
    marks: OnceLock<Vec<u64>>,
    spacing: u64,
}

impl Lanes {
    pub fn new(grouping: &Arc<Grouping>, lanes: u64, key: u64) -> Self {
        Self {
            grouping: Arc::clone(grouping),
            lanes: lanes.min(grouping.places()).max(1),
            key,
            shards: Permutation::new(grouping.shards(), keyed(key, u64::MAX)),
            marks: OnceLock::new(),
            spacing: grouping.shards().div_ceil(MARKS).max(1),
        }
    }

    /// The place in one `slot` of a `step`. A step is sorted by lane before the ranks slice it, so
    /// that each rank keeps to its own lanes, and so to its own shards.
    pub fn place(&self, step: &Range<u64>, slot: u64) -> u64 {
        let (lane, turn) = lane_and_turn(self.lanes, step, slot);
        let (each, longer) =
            (self.grouping.places() / self.lanes, self.grouping.places() % self.lanes);
        let wanted = lane * each + lane.min(longer) + turn;

        let marks = self.marks.get_or_init(|| self.count());
        let mark = marks.partition_point(|&before| before <= wanted) - 1;
        let mut within = wanted - marks[mark];
        for (shard, span) in self.shuffled(mark as u64 * self.spacing) {
            let len = span.end - span.start;
            if within < len {
                let mut within = [within];
                Permutation::new(len, keyed(self.key, shard)).apply(&mut within);
                return self.grouping.place(span.start + within[0]);
            }
            within -= len;
        }
        unreachable!("the shards hold every place")
    }

    fn count(&self) -> Vec<u64> {
        let before = self.shuffled(0).scan(0, |total, (_, span)| {
            Some(std::mem::replace(total, *total + span.end - span.start))
        });
        before.step_by(self.spacing as usize).collect()
    }

    /// The shards of the shuffle from its `first` on.
    fn shuffled(&self, first: u64) -> impl Iterator<Item = (u64, Range<u64>)> {
        (first..self.grouping.shards()).map(|turn| {
            let mut shard = [turn];
            self.shards.apply(&mut shard);
            (shard[0], self.grouping.span(shard[0]))
        })
    }
}

/// The lane of a step's `slot`, and how many positions that lane has had before.
fn lane_and_turn(lanes: u64, step: &Range<u64>, mut slot: u64) -> (u64, u64) {
    let (each, extra) = ((step.end - step.start) / lanes, (step.end - step.start) % lanes);
    // The lanes from `first` on, and round again, have one position more than the others.
    let (first, round) = (step.start % lanes, step.start / lanes);
    let (wrapped, end) = ((first + extra).saturating_sub(lanes), (first + extra).min(lanes));
    for (group, count) in
        [(0..wrapped, each + 1), (wrapped..first, each), (first..end, each + 1), (end..lanes, each)]
    {
        let slots = (group.end - group.start) * count;
        if slot < slots {
            let lane = group.start + slot / count;
            return (lane, round + u64::from(lane < first) + slot % count);
        }
        slot -= slots;
    }
    unreachable!("the slot lies in the step")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_the_steps_positions_sorted_by_lane() {
        for (lanes, start, len) in
            (1..8).flat_map(|l| (0..9).flat_map(move |s| (1..20).map(move |n| (l, s, n))))
        {
            let step = start..start + len;
            let mut sorted: Vec<_> = step.clone().map(|p| (p % lanes, p / lanes)).collect();
            sorted.sort_unstable();
            assert!((0..len).map(|slot| lane_and_turn(lanes, &step, slot)).eq(sorted));
        }
    }
}
