//! What is saved with a checkpoint, to go on from there.

use serde::{Deserialize, Serialize};

use crate::order::Position;
use crate::plan::Spec;
use crate::types::{Error, Result, keyed};

const VERSION: u64 = 1;

/// A place in a run: four JSON numbers, which are the same on every rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct State {
    version: u64,
    fingerprint: u64,
    epoch: u64,
    /// How many of the epoch's records all the ranks together have taken.
    offset: u64,
}

/// What a state is tied to: the records and their order, but not the ops. It has 53 bits, so that
/// every JSON reader keeps it whole.
pub(super) fn fingerprint(spec: &Spec) -> u64 {
    let seed = if spec.settings.shuffle { spec.settings.seed } else { 0 };
    let order = keyed(keyed(spec.data.fingerprint(), spec.settings.shuffle.into()), seed);
    let lanes = spec.settings.lanes(&spec.data).filter(|&lanes| lanes > 0);
    lanes.map_or(order, |lanes| keyed(order, lanes)) >> 11
}

impl State {
    /// The epoch that the next batch belongs to.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub(super) fn new(fingerprint: u64, Position { epoch, offset }: Position) -> Self {
        Self { version: VERSION, fingerprint, epoch, offset }
    }

    pub(super) fn position(&self, fingerprint: u64, records: u64) -> Result<Position> {
        if self.version != VERSION {
            let cause = format!("the state is of version {}, not {VERSION}", self.version);
            return Err(Error::spec(cause).remedy("Upgrade flatbatch."));
        }
        if self.fingerprint != fingerprint || self.offset > records {
            return Err(Error::spec(
                "the state was saved with another dataset, selection, shuffle, seed or lanes",
            )
            .remedy("Use the same ones, or call set_epoch() to start an epoch afresh."));
        }
        Ok(Position { epoch: self.epoch, offset: self.offset })
    }
}
