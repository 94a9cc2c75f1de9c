//! What an op is given besides its input.

use std::path::Path;

use crate::storage::HasLooseFiles;
use crate::storage::{CheckpointStore, Reads};
use crate::sys::{Scratch, Simd};
use crate::types::{Rng, Stopwatch, ValueType};

/// The sample that an op is working on.
pub struct Sample<'a> {
    pub(crate) scratch: &'a Scratch,
    pub(crate) stopwatch: &'a Stopwatch,
    pub(crate) simd: Simd,
    pub(crate) rng: Rng,
    /// The record's number in its source.
    pub(crate) record: u64,
    /// The folder that the record's paths are relative to.
    pub(crate) root: Option<&'a Path>,
    /// The record's dataset, which has the credentials for the URLs that it names.
    pub(crate) data: Option<&'a dyn HasLooseFiles>,
    /// The type of the op's input.
    pub(crate) input_type: &'a ValueType,
    /// The number of the op's step in the plan.
    pub(crate) step: usize,
    /// Where the checkpoints of the field that this value comes from are kept.
    pub(crate) checkpoints: Option<&'a CheckpointStore>,
    /// What has been read ahead for it.
    pub(crate) reads: Option<&'a Reads>,
}

impl<'a> Sample<'a> {
    /// A sample whose record and op are yet to be set.
    #[inline]
    pub(crate) fn new(scratch: &'a Scratch, stopwatch: &'a Stopwatch, simd: Simd) -> Self {
        let (rng, input_type) = (Rng::new(0), &ValueType::Bytes);
        Self {
            scratch,
            stopwatch,
            simd,
            rng,
            record: 0,
            root: None,
            data: None,
            input_type,
            step: 0,
            checkpoints: None,
            reads: None,
        }
    }

    /// Working space, which lasts until the sample has been stored.
    pub fn scratch(&self) -> &'a Scratch {
        self.scratch
    }

    /// This op's random numbers for this sample. They depend on the seed, the epoch, the index and
    /// the column, and on nothing else.
    pub fn rng(&mut self) -> &mut Rng {
        &mut self.rng
    }
}
