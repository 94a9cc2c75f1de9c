//! What the loader needs to know of a source's shards.

use crate::storage::{ShardFiles, Unpack};
use crate::types::Result;

/// A source whose records are stored in consecutive shards.
pub(crate) trait Sharding: Send + Sync {
    /// The number of shards. Some may be empty.
    fn count(&self) -> u64;

    /// The first record of a shard. For [`count`](Self::count), it is the number of records.
    fn start(&self, shard: u64) -> u64;

    /// Whether any shard may have to be fetched or unpacked. This chooses the default order, so
    /// it must not depend on what happens to be in a cache.
    fn is_streamed(&self) -> bool;

    /// About how much of the cache a shard takes: 0 if it is read in place.
    fn cached_bytes(&self, shard: u64) -> u64;

    /// Whether fetching a shard waits for a network.
    fn is_remote(&self, shard: u64) -> bool;

    /// The most that the cache may hold.
    fn cache_limit(&self) -> u64;

    /// Brings a shard into the cache ahead of its use. With `pin`, it stays until it is released.
    fn fetch(&self, shard: u64, pin: bool) -> Result<()>;

    /// Unpins a shard.
    fn release(&self, shard: u64);
}

/// A format whose shards are files, or parts of files. It gets [`Sharding`] from this.
pub(crate) trait Sharded: Unpack + Send + Sync {
    /// The first record of each shard, and then the number of records.
    fn starts(&self) -> &[u64];
    fn files(&self) -> &ShardFiles;
    fn is_streamed(&self) -> bool;
    fn cached_bytes(&self, shard: u64) -> u64;

    /// The shard of a record, and the record's number within it.
    fn find(&self, record: u64) -> (u64, u64) {
        let (shard, within) = locate(self.starts(), record);
        (shard as u64, within)
    }

    /// A record's [stamp](super::SourceHooks::stamp), which is that of its shard.
    fn shard_stamp(&self, record: u64) -> Option<u64>
    where
        Self: Sized,
    {
        self.files().stamp(self.find(record).0, self).ok()
    }

    /// The number of records in a shard.
    fn records_in(&self, shard: u64) -> u64 {
        self.starts()[shard as usize + 1] - self.starts()[shard as usize]
    }
}

impl<T: Sharded> Sharding for T {
    fn count(&self) -> u64 {
        self.starts().len() as u64 - 1
    }

    fn start(&self, shard: u64) -> u64 {
        self.starts()[shard as usize]
    }

    fn is_streamed(&self) -> bool {
        Sharded::is_streamed(self)
    }

    fn cached_bytes(&self, shard: u64) -> u64 {
        Sharded::cached_bytes(self, shard)
    }

    fn is_remote(&self, shard: u64) -> bool {
        self.origin(shard).is_ok_and(|origin| origin.location.local().is_none())
    }

    fn cache_limit(&self) -> u64 {
        self.files().cache_limit()
    }

    fn fetch(&self, shard: u64, pin: bool) -> Result<()> {
        self.files().fetch(shard, self, pin)
    }

    fn release(&self, shard: u64) {
        self.files().release(shard);
    }
}

/// Which of the ranges that begin at `starts` holds `number`, and its offset in that range.
#[inline]
pub(crate) fn locate(starts: &[u64], number: u64) -> (usize, u64) {
    let range = starts.partition_point(|&start| start <= number) - 1;
    (range, number - starts[range])
}
