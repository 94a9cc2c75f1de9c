//! One open shard: a dataset's own file, or what the cache holds of it.

use std::fs::{File, FileTimes};
use std::io::ErrorKind;
use std::sync::OnceLock;
use std::time::SystemTime;

use super::Stat;
use super::ledger::SPENT;
use super::local::retried;
use crate::sys::{MappedFile, ReadBuffer, Scratch, is_on_network};
use crate::types::{Error, Result};

/// A shard that can be read at random.
pub(crate) struct ShardFile {
    pub file: File,
    pub len: u64,
    /// A number that its format stored with it in the cache, such as its count of records. `None` if
    /// it is read in place.
    pub note: Option<u64>,
    pub(super) stat: Stat,
    /// A hash of its name and its stat, if it is read in place.
    pub(super) identity: Option<u64>,
    /// The process whose lock keeps it from being evicted.
    locker: Option<u32>,
    /// `Some` if it stays open for long enough to be worth mapping, once that is asked for.
    map: Option<OnceLock<Option<MappedFile>>>,
}

impl ShardFile {
    pub(super) fn in_place(file: File, stat: Stat, identity: u64) -> Self {
        Self {
            file,
            len: stat.size,
            note: None,
            stat,
            identity: Some(identity),
            locker: None,
            map: None,
        }
    }

    pub(super) fn cached(file: File, stat: Stat, len: u64, note: u64) -> Self {
        Self {
            file,
            len,
            note: Some(note),
            stat,
            identity: None,
            locker: Some(std::process::id()),
            map: None,
        }
    }

    /// Notes that this cached shard is kept open for many reads.
    pub(super) fn pinned(mut self) -> Self {
        self.map = self.note.map(|_| OnceLock::new());
        self
    }

    /// Its bytes, if it is pinned in a cache on a local disk. Another machine could take a shard
    /// away under its mapping, which would kill the process.
    #[cfg_attr(not(feature = "arrow"), allow(dead_code))]
    pub fn mapping(&self) -> Option<&[u8]> {
        let map = || (!is_on_network(&self.file)).then(|| MappedFile::new(&self.file).ok())?;
        self.map.as_ref()?.get_or_init(map).as_ref()?.bytes().get(..self.len as usize)
    }

    /// Reads `len` bytes into `scratch`. A place outside the shard makes the record bad.
    pub fn read<'a>(&self, offset: u64, len: u64, scratch: &'a Scratch) -> Result<&'a [u8]> {
        if offset.checked_add(len).is_none_or(|end| end > self.len) {
            let cause =
                format!("it claims {len} bytes at byte {offset}, in a shard of {}", self.len);
            return Err(Error::data(cause));
        }
        let mut buffer = ReadBuffer::new(len as usize, scratch)?;
        // Waiting does not bring back a file that another machine has evicted.
        let filled = retried(|| match buffer.fill(&self.file, offset) {
            Err(why) if why.kind() != ErrorKind::StaleNetworkFileHandle => Err(why),
            outcome => Ok(outcome),
        })?;
        filled.map_err(|why| Error::io("the shard cannot be read", &why))?;
        Ok(buffer.into_bytes())
    }

    /// Whether nothing has written to the file since it was opened.
    pub(super) fn is_unchanged(&self) -> bool {
        self.file.metadata().is_ok_and(|now| Stat::of(&now) == self.stat)
    }

    /// Puts a cached shard last in line for eviction, or among the first if it is `spent`.
    pub(super) fn set_eviction_time(&self, spent: bool) {
        if self.locker.is_some() {
            let now = SystemTime::now();
            let used = if spent { now - SPENT } else { now };
            self.file.set_times(FileTimes::new().set_accessed(used)).ok();
        }
    }
}

impl Drop for ShardFile {
    fn drop(&mut self) {
        // Closing is not enough: a child that was forked meanwhile would keep the lock.
        if self.locker.is_some_and(|locker| locker == std::process::id()) {
            self.file.unlock().ok();
        }
    }
}
