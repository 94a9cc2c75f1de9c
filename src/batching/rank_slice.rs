//! The positions that one rank takes of a step.

use std::ops::Range;

use super::Ranks;
use crate::sampling::Sampler;

pub(super) struct RankSlice {
    /// The positions of all the ranks.
    step: Range<u64>,
    /// This rank's part of them.
    own: Range<u64>,
    /// The rows of the batch: those of `own`, and then padding.
    pub len: usize,
    /// The position that the first row of padding repeats.
    first_repeat: u64,
    epoch_len: u64,
    /// If there are lanes, the step is sorted by lane before it is sliced, so that each rank keeps
    /// to its own shards.
    lanes: Option<u64>,
    /// What is added to a position so that its remainder is its lane.
    lane_shift: u64,
}

impl RankSlice {
    /// Spreads `step` evenly over the ranks, and pads this one's part to `least_rows`.
    pub fn new(
        step: Range<u64>,
        ranks: Ranks,
        least_rows: u64,
        sampler: &dyn Sampler,
        epoch: u64,
    ) -> Self {
        let (Ranks { rank, world_size }, count) = (ranks, step.end - step.start);
        let (each, extra) = (count / world_size, count % world_size);
        let (start, own) =
            (step.start + rank * each + rank.min(extra), each + u64::from(rank < extra));
        let (len, epoch_len, lanes) = (own.max(least_rows), sampler.epoch_len(), sampler.lanes());
        let first_repeat = (rank * (len - own)).checked_rem(epoch_len).unwrap_or(0);
        let shift = |lanes| {
            (sampler.lane_of(epoch, step.start) % lanes + lanes - step.start % lanes) % lanes
        };
        let (own, lane_shift) = (start..start + own, lanes.map_or(0, shift));
        Self { step, own, len: len as usize, first_repeat, epoch_len, lanes, lane_shift }
    }

    /// Just these positions, padded to `least_rows`.
    pub fn whole(own: Range<u64>, least_rows: u64, sampler: &dyn Sampler) -> Self {
        Self::new(own, Ranks::ALONE, least_rows, sampler, 0)
    }

    /// Fills `positions` with those of the rows from `first` on.
    #[inline]
    pub fn positions(&self, first: usize, positions: &mut [u64]) {
        let (Self { step, own, .. }, rows) = (self, positions.iter_mut().zip(first as u64..));
        match self.lanes {
            None => rows.for_each(|(position, row)| {
                *position = match (own.start + row).checked_sub(own.end) {
                    None => own.start + row,
                    Some(beyond) => (self.first_repeat + beyond) % self.epoch_len,
                }
            }),
            // Padding repeats what this step has, so that it needs no other shard.
            Some(lanes) => rows.for_each(|(position, row)| {
                let at = row
                    .checked_rem(own.end - own.start)
                    .map_or(step.end - 1, |row| own.start + row);
                let shifted = step.start + self.lane_shift..step.end + self.lane_shift;
                *position = sorted_by_lane(lanes, &shifted, at - step.start) - self.lane_shift;
            }),
        }
    }

    #[inline]
    pub fn own_rows(&self) -> usize {
        (self.own.end - self.own.start) as usize
    }
}

/// The `nth` of a step's positions, when they are sorted by `position % lanes`.
fn sorted_by_lane(lanes: u64, step: &Range<u64>, mut nth: u64) -> u64 {
    let (each, extra) = ((step.end - step.start) / lanes, (step.end - step.start) % lanes);
    // The `extra` lanes from `first` on, wrapping round, have one position more than the others.
    let (first, round) = (step.start % lanes, step.start / lanes);
    let (wrapped, end) = ((first + extra).saturating_sub(lanes), (first + extra).min(lanes));
    for (group, count) in
        [(0..wrapped, each + 1), (wrapped..first, each), (first..end, each + 1), (end..lanes, each)]
    {
        let in_group = (group.end - group.start) * count;
        if nth < in_group {
            let lane = group.start + nth / count;
            return (round + u64::from(lane < first) + nth % count) * lanes + lane;
        }
        nth -= in_group;
    }
    unreachable!("the step has that many positions")
}

/// About how many lanes the same `rows` neighbouring rows of each step draw from in an epoch. That
/// is more than their share unless a step's size, `stride`, is a multiple or a divisor of `lanes`.
pub(crate) fn lanes_drawn(lanes: u64, stride: u64, rows: u64) -> u64 {
    let drawn = if stride < lanes {
        (lanes / common_divisor(lanes, stride)).saturating_mul(rows)
    } else {
        // The lanes that have one position more take turns, which moves the others to and fro.
        let drift = (stride % lanes).saturating_mul(lanes - stride % lanes);
        rows.saturating_mul(lanes).saturating_add(drift).div_ceil(stride)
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
    fn a_step_is_sorted_by_lane() {
        for (lanes, start, len) in
            (1..8).flat_map(|l| (0..9).flat_map(move |s| (1..20).map(move |n| (l, s, n))))
        {
            let step = start..start + len;
            let mut sorted: Vec<_> = step.clone().collect();
            sorted.sort_by_key(|position| position % lanes);
            assert!((0..len).map(|nth| sorted_by_lane(lanes, &step, nth)).eq(sorted));
        }
    }
}
