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
        Ok(NonNull::new(start).expect("a mapping is not at address 0"))
    }

    pub fn size(&self) -> usize {
        self.mappings.iter().map(Pages::size).sum()
    }

    /// Forgets what was taken. Several mappings make way for one that holds as much.
    pub fn reset(&mut self) {
        if self.mappings.len() > 1 {
            self.mappings.clear();
            self.enough = self.taken + self.taken / 4;
        }
        (self.filled, self.taken) = (0, 0);
    }
}
