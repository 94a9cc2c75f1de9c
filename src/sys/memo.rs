//! Results that a sample works out once and needs again, kept in its scratch space by key.

use std::collections::HashMap;
use std::ops::Range;

use super::{OutOfMemory, Scratch};

type Key = [u64; 2];

#[derive(Debug, Default)]
pub(super) struct Memo {
    copies: HashMap<Key, Copied>,
    counts: HashMap<Key, u32>,
    /// The addresses of the latest bytes that were read from a file, which are only ever shared.
    pub latest_read: Range<usize>,
}

#[derive(Clone, Copy, Debug)]
struct Copied {
    address: usize,
    len: usize,
    is_text: bool,
}

impl Memo {
    #[inline]
    pub fn clear(&mut self) {
        self.latest_read = 0..0;
        if !(self.copies.is_empty() && self.counts.is_empty()) {
            self.copies.clear();
            self.counts.clear();
        }
    }
}

impl Scratch {
    /// A copy of `bytes`, aligned for any element, that [`recall`](Self::recall) gives again.
    pub(crate) fn remember(&self, key: Key, bytes: &[u8]) -> Result<&[u8], OutOfMemory> {
        self.aligned(bytes).inspect(|copy| self.insert_copy(key, copy, false))
    }

    /// The bytes under `key`, which `make` puts in this space if there are none yet.
    pub(crate) fn recall_or<E>(
        &self,
        key: Key,
        make: impl for<'s> FnOnce(&'s Scratch) -> Result<&'s [u8], E>,
    ) -> Result<&[u8], E> {
        // Whatever `make` gives lives for as long as the space can be borrowed, so until its reset.
        let made = || make(self).inspect(|bytes| self.insert_copy(key, bytes, false));
        self.recall(key).map_or_else(made, Ok)
    }

    /// The same, but bytes that the latest read of a file has put here stay where they are.
    pub(crate) fn remember_read(&self, key: Key, bytes: &[u8]) -> Result<(), OutOfMemory> {
        let (own, read) = (bytes.as_ptr_range(), self.memo.borrow().latest_read.clone());
        if read.contains(&own.start.addr()) && own.end.addr() <= read.end {
            self.insert_copy(key, bytes, false);
            return Ok(());
        }
        self.remember(key, bytes).map(drop)
    }

    /// A copy of `text` that [`recall_text`](Self::recall_text) gives again.
    pub(crate) fn remember_text(&self, key: Key, text: &str) -> Result<&str, OutOfMemory> {
        self.text(text).inspect(|copy| self.insert_copy(key, copy.as_bytes(), true))
    }

    pub(crate) fn recall(&self, key: Key) -> Option<&[u8]> {
        self.look_up(key, false)
    }

    pub(crate) fn recall_text(&self, key: Key) -> Option<&str> {
        // SAFETY: only the bytes of a `str` are stored as text.
        self.look_up(key, true).map(|bytes| unsafe { std::str::from_utf8_unchecked(bytes) })
    }

    /// How often it has been called with `key` since the last reset, this time included.
    pub(crate) fn count(&self, key: Key) -> u32 {
        *self.memo.borrow_mut().counts.entry(key).and_modify(|count| *count += 1).or_insert(1)
    }

    fn insert_copy(&self, key: Key, copy: &[u8], is_text: bool) {
        let (address, len) = (copy.as_ptr().expose_provenance(), copy.len());
        self.memo.borrow_mut().copies.insert(key, Copied { address, len, is_text });
    }

    fn look_up(&self, key: Key, is_text: bool) -> Option<&[u8]> {
        let copy = *self.memo.borrow().copies.get(&key).filter(|copy| copy.is_text == is_text)?;
        let start = std::ptr::with_exposed_provenance(copy.address);
        // SAFETY: the bytes were put in since the last reset, and have only ever been shared.
        Some(unsafe { std::slice::from_raw_parts(start, copy.len) })
    }
}
