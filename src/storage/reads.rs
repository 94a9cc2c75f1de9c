//! What has been read for one sample, on its way from a reader to a worker.

use std::ops::Range;
use std::sync::Arc;

use crate::sys::{Budget, OutOfMemory, Pages};
use crate::types::Error;

/// What came of one step of a plan.
pub(crate) enum Found {
    /// Its flattened value, at this place in the buffer.
    Value(Range<usize>),
    Failure(Error),
    /// The stamp of what it reads.
    Stamp(u64),
}

/// It is emptied and used again.
#[derive(Default)]
pub(crate) struct Reads {
    /// The index and the RNG key of the sample that they are for.
    pub sample: (u64, u64),
    /// Each with the number of its step.
    pub found: Vec<(usize, Found)>,
    buffer: Option<Pages>,
}

impl Reads {
    /// The step's value or its error, if it has been read.
    pub fn value(&self, step: usize) -> Option<Result<&[u8], &Error>> {
        self.of(step).find_map(|found| match found {
            Found::Value(place) => Some(Ok(&self.buffer.as_ref()?.bytes()[place.clone()])),
            Found::Failure(error) => Some(Err(error)),
            Found::Stamp(_) => None,
        })
    }

    pub fn stamp(&self, step: usize) -> Option<u64> {
        self.of(step)
            .find_map(|found| if let &Found::Stamp(own) = found { Some(own) } else { None })
    }

    fn of(&self, step: usize) -> impl Iterator<Item = &Found> {
        self.found.iter().filter(move |(own, _)| *own == step).map(|(_, found)| found)
    }

    /// The buffer's first `len` bytes. A new buffer has at least the `usual` size.
    pub fn room(
        &mut self,
        len: usize,
        usual: usize,
        budget: &Arc<Budget>,
    ) -> Result<&mut [u8], OutOfMemory> {
        let kept = self.buffer.take().filter(|buffer| buffer.size() >= len);
        let buffer = kept.map_or_else(|| Pages::touched(len.max(usual), budget), Ok)?;
        Ok(&mut self.buffer.insert(buffer).bytes_mut()[..len])
    }

    /// Empties it, and frees a buffer that an outsized sample needed.
    pub fn clear(&mut self, usual: usize) {
        self.found.clear();
        self.buffer.take_if(|buffer| buffer.size() > usual);
    }
}
