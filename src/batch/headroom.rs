//! How much capacity to keep for a buffer whose size varies from batch to batch.
//!
//! Buffers that grew only on demand would grow at each new largest batch, ever more rarely
//! but for ever. So the first batches fix a size well above all of theirs, which is touched at once.

use crate::sys::Budget;

/// In the first so many batches, the capacity follows each new largest size. Later, a largest size
/// is forgotten once so many batches have not come near it.
const BATCHES: u64 = 64;
/// A forgotten size that comes again within so many batches is rare, but no accident. From then on,
/// it takes as many to forget one. Otherwise memory would rise and fall for ever.
const RECURRING_BATCHES: u64 = 4096;
/// Above this size, spare capacity costs more than growing later does.
const LARGEST: usize = 128 << 20;

#[derive(Debug, Default)]
pub(super) struct Headroom {
    batches: u64,
    /// The most bytes that have lately been needed, and the last batch that needed half as many.
    most: usize,
    most_batch: u64,
    capacity: usize,
    /// The last `most` that was forgotten, and its `most_batch`.
    forgotten: Option<(usize, u64)>,
    has_recurred: bool,
}

impl Headroom {
    /// Notes that a batch needs `len` bytes.
    pub fn note(&mut self, len: usize) {
        self.batches += 1;
        if let Some((most, batch)) = self.forgotten.take_if(|(most, _)| len >= *most / 2)
            && self.batches - batch < RECURRING_BATCHES
        {
            (self.most, self.capacity, self.has_recurred) = (self.most.max(most), 0, true);
        }
        let patience = if self.has_recurred { RECURRING_BATCHES } else { BATCHES };
        if len >= self.most / 2 {
            (self.most, self.most_batch) = (self.most.max(len), self.batches);
        } else if self.batches - self.most_batch >= patience {
            self.forgotten = Some((self.most, self.most_batch)).filter(|_| self.most <= LARGEST);
            self.has_recurred = false;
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
