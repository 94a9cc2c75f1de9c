//! The order of each epoch, and the places that it gives a rank's rows.

use std::sync::{Arc, Mutex};

use super::lanes::Lanes;
use super::{Permutation, Position, Share};
use crate::source::Grouping;
use crate::types::{keyed, lock};

/// What the keys of an epoch's order and of its draws are told apart by.
const ORDER: u64 = 0;
const DRAWS: u64 = 1;
const BATCH_DRAWS: u64 = 2;

/// The orders of all epochs.
pub(crate) struct Order {
    pub grouping: Arc<Grouping>,
    seed: u64,
    /// `None` keeps the stored order, and 0 is a full shuffle.
    pub lanes: Option<u64>,
    /// The epochs that are being made, handed out or looked ahead at.
    recent: Mutex<[Option<Numbered>; 4]>,
}

type Numbered = (u64, Arc<Lanes>);

/// The order of one epoch.
pub(crate) enum EpochOrder {
    Stored,
    Shuffled(Permutation),
    Lanes(Arc<Lanes>),
}

impl Order {
    pub fn new(grouping: Grouping, seed: u64, lanes: Option<u64>) -> Self {
        Self { grouping: Arc::new(grouping), seed, lanes, recent: Mutex::default() }
    }

    /// The key of an epoch's random draws.
    pub fn draws(&self, epoch: u64) -> u64 {
        keyed(keyed(self.seed, epoch), DRAWS)
    }

    /// The key of the draws that are made for a whole batch.
    pub fn batch_draws(&self, step: Position, rank: u64) -> u64 {
        [step.epoch, BATCH_DRAWS, step.offset, rank].into_iter().fold(self.seed, keyed)
    }

    pub fn of(&self, epoch: u64) -> EpochOrder {
        let key = keyed(keyed(self.seed, epoch), ORDER);
        match self.lanes {
            None => EpochOrder::Stored,
            Some(0) => EpochOrder::Shuffled(Permutation::new(self.grouping.places(), key)),
            Some(lanes) => {
                let slot = &mut lock(&self.recent)[epoch as usize % 4];
                slot.take_if(|(held, _)| *held != epoch);
                let made = || (epoch, Arc::new(Lanes::new(&self.grouping, lanes, key)));
                EpochOrder::Lanes(Arc::clone(&slot.get_or_insert_with(made).1))
            }
        }
    }
}

impl EpochOrder {
    /// The places of the rows of `share` from `first` on.
    #[inline]
    pub fn places(&self, share: &Share, first: usize, places: &mut [u64]) {
        let rows = places.iter_mut().zip(first..);
        if let Self::Lanes(lanes) = self {
            rows.for_each(|(place, row)| *place = share.slot(row));
            return lanes.apply(&share.step, places);
        }
        rows.for_each(|(place, row)| *place = share.position(row));
        if let Self::Shuffled(permutation) = self {
            permutation.apply(places);
        }
    }
}
