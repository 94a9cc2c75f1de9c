//! Steps of `batch_size` rows on each rank.

use std::sync::Arc;

use super::{BatchPlan, Batcher, Position, RankSlice, Ranks, RowPositions};
use crate::sampling::Sampler;

/// What becomes of a last step that is not full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tail {
    Keep,
    Drop,
    Pad,
}

/// `batch_size * world_size` must fit in a `u64`.
pub(crate) struct FixedBatcher {
    pub sampler: Arc<dyn Sampler>,
    pub seed: u64,
    pub batch_size: u64,
    pub ranks: Ranks,
    pub tail: Tail,
}

impl FixedBatcher {
    /// The positions in a full step of all the ranks.
    fn stride(&self) -> u64 {
        self.batch_size * self.ranks.world_size
    }
}

impl Batcher for FixedBatcher {
    fn plan(&self, position: Position) -> BatchPlan {
        let (sampler, len) = (Arc::clone(&self.sampler), self.epoch_len());
        let end = position.offset.saturating_add(self.stride()).min(len);
        // A rank without a position of its own repeats one, so that it takes the step too.
        let least_rows = if self.tail == Tail::Pad { self.batch_size } else { 1 };
        let rows = match sampler.run_len() {
            None => RankSlice::new(
                position.offset..end,
                self.ranks,
                least_rows,
                &*sampler,
                position.epoch,
            ),
            // Spreading a last step evenly would cut the runs.
            Some(run_len) => {
                let edge =
                    |rank: u64| position.offset.saturating_add(rank * self.batch_size).min(end);
                let own = edge(self.ranks.rank)..edge(self.ranks.rank + 1);
                RankSlice::whole(own, least_rows.max(run_len), &*sampler)
            }
        };
        let next = self.normalised(Position { offset: end, ..position });
        BatchPlan::new(
            [position, next],
            self.seed,
            self.ranks.rank,
            sampler,
            RowPositions::Slice(rows),
        )
    }

    fn steps_from(&self, position: Position) -> u64 {
        let left = self.epoch_len().saturating_sub(position.offset);
        if self.tail == Tail::Drop { left / self.stride() } else { left.div_ceil(self.stride()) }
    }

    fn start_of(&self, epoch: u64, step: u64) -> Option<Position> {
        let offset = step.saturating_mul(self.stride()).min(self.epoch_len());
        (step <= self.steps_from(Position { epoch, offset: 0 }))
            .then_some(Position { epoch, offset })
    }

    fn most_rows(&self) -> usize {
        let available = if self.tail == Tail::Pad { u64::MAX } else { self.epoch_len() };
        self.batch_size.min(available) as usize
    }

    fn epoch_len(&self) -> u64 {
        self.sampler.epoch_len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sampling::{Draw, Stored};

    #[test]
    fn the_ranks_take_equal_steps_and_together_each_position_once() {
        let sizes = (1..30).flat_map(|n| (1..6).flat_map(move |b| (1..6).map(move |w| (n, b, w))));
        for (records, batch_size, world_size) in sizes {
            for tail in [Tail::Keep, Tail::Drop, Tail::Pad] {
                let batcher = |rank| {
                    let (sampler, ranks) = (Arc::new(Stored(records)), Ranks { rank, world_size });
                    FixedBatcher { sampler, seed: 0, batch_size, ranks, tail }
                };
                let (mut seen, mut position) = (Vec::new(), Position::default());
                for _ in 0..batcher(0).steps_from(position) {
                    assert_eq!(position.epoch, 0);
                    for plan in (0..world_size).map(|rank| batcher(rank).plan(position)) {
                        assert!(plan.rows() >= 1);
                        assert!(tail == Tail::Keep || plan.rows() as u64 == batch_size);
                        let mut draws = vec![Draw::default(); plan.rows()];
                        plan.draw(0, &mut draws);
                        assert!(draws.iter().all(|draw| draw.index < records));
                        let keys = (0..).zip(draws).map(|(row, draw)| plan.sample_key(row, draw));
                        seen.extend(keys.filter(|key| key.valid).map(|key| key.index));
                    }
                    position = batcher(0).plan(position).next;
                }
                let dropped = if tail == Tail::Drop { records % batcher(0).stride() } else { 0 };
                assert!(seen.iter().copied().eq(0..records - dropped));
                assert!(seen.is_empty() || position == Position { epoch: 1, offset: 0 });
            }
        }
    }
}
