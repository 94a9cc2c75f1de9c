//! How an epoch is cut into steps, and a step among the ranks.

use std::ops::Range;

/// A point in the run. It counts records, not steps, so it holds at any batch size or world size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position {
    pub epoch: u64,
    /// How many of the epoch's records all the ranks together have taken.
    pub offset: u64,
}

impl Position {
    pub fn next_epoch(self) -> Self {
        Self { epoch: self.epoch.wrapping_add(1), offset: 0 }
    }
}

/// What becomes of a last step that is not full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tail {
    Keep,
    Drop,
    Pad,
}

/// One rank's view of the steps. `batch_size * world_size` fits in a `u64`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    pub records: u64,
    pub batch_size: u64,
    pub rank: u64,
    pub world_size: u64,
    pub tail: Tail,
}

/// The positions that one rank takes in one step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Share {
    /// The positions of all the ranks.
    pub step: Range<u64>,
    own: Range<u64>,
    /// The rows of the batch: those of `own`, and then padding.
    pub rows: usize,
    first_repeat: u64,
    records: u64,
}

impl Share {
    /// The position that `row` draws.
    #[inline]
    pub fn position(&self, row: usize) -> u64 {
        match self.own.start + row as u64 {
            position if position < self.own.end => position,
            beyond => (self.first_repeat + (beyond - self.own.end)) % self.records,
        }
    }

    /// Which of the step's slots `row` draws, where the step is sorted before it is sliced. Padding
    /// then repeats what this step has, so that it needs no other shard.
    #[inline]
    pub fn slot(&self, row: usize) -> u64 {
        match (row as u64).checked_rem(self.own.end - self.own.start) {
            Some(row) => self.own.start - self.step.start + row,
            None => self.step.end - self.step.start - 1,
        }
    }

    #[inline]
    pub fn is_padding(&self, row: usize) -> bool {
        self.own.start + row as u64 >= self.own.end
    }
}

impl Schedule {
    /// The records in a full step of all the ranks.
    pub fn stride(&self) -> u64 {
        self.batch_size * self.world_size
    }

    /// The steps from `offset` to the epoch's end, which are the same for every rank.
    pub fn steps_from(&self, offset: u64) -> u64 {
        let left = self.records.saturating_sub(offset);
        if self.tail == Tail::Drop { left / self.stride() } else { left.div_ceil(self.stride()) }
    }

    /// `position` itself, or the next epoch's start if no step is left there.
    pub fn settle(&self, position: Position) -> Position {
        let spent = position.offset > 0 && self.steps_from(position.offset) == 0;
        if spent { position.next_epoch() } else { position }
    }

    /// Where the step after the one at `position` begins.
    pub fn after(&self, position: Position) -> Position {
        self.settle(Position { offset: position.offset.saturating_add(self.stride()), ..position })
    }

    /// This rank's part of the step at `offset`. A short step is spread evenly.
    pub fn share(&self, offset: u64) -> Share {
        let step = (self.records - offset).min(self.stride());
        let (each, extra) = (step / self.world_size, step % self.world_size);
        let start = offset + self.rank * each + self.rank.min(extra);
        let own = each + u64::from(self.rank < extra);
        let rows = if self.tail == Tail::Pad { self.batch_size } else { own.max(1) };
        let first_repeat = self.rank * (rows - own) % self.records;
        let (step, own) = (offset..offset + step, start..start + own);
        Share { step, own, rows: rows as usize, first_repeat, records: self.records }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranks_take_equal_steps_and_together_each_position_once() {
        let sizes = (1..30).flat_map(|n| (1..6).flat_map(move |b| (1..6).map(move |w| (n, b, w))));
        for (records, batch_size, world_size) in sizes {
            for tail in [Tail::Keep, Tail::Drop, Tail::Pad] {
                let rank = |rank| Schedule { records, batch_size, rank, world_size, tail };
                let (mut seen, mut position) = (Vec::new(), Position::default());
                for _ in 0..rank(0).steps_from(0) {
                    assert_eq!(position.epoch, 0);
                    for share in (0..world_size).map(|r| rank(r).share(position.offset)) {
                        assert!(share.rows >= 1);
                        assert!(tail == Tail::Keep || share.rows as u64 == batch_size);
                        assert!((0..share.rows).all(|row| share.position(row) < records));
                        let own = (0..share.rows).filter(|&row| !share.is_padding(row));
                        seen.extend(own.map(|row| share.position(row)));
                    }
                    position = rank(0).after(position);
                }
                let dropped = if tail == Tail::Drop { records % rank(0).stride() } else { 0 };
                assert!(seen.iter().copied().eq(0..records - dropped));
                assert!(seen.is_empty() || position == Position { epoch: 1, offset: 0 });
            }
        }
    }
}
