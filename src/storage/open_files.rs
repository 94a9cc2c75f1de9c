//! The files that stay open between reads. All of a process's datasets share one bound.
//!
//! Of the process's limit, a quarter is for shards that are read in place, a quarter for pinned
//! shards of the cache, and a sixteenth for indexes. A file beyond those is opened for each read.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};

use super::ShardFile;
use crate::sys::{PerProcess, open_file_limit};
use crate::types::{lock, mix};

/// The most shards that stay open to be read in place, for one dataset and for all.
const DATASET_SLOTS: u64 = 128;
const SLOTS: usize = 1024;

static TABLE: LazyLock<PerProcess<Table>> = LazyLock::new(PerProcess::default);

pub(super) static PINNED_SHARDS: Quota = Quota::one_in(4);
pub(super) static INDEXES: Quota = Quota::one_in(16);

struct Table {
    slots: Vec<Mutex<Option<OpenShard>>>,
    /// How many of them the limit on open files allows.
    usable: AtomicUsize,
}

struct OpenShard {
    dataset: u64,
    shard: u64,
    file: Arc<ShardFile>,
}

impl Default for Table {
    fn default() -> Self {
        Self { slots: (0..SLOTS).map(|_| Mutex::default()).collect(), usable: AtomicUsize::new(1) }
    }
}

/// Closes the shards that are kept open to be read in place, once no thread is reading them.
pub(super) fn close_all() {
    TABLE.get().slots.iter().for_each(|slot| *lock(slot) = None);
}

/// One dataset's view of the shards that are kept open. They are closed when it is dropped.
pub(super) struct OpenShards {
    dataset: u64,
}

impl OpenShards {
    pub fn new() -> Self {
        static DATASETS: AtomicU64 = AtomicU64::new(0);
        Self { dataset: DATASETS.fetch_add(1, Relaxed) }
    }

    pub fn get(&self, shard: u64) -> Option<Arc<ShardFile>> {
        let slot = lock(self.slot(shard));
        let open = slot.as_ref().filter(|open| (open.dataset, open.shard) == (self.dataset, shard));
        open.map(|open| Arc::clone(&open.file))
    }

    /// Keeps `file` open, in place of the shard that has its slot.
    pub fn insert(&self, shard: u64, file: Arc<ShardFile>) {
        let usable = (open_file_limit() / 4).clamp(1, SLOTS);
        if TABLE.get().usable.swap(usable, Relaxed) != usable {
            close_all();
        }
        *lock(self.slot(shard)) = Some(OpenShard { dataset: self.dataset, shard, file });
    }

    /// Each dataset has a run of slots that begins somewhere of its own.
    fn slot(&self, shard: u64) -> &Mutex<Option<OpenShard>> {
        let (table, first) = (TABLE.get(), mix(self.dataset) >> 32);
        &table.slots[(first + shard % DATASET_SLOTS) as usize % table.usable.load(Relaxed)]
    }
}

impl Drop for OpenShards {
    fn drop(&mut self) {
        for shard in 0..DATASET_SLOTS {
            lock(self.slot(shard)).take_if(|open| open.dataset == self.dataset);
        }
    }
}

/// A share of the process's limit on open files.
#[derive(Debug)]
pub(super) struct Quota {
    divisor: usize,
    taken: AtomicUsize,
}

/// The right to keep one file open.
#[derive(Debug)]
pub(super) struct Permit(&'static Quota);

impl Quota {
    const fn one_in(divisor: usize) -> Self {
        Self { divisor, taken: AtomicUsize::new(0) }
    }

    pub fn permit(&'static self) -> Option<Permit> {
        let most = open_file_limit() / self.divisor;
        let one_more = |taken| (taken < most).then_some(taken + 1);
        self.taken.fetch_update(Relaxed, Relaxed, one_more).ok().map(|_| Permit(self))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(1, Relaxed);
    }
}
