//! The typed way to write a spec.

use super::Loader;
use crate::plan::{Given, Spec};
use crate::types::{ByteSize, Result};
use crate::{Batcher, Dataset, Expr, OnError, Sampler};

/// Describes a [`Loader`]. Nothing is checked until [`build`](Self::build).
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder(Spec);

macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident: $type:ty),* $(,)?) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: $type) -> Self {
            self.0.settings.$name = $name.into();
            self
        }
    )*};
}

impl Builder {
    pub(super) fn new(data: Dataset) -> Self {
        Self(Spec::new(data))
    }

    /// Starts from a JSON spec, whose dataset is opened at once.
    pub fn from_json(spec: &str) -> Result<Self> {
        Spec::from_json(spec, &Given::default()).map(Self)
    }

    /// Adds a column. Its name is part of the key of its random draws.
    pub fn column(mut self, name: impl Into<String>, expr: impl Into<Expr>) -> Self {
        self.0.columns.push((name.into(), expr.into()));
        self
    }

    settings! {
        /// The rows of a batch on each rank. 1 by default.
        batch_size: usize,
        /// Gives each epoch an order of its own.
        shuffle: bool,
        /// The key of the order and of every random draw. 0 by default.
        seed: u64,
        /// How many runs of shards a shuffle draws from at once, or 0 for a full shuffle. By
        /// default, 64 for shards that must be fetched or unpacked, and 0 otherwise.
        lanes: u64,
        /// The rows of an epoch, over all ranks. The order carries on where the last epoch stopped.
        epoch_size: u64,
        /// Leaves out a last step that is not full.
        drop_last: bool,
        /// Fills a last step that is not full with repeats, whose `_valid` is false.
        pad_last: bool,
        /// This process's number. By default, the variable `RANK`.
        rank: u64,
        /// The number of processes that share each epoch. By default, the variable `WORLD_SIZE`.
        world_size: u64,
        /// By default, this rank's share of the cores that the process may use.
        threads: usize,
        /// The threads that read ahead of the workers, or 0 for none. By default, their number
        /// follows the storage's latency.
        io_threads: usize,
        /// How many batches are made ahead. 2 by default.
        prefetch: usize,
        /// What to do about a bad record.
        on_error: OnError,
        /// The run stops when more than 10 records, and more than this share, have been skipped.
        /// 0.01 by default.
        max_error_rate: f64,
        /// Stores images as `[H, W, C]`. Their shape stays `[C, H, W]`.
        channels_last: bool,
    }

    /// Chooses which records an epoch draws. By default, each comes once.
    pub fn sampler(mut self, sampler: Sampler) -> Self {
        self.0.sampler = Some(sampler);
        self
    }

    /// Chooses which records share a batch. `batch_size` is then the most rows of one.
    pub fn batcher(mut self, batcher: Batcher) -> Self {
        self.0.batcher = Some(batcher);
        self
    }

    /// The most bytes that the loader and its held batches may take. By default, all the loaders
    /// and ranks of a machine share half of its memory.
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.0.settings.memory_limit = Some(ByteSize(bytes));
        self
    }

    /// Checks everything, and starts the threads.
    pub fn build(&self) -> Result<Loader> {
        Loader::new(&self.0, None).inspect(Loader::print_warnings)
    }
}
