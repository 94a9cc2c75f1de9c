//! A stretch of a file's bytes, which may not have been read yet.

use std::ops::Range;

use crate::storage::PartialFile;
use crate::types::Result;

#[derive(Clone, Copy)]
pub(crate) enum FileBytes<'a> {
    Held(&'a [u8]),
    Stored { file: &'a PartialFile<'a>, start: usize, len: usize },
}

impl<'a> FileBytes<'a> {
    pub fn stored(file: &'a PartialFile<'a>) -> Self {
        Self::Stored { file, start: 0, len: file.size() }
    }

    pub(super) fn len(self) -> usize {
        match self {
            Self::Held(bytes) => bytes.len(),
            Self::Stored { len, .. } => len,
        }
    }

    /// As much of `range` as there is.
    pub(super) fn part(self, range: Range<usize>) -> Self {
        let end = range.end.min(self.len());
        let range = range.start.min(end)..end;
        match self {
            Self::Held(bytes) => Self::Held(&bytes[range]),
            Self::Stored { file, start, .. } => {
                Self::Stored { file, start: start + range.start, len: range.len() }
            }
        }
    }

    /// What follows the first `count` bytes.
    pub(super) fn skip(self, count: usize) -> Self {
        self.part(count..usize::MAX)
    }

    /// The last `count` bytes, or all if there are fewer.
    pub(super) fn last(self, count: usize) -> Self {
        self.skip(self.len().saturating_sub(count))
    }

    pub(super) fn read(self) -> Result<&'a [u8]> {
        match self {
            Self::Held(bytes) => Ok(bytes),
            Self::Stored { file, start, len } => file.read(start..start + len),
        }
    }

    /// Runs `work`, whose reads then open the file only once.
    pub fn while_open<T>(self, work: impl FnOnce() -> T) -> T {
        match self {
            Self::Held(_) => work(),
            Self::Stored { file, .. } => file.while_open(work),
        }
    }
}
