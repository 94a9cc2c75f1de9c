//! A list that grows in scratch space, where it counts against the memory limit.

use crate::sys::Scratch;
use crate::types::Result;

pub(super) struct List<'a, T> {
    buffer: &'a mut [T],
    len: usize,
    scratch: &'a Scratch,
}

impl<'a, T: Copy> List<'a, T> {
    pub fn new(scratch: &'a Scratch) -> Self {
        Self { buffer: &mut [], len: 0, scratch }
    }

    pub fn push(&mut self, item: T) -> Result<()> {
        if self.len == self.buffer.len() {
            let larger = self.scratch.filled((2 * self.len).max(64), item)?;
            larger[..self.len].copy_from_slice(self.buffer);
            self.buffer = larger;
        }
        self.buffer[self.len] = item;
        self.len += 1;
        Ok(())
    }

    pub fn items(&self) -> &[T] {
        &self.buffer[..self.len]
    }

    pub fn finish(self) -> &'a [T] {
        &self.buffer[..self.len]
    }
}

/// The parts, end to end.
pub(super) fn concatenated<'a, 'p>(
    parts: impl Iterator<Item = &'p [u8]> + Clone,
    scratch: &'a Scratch,
) -> Result<&'a [u8]> {
    let all = scratch.uncleared(parts.clone().map(<[u8]>::len).sum())?;
    let mut at = 0;
    for part in parts {
        all[at..][..part.len()].copy_from_slice(part);
        at += part.len();
    }
    Ok(all)
}
