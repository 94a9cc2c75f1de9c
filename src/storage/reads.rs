//! What has been read for one sample, on its way from a reader to a worker.

use std::sync::Arc;

use crate::sys::{Budget, OutOfMemory, Scratch};
use crate::types::Error;

/// What came of one step of a plan.
pub(crate) enum Found {
    /// Its value is bytes, which are [kept](Reads::keep).
    Bytes,
    /// Its value is kept in the flattened form.
    Flattened,
    Failure(Error),
    /// The stamp of what it reads.
    Stamp(u64),
}

/// It is emptied and used again.
pub(crate) struct Reads {
    /// The index and the RNG key of the sample that they are for.
    pub sample: (u64, u64),
    /// Each with the number of its step.
    pub found: Vec<(usize, Found)>,
    /// The reader's working space, in which a file's bytes stay where they were read to.
    pub scratch: Scratch,
}

impl Reads {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self { sample: (0, 0), found: Vec::new(), scratch: Scratch::within(budget) }
    }

    /// Keeps a step's bytes in `scratch`, which must be that of the `Reads`.
    pub fn keep(scratch: &Scratch, step: usize, bytes: &[u8]) -> Result<(), OutOfMemory> {
        scratch.remember_read(key(step), bytes)
    }

    pub fn kept(&self, step: usize) -> &[u8] {
        self.scratch.recall(key(step)).expect("the step's bytes were kept")
    }

    pub fn of(&self, step: usize) -> impl Iterator<Item = &Found> {
        self.found.iter().filter(move |(own, _)| *own == step).map(|(_, found)| found)
    }

    /// Empties it, and leaves it room for a record of the `usual` size.
    pub fn clear(&mut self, usual: usize) {
        self.found.clear();
        self.scratch.reset_to(usual);
    }
}

/// Other keys of a scratch space begin with an address.
fn key(step: usize) -> [u64; 2] {
    [u64::MAX, step as u64]
}
