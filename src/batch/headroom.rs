//! How much capacity to keep for a buffer whose size varies from batch to batch.
//!
//! Buffers that grew only on demand would grow at each new largest batch, ever more rarely
//! but for ever. So the first batches fix a size well above all of theirs, which is touched at once.

use crate::sys::Budget;

/// In the first so many batches, the capacity follows each new largest size. Later, a largest size
/// is forgotten once so many batches have not come near it.
const BATCHES: u64 = 64;
/// Above this size, spare capacity costs more than growing later does.
const LARGEST: usize = 128 << 20;

#[derive(Debug, Default)]
pub(super) struct Headroom {
    batches: u64,
    /// The most bytes that have lately been needed, and the last batch that needed half as many.
    most: usize,
    most_batch: u64,
    capacity: usize,
}

impl Headroom {
    /// Notes that a batch needs `len` bytes.
    pub fn note(&mut self, len: usize) {
        self.batches += 1;
        if len >= self.most / 2 {
            (self.most, self.most_batch) = (self.most.max(len), self.batches);
        } else if self.batches - self.most_batch >= BATCHES {
            (self.most, self.most_batch, self.capacity) = (len, self.batches, 0);
        }
        let with_slack = self.most.saturating_add(self.most / 2);
        if len > self.capacity
            || (self.batches <= BATCHES && with_slack - with_slack / 16 > self.capacity)
        {
            self.capacity = with_slack;
        }
    }

    /// The most bytes that have lately been needed.
    pub fn most(&self) -> usize {
        self.most
    }

    /// The size that such buffers should have, unless they are huge or memory is short.
    pub fn capacity(&self, budget: &Budget) -> Option<usize> {
        let affordable = |&capacity: &usize| budget.used() + capacity as u64 <= budget.limit() / 2;
        Some(self.capacity).filter(|&capacity| capacity <= LARGEST).filter(affordable)
    }
}
