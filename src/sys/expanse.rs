//! Bump space for large buffers, mapped straight from the system.
//!
//! The C allocator would keep such buffers for each thread after they are freed, and the process
//! would then hold several times what its budget counts.

use std::ptr::NonNull;
use std::sync::Arc;

use super::{Budget, OutOfMemory, Pages};

const CACHE_LINE: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Expanse {
    /// The last one is being filled. Once warm, it is the only one.
    mappings: Vec<Pages>,
    /// The bytes taken from the last mapping, and from all.
    filled: usize,
    taken: usize,
    /// The most that has been out at once since the last reset.
    peak: usize,
    /// The size at which one mapping would have been enough so far.
    enough: usize,
}

impl Expanse {
    /// `len` bytes that begin on a cache line, and stay in place until the next reset.
    pub fn take(&mut self, len: usize, budget: &Arc<Budget>) -> Result<NonNull<u8>, OutOfMemory> {
        let len = len.next_multiple_of(CACHE_LINE);
        if self.mappings.last().is_none_or(|last| last.size() - self.filled < len) {
            // One that is too small and holds nothing yet must not take up the limit.
            self.mappings.pop_if(|_| self.filled == 0);
            let roomy = len.max(self.enough.saturating_sub(self.taken)).max(self.taken / 4);
            self.mappings.push(Pages::new(roomy, budget).or_else(|_| Pages::new(len, budget))?);
            self.filled = 0;
        }
        let start = self.mappings[self.mappings.len() - 1].start().wrapping_add(self.filled);
        self.filled += len;
        self.taken += len;
        self.peak = self.peak.max(self.taken);
        Ok(NonNull::new(start).expect("a mapping is not at address 0"))
    }

    /// Lets the next `take` use these bytes again, if they were the last to be taken.
    pub fn give_back(&mut self, start: *const u8, len: usize) {
        let len = len.next_multiple_of(CACHE_LINE);
        let Some((last, filled)) = self.mappings.last().zip(self.filled.checked_sub(len)) else {
            return;
        };
        if std::ptr::eq(last.start().wrapping_add(filled), start) {
            (self.filled, self.taken) = (filled, self.taken - len);
        }
    }

    pub fn size(&self) -> usize {
        self.mappings.iter().map(Pages::size).sum()
    }

    pub fn peak(&self) -> usize {
        self.peak
    }

    /// Makes sure of one touched mapping of `len` bytes, if the limit allows. Nothing may be taken.
    pub fn keep_ready(&mut self, len: usize, budget: &Arc<Budget>) {
        assert_eq!(self.taken, 0);
        if self.size() < len {
            self.mappings.clear();
            self.mappings.extend(Pages::touched(len, budget));
        }
    }

    /// Forgets what was taken. Several mappings make way for one that holds as much.
    pub fn reset(&mut self) {
        if self.mappings.len() > 1 {
            self.mappings.clear();
            self.enough = self.peak + self.peak / 4;
        }
        (self.filled, self.taken, self.peak) = (0, 0, 0);
    }
}
