//! How much room to keep for a buffer whose size varies from batch to batch.
//!
//! Buffers that grew only on demand would take a step up at each new record size, ever more rarely
//! but for ever. So the first batches fix a size well above all of theirs, which is touched at once.

use crate::sys::Budget;

/// The batches in which the room follows every new record, and after which a record is forgotten
/// if no batch has come near it.
const BATCHES: u64 = 64;
/// Above this, room to spare costs more than a late step does.
const LARGEST: usize = 128 << 20;

#[derive(Debug, Default)]
pub(super) struct Headroom {
    batches: u64,
    /// The most bytes that have lately been needed, and the last batch that needed half as many.
    most: usize,
    most_batch: u64,
    room: usize,
}

impl Headroom {
    /// Notes that a batch needs `len` bytes.
    pub fn note(&mut self, len: usize) {
        self.batches += 1;
        if len >= self.most / 2 {
            (self.most, self.most_batch) = (self.most.max(len), self.batches);
        } else if self.batches - self.most_batch >= BATCHES {
            (self.most, self.most_batch, self.room) = (len, self.batches, 0);
        }
        let roomy = self.most.saturating_add(self.most / 2);
        if len > self.room || (self.batches <= BATCHES && roomy - roomy / 16 > self.room) {
            self.room = roomy;
        }
    }

    /// The most bytes that have lately been needed.
    pub fn most(&self) -> usize {
        self.most
    }

    /// The size that such buffers should have, unless they are huge or memory is short.
    pub fn room(&self, budget: &Budget) -> Option<usize> {
        let affordable = |&room: &usize| budget.used() + room as u64 <= budget.limit() / 2;
        Some(self.room).filter(|&room| room <= LARGEST).filter(affordable)
    }
}
