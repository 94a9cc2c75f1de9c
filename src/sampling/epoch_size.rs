//! Epochs of a chosen length, cut from another sampler's epochs laid end to end.

use std::sync::Arc;

use super::{CHUNK, Draw, Sampler};
use crate::types::keyed;

/// The epochs of `inner`, which must not be empty, are called passes here.
pub(crate) struct Resized {
    pub inner: Arc<dyn Sampler>,
    pub epoch_len: u64,
}

impl Resized {
    /// The pass that a position falls in, and its position there.
    fn place(&self, epoch: u64, position: u64) -> (u64, u64) {
        let overall = u128::from(epoch) * u128::from(self.epoch_len) + u128::from(position);
        let pass_len = u128::from(self.inner.epoch_len());
        ((overall / pass_len) as u64, (overall % pass_len) as u64)
    }
}

impl Sampler for Resized {
    fn epoch_len(&self) -> u64 {
        self.epoch_len
    }

    fn draw(&self, epoch: u64, mut positions: &[u64], mut draws: &mut [Draw]) {
        let (pass_len, mut inner) = (self.inner.epoch_len(), [0; CHUNK]);
        while let Some(&first) = positions.first() {
            let (pass, start) = self.place(epoch, first);
            let moved =
                positions.iter().map(|position| position.wrapping_sub(first).wrapping_add(start));
            let in_pass = inner.iter_mut().zip(moved.take_while(|&moved| moved < pass_len));
            let count = in_pass.map(|(inner, moved)| *inner = moved).count();
            let (own, later) = draws.split_at_mut(count);
            self.inner.draw(pass, &inner[..count], own);
            if pass != epoch {
                own.iter_mut().for_each(|draw| draw.occurrence = keyed(pass, draw.occurrence));
            }
            (positions, draws) = (&positions[count..], later);
        }
    }

    fn lanes(&self) -> Option<u64> {
        self.inner.lanes()
    }

    fn lane_of(&self, epoch: u64, position: u64) -> u64 {
        let (pass, position) = self.place(epoch, position);
        self.inner.lane_of(pass, position)
    }
}
