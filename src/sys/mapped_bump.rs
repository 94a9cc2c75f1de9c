//! Bump space for large buffers, mapped straight from the system.
//!
//! The C allocator would keep such buffers for each thread after they are freed, and the process
//! would then hold several times what its budget counts.

use std::ptr::NonNull;
use std::sync::Arc;

use super::{Budget, OutOfMemory, Pages};

const CACHE_LINE: usize = 64;

#[derive(Debug, Default)]
pub(super) struct MappedBump {
    /// The last one is being filled. Once warm, it is the only one.
    mappings: Vec<Mapping>,
    /// The bytes taken from all mappings.
    taken: usize,
    /// The most that has been taken at once since the last reset.
    peak: usize,
    /// The size at which one mapping would have been enough so far.
    sufficient_size: usize,
    /// Whether the first mapping stays when it is too small.
    keeps_first: bool,
}

#[derive(Debug)]
struct Mapping {
    pages: Pages,
    filled: usize,
}

impl MappedBump {
    /// `len` bytes that begin on a cache line, and stay in place until the next reset.
    pub fn take(&mut self, len: usize, budget: &Arc<Budget>) -> Result<NonNull<u8>, OutOfMemory> {
        let len = len.next_multiple_of(CACHE_LINE);
        if self.mappings.last().is_none_or(|last| last.pages.size() - last.filled < len) {
            // One that is too small and holds nothing yet must not take up the limit.
            let may_go = self.mappings.len() > usize::from(self.keeps_first);
            self.mappings.pop_if(|last| may_go && last.filled == 0);
            let with_slack =
                len.max(self.sufficient_size.saturating_sub(self.taken)).max(self.taken / 4);
            let pages = Pages::new(with_slack, budget).or_else(|_| Pages::new(len, budget))?;
            self.mappings.push(Mapping { pages, filled: 0 });
        }
        let last = self.mappings.last_mut().expect("one has room");
        let start = last.pages.start().wrapping_add(last.filled);
        last.filled += len;
        self.taken += len;
        self.peak = self.peak.max(self.taken);
        Ok(NonNull::new(start).expect("a mapping is not at address 0"))
    }

    /// Lets the next `take` use these bytes again, if they were the last to be taken.
    pub fn give_back(&mut self, start: *const u8, len: usize) {
        let len = len.next_multiple_of(CACHE_LINE);
        if let Some(last) = self.mappings.last_mut()
            && let Some(filled) = last.filled.checked_sub(len)
            && std::ptr::eq(last.pages.start().wrapping_add(filled), start)
        {
            (last.filled, self.taken) = (filled, self.taken - len);
        }
    }

    pub fn size(&self) -> usize {
        self.mappings.iter().map(|mapping| mapping.pages.size()).sum()
    }

    pub fn peak(&self) -> usize {
        self.peak
    }

    /// Makes sure of one touched mapping of `len` bytes, if the limit allows. None may be in use.
    pub fn keep_ready(&mut self, len: usize, budget: &Arc<Budget>) {
        assert_eq!(self.taken, 0);
        if self.size() < len {
            self.mappings.clear();
            let pages = Pages::touched(len, budget);
            self.mappings.extend(pages.map(|pages| Mapping { pages, filled: 0 }));
        }
    }

    /// Forgets what was taken, and keeps one touched mapping of `len` bytes, if the limit allows.
    pub fn reset_to(&mut self, len: usize, budget: &Arc<Budget>) {
        self.mappings.truncate(1);
        self.mappings.retain(|first| first.pages.size() == len);
        self.reset();
        self.keep_ready(len, budget);
        self.keeps_first = !self.mappings.is_empty();
    }

    /// Forgets what was taken. Several mappings make way for one that holds as much.
    pub fn reset(&mut self) {
        if self.mappings.len() > 1 {
            self.mappings.clear();
            self.sufficient_size = self.peak + self.peak / 4;
        }
        self.mappings.iter_mut().for_each(|mapping| mapping.filled = 0);
        (self.taken, self.peak) = (0, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_take_leaves_live_buffers_alone() {
        const SIZE: usize = 64 << 10;
        let (mut mapped_bump, budget) = (MappedBump::default(), Budget::new(3 * SIZE as u64));
        let live = mapped_bump.take(SIZE, &budget).unwrap();
        let loan = mapped_bump.take(SIZE, &budget).unwrap();
        mapped_bump.give_back(loan.as_ptr(), SIZE);
        // The first refusal drops the loan's empty mapping, and the second must not drop another.
        for _ in 0..2 {
            assert!(mapped_bump.take(4 * SIZE, &budget).is_err());
            assert_eq!(mapped_bump.size(), SIZE, "the live buffer is still mapped");
        }
        assert_ne!(mapped_bump.take(SIZE, &budget).unwrap(), live);
    }
}
