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

/// A shard, as it is laid among the others.
struct Laid {
    part: Range<u64>,
    /// Where it begins in the grouping's line.
    first: u64,
    inside: Permutation,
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

    /// Replaces each of a `step`'s `slots` with the place that it draws. A step is sorted by lane
    /// before the ranks slice it, so that each rank keeps to its own lanes, and so to its own shards.
    pub fn apply(&self, step: &Range<u64>, slots: &mut [u64]) {
        let (each, longer) =
            (self.grouping.places() / self.lanes, self.grouping.places() % self.lanes);
        let mut latest: Option<Laid> = None;
        for slot in slots {
            let (lane, turn) = lane_and_turn(self.lanes, step, *slot);
            let wanted = lane * each + lane.min(longer) + turn;
            latest.take_if(|shard| !shard.part.contains(&wanted));
            let shard = latest.get_or_insert_with(|| self.find(wanted));
            let mut within = [wanted - shard.part.start];
            shard.inside.apply(&mut within);
            *slot = self.grouping.place(shard.first + within[0]);
        }
    }

    /// The shard that has the `wanted`th record of the shuffled shards.
    fn find(&self, wanted: u64) -> Laid {
        let marks = self.marks.get_or_init(|| self.count());
        let mark = marks.partition_point(|&before| before <= wanted) - 1;
        let mut before = marks[mark];
        for (shard, span) in self.shuffled(mark as u64 * self.spacing) {
            let len = span.end - span.start;
            if wanted < before + len {
                let inside = Permutation::new(len, keyed(self.key, shard));
                return Laid { part: before..before + len, first: span.start, inside };
            }
            before += len;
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

/// About how many lanes some neighbouring `slots` of each step draw from in an epoch. That is more
/// than their share unless a step's `stride` is a multiple or a divisor of `lanes`.
pub(crate) fn lanes_drawn(lanes: u64, stride: u64, slots: u64) -> u64 {
    let drawn = if stride < lanes {
        (lanes / common_divisor(lanes, stride)).saturating_mul(slots)
    } else {
        // The lanes that have one position more take turns, which moves the others to and fro.
        let drift = (stride % lanes).saturating_mul(lanes - stride % lanes);
        slots.saturating_mul(lanes).saturating_add(drift).div_ceil(stride)
    };
    drawn.min(lanes)
}

fn common_divisor(one: u64, other: u64) -> u64 {
    if other == 0 { one } else { common_divisor(other, one % other) }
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
