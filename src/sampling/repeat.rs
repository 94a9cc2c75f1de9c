//! Repeated augmentation: each of another sampler's draws, several times running.

use std::sync::Arc;

use super::{CHUNK, Draw, Sampler};
use crate::types::keyed;

/// `inner` has `epoch_len / times` positions, rounded up.
pub(crate) struct Repeated {
    pub inner: Arc<dyn Sampler>,
    pub times: u64,
    pub epoch_len: u64,
}

impl Sampler for Repeated {
    fn epoch_len(&self) -> u64 {
        self.epoch_len
    }

    fn draw(&self, epoch: u64, positions: &[u64], draws: &mut [Draw]) {
        let inner = &mut [0; CHUNK][..positions.len()];
        inner
            .iter_mut()
            .zip(positions)
            .for_each(|(inner, position)| *inner = position / self.times);
        self.inner.draw(epoch, inner, draws);
        for (draw, position) in draws.iter_mut().zip(positions) {
            if let repeat @ 1.. = position % self.times {
                draw.occurrence = keyed(!draw.occurrence, repeat);
            }
        }
    }

    /// Each repeat counts as a lane, so that all the repeats of a lane lie side by side.
    fn lanes(&self) -> Option<u64> {
        self.inner.lanes()?.checked_mul(self.times)
    }

    fn lane_of(&self, epoch: u64, position: u64) -> u64 {
        let inner =
            self.inner.lane_of(epoch, position / self.times) % self.inner.lanes().unwrap_or(1);
        inner * self.times + position % self.times
    }
}
