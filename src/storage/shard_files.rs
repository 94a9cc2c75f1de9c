//! A dataset's shards, opened through a bounded set of files and the shard cache.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use xxhash_rust::xxh3::xxh3_64;

use super::delay::timed_fetch;
use super::open_files::{OpenShards, PINNED_SHARDS, Permit};
use super::shard_cache::{ShardCache, Unpin};
use super::{Cache, Draft, Location, ShardFile, Stat, retry_if_stale, timed};
use crate::sys::PerProcess;
use crate::types::{Error, ErrorKind, Result, keyed, lock};

/// How many objects' ETags are remembered, so that a cached shard is not looked up for each read.
const KNOWN_STATS: usize = 16_384;

thread_local! {
    static MAY_FETCH: Cell<bool> = const { Cell::new(true) };
}

/// Keeps this thread to the shards that are in the cache already.
pub(crate) fn never_fetch() {
    MAY_FETCH.set(false);
}

/// Where a shard comes from, and what the index knows of that file.
pub(crate) struct Origin {
    pub location: Location,
    pub size: Option<u64>,
    pub stamp: Option<u64>,
    /// `None` to read a local file in place. Otherwise it goes through the cache, and this is part
    /// of the cache key: it stands for the format, its version and the part of the file.
    pub product: Option<u64>,
}

/// Where a format's shards come from, and what the cache holds of each.
pub(crate) trait Unpack {
    /// It is asked only when a shard is not open.
    fn origin(&self, shard: u64) -> Result<Origin>;

    /// Writes what the cache is to hold of the file, and gives a [note](ShardFile::note) on it.
    fn unpack(&self, shard: u64, file: &Location, stat: Stat, draft: &mut Draft<'_>)
    -> Result<u64>;

    /// How to carry on from what an earlier release has left in the cache, without a new fetch.
    fn migration(&self) -> Option<Migration> {
        None
    }
}

/// From an earlier [product](Origin::product) to today's.
pub(crate) struct Migration {
    pub product: u64,
    /// As [`Unpack::unpack`], from the earlier file.
    pub convert: fn(&ShardFile, &mut Draft<'_>) -> Result<u64>,
}

/// The shards of one dataset that are open.
pub(crate) struct ShardFiles {
    cache: ShardCache,
    in_place: OpenShards,
    pinned: PerProcess<Mutex<HashMap<u64, Pin>>>,
    stats: PerProcess<Mutex<HashMap<u64, Stat>>>,
}

/// A cached shard that loaders are drawing from.
struct Pin {
    file: Arc<ShardFile>,
    loaders: u32,
    _permit: Permit,
}

impl ShardFiles {
    pub fn new(cache: &Cache) -> Self {
        Self {
            cache: ShardCache::new(cache),
            in_place: OpenShards::new(),
            pinned: PerProcess::default(),
            stats: PerProcess::default(),
        }
    }

    pub fn cache_limit(&self) -> u64 {
        self.cache.limit()
    }

    /// The shard, checked for change. It is fetched and unpacked first if it must be.
    pub fn open(&self, shard: u64, format: &dyn Unpack) -> Result<Arc<ShardFile>> {
        let mut earlier = None;
        if let Some(file) = self.if_open(shard) {
            if file.is_unchanged() {
                return Ok(file);
            }
            earlier = file.note.is_none().then_some(file.stat);
            lock(self.pinned.get()).remove(&shard);
        }
        let unpin = || lock(self.pinned.get()).clear();
        let file = Arc::new(timed(|| self.open_afresh(shard, format, Some(&unpin)))?);
        if file.note.is_none() {
            // An index that knows only the file's size would let old and new records mix.
            if earlier.is_some_and(|stat| stat != file.stat) {
                return Err(format.origin(shard)?.location.changed());
            }
            self.in_place.insert(shard, Arc::clone(&file));
        }
        Ok(file)
    }

    /// As [`open`](Self::open), but it fails if the shard would have to be fetched.
    #[cfg_attr(not(feature = "arrow"), allow(dead_code))]
    pub fn open_cached(&self, shard: u64, format: &dyn Unpack) -> Result<Arc<ShardFile>> {
        let earlier = MAY_FETCH.replace(false);
        let file = self.open(shard, format);
        MAY_FETCH.set(earlier);
        file
    }

    /// A number that changes when the shard's source file does. Nothing is fetched for it.
    pub fn stamp(&self, shard: u64, format: &dyn Unpack) -> Result<u64> {
        if self.if_open(shard).is_none_or(|file| file.note.is_some()) {
            let origin = format.origin(shard)?;
            if origin.product.is_some() {
                return Ok(origin.identity(origin.check(self.stat(shard, &origin)?)?));
            }
        }
        let identity = self.open(shard, format)?.identity;
        identity.ok_or_else(|| Error::new(ErrorKind::Io, "the shard is no longer read in place"))
    }

    /// The shard, if it is open already.
    pub fn if_open(&self, shard: u64) -> Option<Arc<ShardFile>> {
        let pinned = || lock(self.pinned.get()).get(&shard).map(|pin| Arc::clone(&pin.file));
        self.in_place.get(shard).or_else(pinned)
    }

    /// Brings a shard into the cache ahead of its use, if there is room. With `pin`, it cannot be
    /// evicted until it is [released](Self::release), or a shard that is needed now finds no room.
    pub fn fetch(&self, shard: u64, format: &dyn Unpack, pin: bool) -> Result<()> {
        let file = self.open_afresh(shard, format, None)?;
        file.set_eviction_time(false);
        if pin && let Some(_permit) = PINNED_SHARDS.permit() {
            let pin = Pin { file: Arc::new(file.pinned()), loaders: 0, _permit };
            lock(self.pinned.get()).entry(shard).or_insert(pin).loaders += 1;
        }
        Ok(())
    }

    /// Lets go of a pinned shard, which is then among the first to be evicted.
    pub fn release(&self, shard: u64) {
        let mut pinned = lock(self.pinned.get());
        if let Some(Pin { loaders: loaders @ 2.., .. }) = pinned.get_mut(&shard) {
            *loaders -= 1;
        } else if let Some(Pin { file, .. }) = pinned.remove(&shard) {
            file.set_eviction_time(true);
        }
    }

    fn open_afresh(&self, shard: u64, format: &dyn Unpack, unpin: Unpin<'_>) -> Result<ShardFile> {
        let origin = format.origin(shard)?;
        let location = &origin.location;
        let Some(product) = origin.product else {
            let file = location.open()?;
            let found = file.metadata().map_err(|why| Error::io(location, &why))?;
            let stat = origin.check(Stat::of(&found))?;
            return Ok(ShardFile::in_place(file, stat, origin.identity(stat)));
        };
        let stat = origin.check(self.stat(shard, &origin)?).inspect_err(|_| self.forget(shard))?;
        let key = keyed(origin.identity(stat), product);
        if !MAY_FETCH.get() {
            return self
                .cache
                .open(key)
                .ok_or_else(|| Error::new(ErrorKind::Usage, "it is not cached"));
        }
        let fill = |draft: &mut Draft<'_>| {
            if let Some(Migration { product, convert }) = format.migration()
                && let Some(earlier) = self.cache.take(keyed(origin.identity(stat), product))
            {
                return convert(&earlier, draft);
            }
            format.unpack(shard, location, stat, draft)
        };
        timed_fetch(|| retry_if_stale(|| self.cache.open_or_fill(key, unpin, fill))).map_err(
            |error| {
                self.forget(shard);
                // All of the shard is lost, so no record of it could stand in for another.
                error.never_skipped().naming(location)
            },
        )
    }

    fn stat(&self, shard: u64, origin: &Origin) -> Result<Stat> {
        if origin.location.local().is_some() {
            return origin.location.stat();
        }
        let indexed = origin.size.zip(origin.stamp).map(|(size, stamp)| Stat { size, stamp });
        if let Some(stat) = indexed.or_else(|| lock(self.stats.get()).get(&shard).copied()) {
            return Ok(stat);
        }
        // Like the fetch that follows, this is no wait that reading records ahead would hide.
        let stat = timed_fetch(|| origin.location.stat())?;
        let mut stats = lock(self.stats.get());
        if stats.len() == KNOWN_STATS {
            stats.clear();
        }
        stats.insert(shard, stat);
        Ok(stat)
    }

    fn forget(&self, shard: u64) {
        lock(self.stats.get()).remove(&shard);
    }
}

impl Origin {
    /// A number for this version of this file. Shards of one dataset often share a size and a time,
    /// and may differ only in a URL's query.
    fn identity(&self, stat: Stat) -> u64 {
        keyed(xxh3_64(self.location.as_bytes()), stat.stamp)
    }

    fn check(&self, found: Stat) -> Result<Stat> {
        match (self.stamp, self.size) {
            (Some(stamp), _) if stamp != found.stamp => Err(self.location.changed()),
            (_, Some(size)) if size != found.size => {
                let (file, actual) = (&self.location, found.size);
                let cause =
                    format!("{file} has {actual} bytes, not the {size} that its index states");
                Err(Error::new(ErrorKind::Io, cause)
                    .remedy("Copy it again, or let its writer finish."))
            }
            _ => Ok(found),
        }
    }
}
