//! Shards whose small rows are copied from a mapping, since a system call would cost more than a row.
//!
//! Touching the mapping of a file that has been cut kills the process. So the file is checked for
//! change just before its bytes are given out, and they are copied at once.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::{Cache, ShardFiles, Unpack};
use crate::sys::{self, MappedFile, Scratch, is_on_network, prefetch};
use crate::types::Result;

/// A longer read is one system call, which keeps its pages out of the process's resident memory.
const SMALL_READ: u64 = 4096;
/// As many as stay open for one dataset, since checking a file that is closed would open it.
const MOST_MAPPED: u64 = 128;
/// How much of a read is prefetched. The processor's own prefetcher takes over from there.
const PREFETCHED: usize = 512;
/// How long a check of a file holds.
const CHECK_NANOS: u64 = 20_000;

pub(crate) struct MappedShards {
    pub files: ShardFiles,
    /// One for each shard, or none if they are not to be mapped.
    mappings: Box<[OnceLock<Option<Mapping>>]>,
    opened: Instant,
}

struct Mapping {
    map: MappedFile,
    len: usize,
    /// When the file is to be checked next. `None` for the cache's own files, which never change.
    due: Option<AtomicU64>,
}

impl MappedShards {
    /// `local_bytes` is the size of all `shards`, unless they are streamed. Those that cannot all be
    /// in memory are not mapped, since each fault would read far more than a row.
    pub fn new(cache: &Cache, shards: u64, local_bytes: Option<u64>) -> Self {
        let fits = local_bytes.is_some_and(|bytes| bytes <= sys::memory() / 2);
        let mapped = if fits && shards <= MOST_MAPPED { shards } else { 0 };
        let mappings = (0..mapped).map(|_| OnceLock::new()).collect();
        Self { files: ShardFiles::new(cache), mappings, opened: Instant::now() }
    }

    /// Reads `len` bytes into `scratch`.
    #[inline]
    pub fn read<'a>(
        &self,
        (shard, format): (u64, &dyn Unpack),
        offset: u64,
        len: u64,
        scratch: &'a Scratch,
    ) -> Result<&'a [u8]> {
        if len <= SMALL_READ
            && let Some(all) = self.mapped(shard, format, self.now())?
            && let Some(bytes) = all.get(offset as usize..(offset + len) as usize)
        {
            return Ok(scratch.aligned(bytes)?);
        }
        self.files.open(shard, format)?.read(offset, len, scratch)
    }

    /// Starts to load what a [`read`](Self::read) will copy. That touches no page, and needs no check.
    #[inline]
    pub fn prefetch(&self, shard: u64, offset: u64, len: u64) {
        if len <= SMALL_READ
            && let Some(Some(Some(own))) = self.mappings.get(shard as usize).map(OnceLock::get)
            && let Some(bytes) = own.map.bytes().get(offset as usize..(offset + len) as usize)
        {
            Self::prefetch_bytes(bytes);
        }
    }

    #[inline]
    pub fn prefetch_bytes(bytes: &[u8]) {
        bytes[..bytes.len().min(PREFETCHED)].iter().step_by(64).for_each(prefetch);
        bytes.last().into_iter().for_each(prefetch);
    }

    /// Whether rows of this size can all be had from [`mapped`](Self::mapped).
    pub fn maps_all(&self, row_bytes: u64, format: &dyn Unpack) -> bool {
        let is_mapped = |shard| matches!(self.mapped(shard, format, 0), Ok(Some(_)));
        let shards = self.mappings.len() as u64;
        row_bytes <= SMALL_READ && shards > 0 && (0..shards).all(is_mapped)
    }

    /// The time, for [`mapped`](Self::mapped).
    #[inline]
    pub fn now(&self) -> u64 {
        self.opened.elapsed().as_nanos() as u64
    }

    /// All of a shard, unless it is not mapped. What is wanted of it must be copied `now`.
    #[inline]
    pub fn mapped(&self, shard: u64, format: &dyn Unpack, now: u64) -> Result<Option<&[u8]>> {
        let Some(slot) = self.mappings.get(shard as usize) else { return Ok(None) };
        if slot.get().is_none() {
            // Nobody waits for another's work here, which a child of `fork` would do for ever.
            slot.set(self.map(shard, format)?).ok();
        }
        let Some(Some(Mapping { map, len, due })) = slot.get() else { return Ok(None) };
        if let Some(due) = due.as_ref().filter(|due| due.load(Relaxed) <= now) {
            self.files.open(shard, format)?;
            due.store(now + CHECK_NANOS, Relaxed);
        }
        Ok(Some(&map.bytes()[..*len]))
    }

    #[cold]
    fn map(&self, shard: u64, format: &dyn Unpack) -> Result<Option<Mapping>> {
        let file = self.files.open(shard, format)?;
        // A fault on a network is a wait that no reader would hide.
        let map = (!is_on_network(&file.file)).then(|| MappedFile::of_dataset(&file.file).ok());
        let (len, due) = (file.len as usize, file.note.is_none().then(AtomicU64::default));
        Ok(map.flatten().filter(|map| map.bytes().len() >= len).map(|map| Mapping {
            map,
            len,
            due,
        }))
    }
}
