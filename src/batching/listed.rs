//! Epochs whose order the caller gives, one epoch at a time. The order is this rank's own.

use std::sync::{Arc, Mutex};

use super::{BatchPlan, Batcher, Position, RankSlice, RowPositions};
use crate::sampling::{Sampler, Stored};
use crate::sys::MappedFile;
use crate::types::lock;

/// Hands each call to the batcher of its epoch. An epoch that has not been given has no steps.
pub(crate) struct ListedBatcher {
    /// The latest two, since the next epoch may be given while one is running.
    epochs: Mutex<Vec<(u64, Arc<dyn Batcher>)>>,
    most_rows: usize,
}

impl ListedBatcher {
    pub fn new(most_rows: usize) -> Self {
        Self { epochs: Mutex::default(), most_rows }
    }

    pub fn set(&self, epoch: u64, batcher: Arc<dyn Batcher>) {
        let epochs = &mut *lock(&self.epochs);
        epochs.retain(|&(other, _)| other != epoch);
        epochs.insert(0, (epoch, batcher));
        epochs.truncate(2);
    }

    fn of(&self, epoch: u64) -> Option<Arc<dyn Batcher>> {
        lock(&self.epochs).iter().find(|entry| entry.0 == epoch).map(|entry| Arc::clone(&entry.1))
    }
}

impl Batcher for ListedBatcher {
    fn plan(&self, position: Position) -> BatchPlan {
        match self.of(position.epoch).filter(|own| own.has_step(position)) {
            Some(own) => own.plan(position),
            // The epoch was replaced while its shards were being planned ahead.
            None => {
                let rows = RowPositions::Slice(RankSlice::whole(0..0, 0, &Stored(0)));
                BatchPlan::new([position, position.next_epoch()], 0, 0, Arc::new(Stored(0)), rows)
            }
        }
    }

    fn steps_from(&self, position: Position) -> u64 {
        self.of(position.epoch).map_or(0, |own| own.steps_from(position))
    }

    fn has_step(&self, position: Position) -> bool {
        self.of(position.epoch).is_some_and(|own| own.has_step(position))
    }

    fn start_of(&self, epoch: u64, step: u64) -> Option<Position> {
        if step == 0 {
            Some(Position { epoch, offset: 0 })
        } else {
            self.of(epoch)?.start_of(epoch, step)
        }
    }

    fn most_rows(&self) -> usize {
        self.most_rows
    }

    fn epoch_len(&self) -> u64 {
        u64::MAX
    }

    fn normalised(&self, position: Position) -> Position {
        self.of(position.epoch).map_or(position, |own| own.normalised(position))
    }
}

/// One epoch's batches as the caller lists them. An offset counts batches.
pub(crate) struct ListedBatches {
    pub sampler: Arc<dyn Sampler>,
    /// A `u64` for each batch: the position after its last.
    pub ends: MappedFile,
    pub seed: u64,
    pub rank: u64,
}

impl ListedBatches {
    /// The rows of each batch, or 0 where the ends do not rise.
    pub fn sizes(&self) -> impl Iterator<Item = u64> {
        let ends = self.ends.words();
        ends.iter().zip([&0].into_iter().chain(ends)).map(|(end, start)| end.saturating_sub(*start))
    }
}

impl Batcher for ListedBatches {
    fn plan(&self, position: Position) -> BatchPlan {
        let (ends, batch) = (self.ends.words(), position.offset as usize);
        let own = batch.checked_sub(1).map_or(0, |before| ends[before])..ends[batch];
        let rows = RowPositions::Slice(RankSlice::whole(own, 0, &*self.sampler));
        let next = self.normalised(Position { offset: position.offset + 1, ..position });
        BatchPlan::new([position, next], self.seed, self.rank, Arc::clone(&self.sampler), rows)
    }

    fn steps_from(&self, position: Position) -> u64 {
        self.epoch_len().saturating_sub(position.offset)
    }

    fn start_of(&self, epoch: u64, step: u64) -> Option<Position> {
        (step <= self.epoch_len()).then_some(Position { epoch, offset: step })
    }

    fn most_rows(&self) -> usize {
        self.sizes().max().unwrap_or(0) as usize
    }

    fn epoch_len(&self) -> u64 {
        self.ends.words().len() as u64
    }
}
