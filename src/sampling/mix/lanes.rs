//! A mix in lanes. Overall position `p` is in lane `p % lanes` of whichever part it draws from, so
//! a rank that keeps to some lanes keeps to some shards of every part.
//!
//! A part's pass is its next so many draws, in whatever lanes those fall. The pass's shuffled shards
//! are cut into runs of just those lengths, so each record comes once in it.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::wheel::Wheel;
use super::{OVERALL_MASK, Part};
use crate::sampling::Draw;
use crate::sampling::shard_order::{MAX_TOTALS, ShardOrder};
use crate::source::Grouping;
use crate::types::{keyed, lock};

/// All positions, as one lane.
const ALL: (u64, u64) = (0, 1);

pub(super) struct MixLanes {
    pub count: u64,
    wheel: Wheel,
    /// For each part that is read shard by shard, the passes that were last used.
    recent: Vec<Option<RecentPasses>>,
}

type RecentPasses = Mutex<[Option<Arc<Pass>>; 2]>;

struct Pass {
    number: u64,
    /// The overall positions from its first draw to the next pass's first.
    positions: Range<u64>,
    shards: ShardOrder,
    /// For each lane, what turns its count of the part's draws into a record of `shards`.
    shifts: Vec<u64>,
}

impl MixLanes {
    pub fn new(parts: &[Part], count: u64, all_in_lanes: bool) -> Self {
        let recent =
            parts.iter().map(|part| (all_in_lanes || part.is_streamed).then(Mutex::default));
        Self {
            count,
            wheel: Wheel::new(parts.iter().map(|part| part.share)),
            recent: recent.collect(),
        }
    }

    pub fn digest(&self) -> u64 {
        self.recent.iter().map(|recent| recent.is_some().into()).fold(self.count, keyed)
    }

    pub fn draw(&self, grouping: &Grouping, parts: &[Part], overall: &[u64], draws: &mut [Draw]) {
        // A step is sorted by lane, so a position is often its lane's next. Counts then just go up.
        let mut open: [Option<(usize, Arc<Pass>, u64, _)>; 4] = Default::default();
        let mut previous = None;
        for (draw, &position) in draws.iter_mut().zip(overall) {
            if previous.replace(position) != position.checked_sub(self.count) {
                open = Default::default();
            }
            let number = self.wheel.part_at(position);
            let (part, Some(recent)) = (&parts[number], &self.recent[number]) else {
                let count = self.wheel.count(number, ALL, position);
                let (offset, occurrence) = parts[number].draw(count);
                *draw = Draw { index: grouping.index_at(offset), occurrence };
                continue;
            };
            let slot = &mut open[number % 4];
            slot.take_if(|(own, pass, ..)| *own != number || !pass.positions.contains(&position));
            let (_, pass, wanted, shard) = slot.get_or_insert_with(|| {
                let (pass, lane) =
                    (self.pass(recent, number, part, position), position % self.count);
                let count = self.wheel.count(number, (lane, self.count), position);
                let wanted = count.wrapping_add(pass.shifts[lane as usize]);
                (number, pass, wanted, None)
            });
            *draw = Draw {
                index: pass.shards.index(grouping, *wanted, shard),
                occurrence: pass.number,
            };
            *wanted += 1;
        }
    }

    /// The pass of a part that `position` draws from.
    fn pass(&self, recent: &RecentPasses, number: usize, part: &Part, position: u64) -> Arc<Pass> {
        let recent = &mut *lock(recent);
        if let Some(pass) = recent.iter().flatten().find(|pass| pass.positions.contains(&position))
        {
            return Arc::clone(pass);
        }
        let drawn_by = |position: u64| self.wheel.count(number, ALL, position + 1);
        let pass = (drawn_by(position) - 1) / part.len();
        let (first, end) = (pass * part.len(), (pass + 1) * part.len());
        let back =
            least(position, |back| back == position || drawn_by(position - back - 1) <= first);
        let on = least(OVERALL_MASK + 1 - position, |on| drawn_by(position + on) > end);
        let positions = position - back..position + on;

        let mut start = 0u64;
        let shifts = (0..self.count).map(|lane| {
            let count = |end| self.wheel.count(number, (lane, self.count), end);
            let before = count(positions.start);
            let shift = start.wrapping_sub(before);
            start += count(positions.end) - before;
            shift
        });
        let shifts = shifts.collect();
        let key = keyed(part.key.expect("lanes are shuffled"), pass);
        let shards = ShardOrder::new(
            part.shards.clone(),
            key,
            (MAX_TOTALS / self.recent.len() as u64).max(16),
        );
        Arc::clone(recent[pass as usize % 2].insert(Arc::new(Pass {
            number: pass,
            positions,
            shards,
            shifts,
        })))
    }
}

/// The least number for which `holds`, or else `most`. It holds for all the later ones.
fn least(most: u64, holds: impl Fn(u64) -> bool) -> u64 {
    let (mut low, mut high) = (0, 0);
    while high < most && !holds(high) {
        (low, high) = (high + 1, (2 * high + 1).min(most));
    }
    while low < high {
        let middle = low + (high - low) / 2;
        if holds(middle) { high = middle } else { low = middle + 1 }
    }
    high
}
