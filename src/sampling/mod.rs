//! Which record each position of an epoch draws.
//!
//! A saved state means the same order for ever, so no sampler's arithmetic may ever change.

mod alias;
mod classes;
mod epoch_size;
mod key_table;
mod lanes;
mod listed;
mod mix;
mod repeat;
mod shard_order;
mod shuffled;
mod weighted;

pub(crate) use classes::{Balanced, Groups};
pub(crate) use epoch_size::Resized;
pub(crate) use key_table::{BadKeys, KeyKind, KeyTable, UNKNOWN};
pub(crate) use lanes::Lanes;
pub(crate) use listed::Listed;
pub(crate) use mix::Mixed;
pub(crate) use repeat::Repeated;
pub(crate) use shuffled::Shuffled;
pub(crate) use weighted::Weighted;

use crate::types::keyed;

/// The most positions that are drawn at once.
pub(crate) const CHUNK: usize = 128;

/// An order of records: a pure function of the epoch and the position in it. It keeps no state, so
/// every rank computes the same order, and a run can resume anywhere.
pub(crate) trait Sampler: Send + Sync {
    /// The positions in an epoch, over all ranks.
    fn epoch_len(&self) -> u64;

    /// Fills `draws` with what each of `positions` draws in `epoch`. There are at most [`CHUNK`].
    fn draw(&self, epoch: u64, positions: &[u64], draws: &mut [Draw]);

    /// The number of lanes, if the positions draw from them in turn, and each lane reads one shard
    /// at a time. A batcher then gives each rank lanes of its own.
    fn lanes(&self) -> Option<u64> {
        None
    }

    /// A number whose remainder by [`lanes`](Self::lanes) is the lane of `position`.
    fn lane_of(&self, _epoch: u64, position: u64) -> u64 {
        position
    }

    /// The length of the runs that must stay in one batch, if there are any.
    fn run_len(&self) -> Option<u64> {
        None
    }
}

/// What a position draws.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Draw {
    /// The record's index in the dataset.
    pub index: u64,
    /// Tells apart the draws of one record in an epoch, so that each is augmented differently.
    pub occurrence: u64,
}

impl Draw {
    fn once(index: u64) -> Self {
        Self { index, occurrence: 0 }
    }
}

/// The records in their stored order, so many of them.
pub(crate) struct Stored(pub u64);

impl Sampler for Stored {
    fn epoch_len(&self) -> u64 {
        self.0
    }

    fn draw(&self, _epoch: u64, positions: &[u64], draws: &mut [Draw]) {
        draws.iter_mut().zip(positions).for_each(|(draw, &position)| *draw = Draw::once(position));
    }
}

/// The independent streams of random numbers that a seed gives each epoch.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Order = 0,
    SampleOps = 1,
    BatchOps = 2,
    Batches = 3,
}

impl Stream {
    pub fn key(self, seed: u64, epoch: u64) -> u64 {
        keyed(keyed(seed, epoch), self as u64)
    }
}
