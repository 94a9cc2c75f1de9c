//! How the positions of an epoch are cut into steps, and each step among the ranks.

mod fixed;
mod listed;
mod rank_slice;
mod window;
mod windowed;

use std::sync::Arc;

pub(crate) use fixed::{FixedBatcher, Tail};
pub(crate) use listed::{ListedBatcher, ListedBatches};
use rank_slice::RankSlice;
pub(crate) use rank_slice::lanes_drawn;
pub(crate) use window::Cut;
use window::WindowRows;
pub(crate) use windowed::{WindowRule, WindowedBatcher};

use crate::sampling::{self, Draw, Sampler, Stream};
use crate::types::keyed;

/// A point in the run. It counts records, not steps, so it holds at any batch size or world size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position {
    pub epoch: u64,
    /// How many of the epoch's positions all the ranks together have taken. A batcher that sorts
    /// positions counts batches instead, from the start of a window.
    pub offset: u64,
}

impl Position {
    pub fn next_epoch(self) -> Self {
        Self { epoch: self.epoch.wrapping_add(1), offset: 0 }
    }
}

/// This process among those that share each epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ranks {
    pub rank: u64,
    pub world_size: u64,
}

impl Ranks {
    pub const ALONE: Self = Self { rank: 0, world_size: 1 };
}

/// Groups a [`Sampler`]'s positions into batches. Like a sampler, it is a pure function, and all
/// but the rows of a plan are the same on every rank.
pub(crate) trait Batcher: Send + Sync {
    /// This rank's batch in the step that begins at `position`, where a step must be left.
    fn plan(&self, position: Position) -> BatchPlan;

    /// The steps from `position` to the end of its epoch.
    fn steps_from(&self, position: Position) -> u64;

    /// Whether a step begins at `position`. Override it where counting them all is slow.
    fn has_step(&self, position: Position) -> bool {
        self.steps_from(position) > 0
    }

    /// Where `step` of `epoch` begins, or the epoch ends. `None` if it has fewer steps.
    fn start_of(&self, epoch: u64, step: u64) -> Option<Position>;

    /// The most rows in any batch.
    fn most_rows(&self) -> usize;

    /// The most that a saved [`Position::offset`] can be.
    fn epoch_len(&self) -> u64;

    /// `position` itself, or the next epoch's start if no step is left there.
    fn normalised(&self, position: Position) -> Position {
        let is_spent = position.offset > 0 && !self.has_step(position);
        if is_spent { position.next_epoch() } else { position }
    }
}

/// All that a sample depends on, besides its ops.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SampleKey {
    /// The record's index in the dataset.
    pub index: u64,
    /// Made from the seed, the epoch and the occurrence. Each op adds the index and its own key.
    pub rng_key: u64,
    /// False in a row that only fills the batch up, or stands in for a bad record.
    pub valid: bool,
}

impl SampleKey {
    /// For work on a record outside any epoch, such as computing its key.
    pub fn of_record(index: u64) -> Self {
        Self { index, rng_key: 0, valid: true }
    }
}

/// One rank's batch: which record goes in each row. It is all that the workers and the readers
/// know of the order. Rows are computed when they are asked for, so it has no list of them.
pub(crate) struct BatchPlan {
    pub position: Position,
    /// Where the step after it begins.
    pub next: Position,
    /// The RNG key of ops that work on the whole batch.
    pub batch_rng_key: u64,
    epoch_rng_key: u64,
    sampler: Arc<dyn Sampler>,
    rows: RowPositions,
}

/// The position in each row of a batch.
enum RowPositions {
    Slice(RankSlice),
    Sorted(WindowRows),
}

impl BatchPlan {
    /// The most rows that [`draw`](Self::draw) takes at once.
    pub const CHUNK: usize = sampling::CHUNK;

    /// `steps` are where this step and the next one begin.
    fn new(
        steps: [Position; 2],
        seed: u64,
        rank: u64,
        sampler: Arc<dyn Sampler>,
        rows: RowPositions,
    ) -> Self {
        let [position @ Position { epoch, offset }, next] = steps;
        let batch_rng_key = keyed(keyed(Stream::BatchOps.key(seed, epoch), offset), rank);
        let epoch_rng_key = Stream::SampleOps.key(seed, epoch);
        Self { position, next, batch_rng_key, epoch_rng_key, sampler, rows }
    }

    pub fn rows(&self) -> usize {
        match &self.rows {
            RowPositions::Slice(slice) => slice.len,
            RowPositions::Sorted(sorted) => sorted.len,
        }
    }

    /// The rows before the padding.
    #[inline]
    pub fn own_rows(&self) -> usize {
        match &self.rows {
            RowPositions::Slice(slice) => slice.own_rows(),
            RowPositions::Sorted(sorted) => sorted.own_rows,
        }
    }

    /// The indices to try in place of a bad record in `row`, if a batch's rows must be alike.
    pub fn stand_ins(&self, row: usize, most: usize) -> Option<Vec<u64>> {
        let RowPositions::Sorted(sorted) = &self.rows else { return None };
        let positions = sorted.stand_ins(row, most.min(Self::CHUNK / 2));
        let mut draws = vec![Draw::default(); positions.len()];
        self.sampler.draw(self.position.epoch, &positions, &mut draws);
        Some(draws.iter().map(|draw| draw.index).collect())
    }

    /// Fills `draws` with the records of the rows from `first` on.
    #[inline]
    pub fn draw(&self, first: usize, draws: &mut [Draw]) {
        let positions = &mut [0; Self::CHUNK][..draws.len()];
        match &self.rows {
            RowPositions::Slice(slice) => slice.positions(first, positions),
            RowPositions::Sorted(sorted) => sorted.positions(first, positions),
        }
        self.sampler.draw(self.position.epoch, positions, draws);
    }

    /// The key of the sample in `row`, which has drawn this record.
    #[inline]
    pub fn sample_key(&self, row: usize, Draw { index, occurrence }: Draw) -> SampleKey {
        let rng_key = match occurrence {
            0 => self.epoch_rng_key,
            _ => keyed(self.epoch_rng_key, occurrence),
        };
        SampleKey { index, rng_key, valid: row < self.own_rows() }
    }
}
