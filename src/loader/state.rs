//! What is saved with a checkpoint, to go on from there.

use serde::{Deserialize, Serialize};

use crate::batching::Position;
use crate::types::{Error, Result};

const VERSION: u64 = 1;

/// A position in a run: four JSON numbers, which are the same on every rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct State {
    version: u64,
    fingerprint: u64,
    epoch: u64,
    /// How far all the ranks together have got in the epoch, as [`Position::offset`] counts it.
    offset: u64,
}

impl State {
    /// The epoch that the next batch belongs to.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub(super) fn new(fingerprint: u64, Position { epoch, offset }: Position) -> Self {
        Self { version: VERSION, fingerprint, epoch, offset }
    }

    pub(super) fn position(&self, fingerprint: u64, epoch_len: u64) -> Result<Position> {
        if self.version != VERSION {
            let cause = format!("the state is of version {}, not {VERSION}", self.version);
            return Err(Error::spec(cause).remedy("Upgrade flatbatch."));
        }
        if self.fingerprint != fingerprint || self.offset > epoch_len {
            return Err(Error::spec(
                "the state was saved with another dataset, selection, shuffle, seed or lanes, or with \
                 other weights, epoch_size, sampler or batcher",
            )
            .remedy("Use the same ones, or call set_epoch() to start an epoch afresh."));
        }
        Ok(Position { epoch: self.epoch, offset: self.offset })
    }
}
