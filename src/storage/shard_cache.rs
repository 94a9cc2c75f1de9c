//! The cache of shards that have been fetched or unpacked.
//!
//! A shard is written to a draft that no one else ever writes to, synced, and renamed into place. Its
//! file ends in five `u64`: magic, version, key, a note of its format's, and the file's own time in
//! seconds, so that any later write shows.
//!
//! Readers hold a shared lock, which keeps a shard from being evicted where the file system has
//! locks. No result depends on that: a shard that goes while it is in use is fetched again.

use std::fs::{self, File, FileTimes};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use super::claim::Claim;
use super::ledger::{CLAIM, DRAFT, FINISHED, Grant, Ledger};
use super::{Cache, ShardFile, Stat};
use crate::sys::HeapReservation;
use crate::types::{ByteSize, Error, ErrorKind, Interrupt, Result};

const MAGIC: u64 = u64::from_le_bytes(*b"FBSHARD\0");
const VERSION: u64 = 1;
const TRAILER: u64 = 40;
/// The memory that one shard on its way in is allowed for its connection and its buffers.
const BUFFERS: usize = 1 << 20;
/// How long a shard waits for others to be released.
const WAIT_FOR_SPACE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(5);
/// How often a writer dates its draft. Other machines see that at once, unlike its writes.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// Releases pinned shards when one that is needed now finds no space. It is `None` for a shard that
/// is fetched ahead, which gives up at once.
pub(super) type Unpin<'m> = Option<&'m dyn Fn()>;

pub(super) struct ShardCache(Ledger);

impl ShardCache {
    pub fn new(cache: &Cache) -> Self {
        Self(Ledger::new(cache.folder("shards"), cache.shard_limit))
    }

    pub fn limit(&self) -> u64 {
        self.0.limit()
    }

    /// The shard called `key`. If it is missing or damaged, one thread fills it while the
    /// others wait. `fill` gives the [note](ShardFile::note).
    pub fn open_or_fill(
        &self,
        key: u64,
        unpin: Unpin<'_>,
        fill: impl FnOnce(&mut Draft<'_>) -> Result<u64>,
    ) -> Result<ShardFile> {
        let claim = self.0.path(key, CLAIM);
        let (mut draft, _claim) = loop {
            if let Some(shard) = self.open(key) {
                return Ok(shard);
            }
            if !Claim::is_held(&claim) {
                let draft = self.new_draft(unpin).map_err(|why| self.unwritable(&why))?;
                if let Some(claim) = Claim::take(&claim, &draft.path) {
                    break (draft, claim);
                }
            }
            Interrupt::sleep(POLL)?;
        };
        if let Some(shard) = self.open(key) {
            return Ok(shard);
        }
        // A damaged shard would take up room.
        fs::remove_file(self.0.path(key, FINISHED)).ok();
        let _buffers = HeapReservation::claim(BUFFERS)?;
        let note = fill(&mut draft)?;
        draft.finish(key, note)
    }

    /// The shard called `key`, which then no longer takes up room in the cache.
    pub fn take(&self, key: u64) -> Option<ShardFile> {
        self.open(key).inspect(|_| drop(fs::remove_file(self.0.path(key, FINISHED))))
    }

    /// An empty draft with a name of its own.
    fn new_draft<'c>(&'c self, unpin: Unpin<'c>) -> io::Result<Draft<'c>> {
        fs::create_dir_all(&self.0.folder)?;
        // A child of `fork` has its parent's random state.
        let name = RandomState::new().hash_one((std::process::id(), SystemTime::now()));
        let path = self.0.path(name, DRAFT);
        let file = File::create_new(&path)?;
        file.try_lock().ok();
        let (file, dated) = (Some(file), Instant::now());
        Ok(Draft { cache: self, unpin, path, file, len: 0, reserved: 0, dated })
    }

    /// The shard called `key`, if the cache has it whole.
    pub fn open(&self, key: u64) -> Option<ShardFile> {
        let file = File::open(self.0.path(key, FINISHED)).ok()?;
        // Whoever has the exclusive lock is about to remove the file, or has just renamed it.
        while file.lock_shared().is_err_and(|why| why.kind() == io::ErrorKind::Interrupted) {}
        let (found, mut trailer) = (file.metadata().ok()?, [0u64; 5]);
        let len = found.len().checked_sub(TRAILER)?;
        file.read_exact_at(bytemuck::bytes_of_mut(&mut trailer), len).ok()?;
        let note = trailer[3];
        (trailer == [MAGIC, VERSION, key, note, found.mtime() as u64] && found.mtime_nsec() == 0)
            .then(|| ShardFile::cached(file, Stat::of(&found), len, note))
    }

    fn unwritable(&self, why: &io::Error) -> Error {
        Error::io(format!("cannot write to the cache in {}", self.0.folder.display()), why)
            .or_remedy("Free some space, lower cache_limit, or name another cache_dir.")
    }
}

/// A shard that is being written into the cache. It takes room as it grows.
pub(crate) struct Draft<'c> {
    cache: &'c ShardCache,
    unpin: Unpin<'c>,
    path: PathBuf,
    /// `None` once it has been renamed.
    file: Option<File>,
    len: u64,
    reserved: u64,
    /// When it last showed that its writer is alive.
    dated: Instant,
}

impl Draft<'_> {
    /// What has been written so far can be read back from here.
    pub fn file(&self) -> &File {
        self.file.as_ref().expect("a finished draft is not used")
    }

    /// The bytes written so far.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Takes the room for `more` bytes at once, where that is known.
    pub fn reserve(&mut self, more: u64) -> Result<()> {
        let needed = self.len.saturating_add(more).saturating_add(TRAILER);
        if needed > self.reserved { self.resize(needed) } else { Ok(()) }
    }

    /// Appends all of `input`.
    pub fn copy(&mut self, input: impl Read) -> io::Result<u64> {
        io::copy(&mut io::BufReader::with_capacity(256 << 10, input), self)
    }

    fn resize(&mut self, len: u64) -> Result<()> {
        let (ledger, mut since) = (&self.cache.0, Instant::now());
        let (needed, limit) = (ByteSize(len), ByteSize(ledger.limit()));
        if len > limit.0 {
            let cause = format!("the shard needs {needed} or more, but cache_limit is {limit}");
            return Err(Error::new(ErrorKind::Io, cause).remedy("Raise cache_limit."));
        }
        loop {
            match ledger.resize(self.file(), len).map_err(|why| self.cache.unwritable(&why))? {
                Grant::Granted => break,
                Grant::TryLater => since = Instant::now(),
                Grant::CacheFull => {}
            }
            let Some(unpin) = self.unpin.filter(|_| since.elapsed() < WAIT_FOR_SPACE) else {
                let cause = format!("the shards that are in use fill the cache_limit of {limit}");
                let remedy = "Raise cache_limit, or lower lanes.";
                return Err(Error::new(ErrorKind::Io, cause).remedy(remedy));
            };
            unpin();
            Interrupt::sleep(POLL)?;
        }
        self.reserved = len;
        Ok(())
    }

    fn finish(mut self, key: u64, note: u64) -> Result<ShardFile> {
        let (len, cache, now) = (self.len, self.cache, SystemTime::now());
        if let Some(shard) = cache.open(key) {
            // Replacing it would take it from its readers on other machines.
            return Ok(shard);
        }
        self.resize(len + TRAILER)?;
        // An even second in the past, which every file system keeps and no later write gives.
        let seal = (now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() & !1)
            .saturating_sub(2);
        let sealed = SystemTime::UNIX_EPOCH + Duration::from_secs(seal);
        let mut publish = || {
            let file = self.file();
            file.write_all_at(bytemuck::bytes_of(&[MAGIC, VERSION, key, note, seal]), len)?;
            file.set_times(FileTimes::new().set_modified(sealed).set_accessed(now))?;
            file.sync_all()?;
            match cache.0.publish(&self.path, key) {
                // It was evicted as abandoned, and still serves this reader.
                Err(why) if why.kind() == io::ErrorKind::NotFound => {}
                outcome => outcome?,
            }
            let file = self.file.take().expect("a draft is finished once");
            file.lock_shared().ok();
            let stat = Stat::of(&file.metadata()?);
            Ok(ShardFile::cached(file, stat, len, note))
        };
        publish().map_err(|why| cache.unwritable(&why))
    }
}

impl Write for Draft<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Interrupt::check()?;
        let more = bytes.len() as u64;
        if self.len + more + TRAILER > self.reserved {
            // Growing by an eighth keeps the ledger's lock rare. Near the limit, less must do.
            let (with_slack, ledger) = (self.len + self.len / 8 + more + TRAILER, &self.cache.0);
            match ledger.resize(self.file(), with_slack) {
                Ok(Grant::Granted) => self.reserved = with_slack,
                _ => self.reserve(more)?,
            }
        }
        self.file().write_all_at(bytes, self.len).map_err(|why| self.cache.unwritable(&why))?;
        self.len += more;
        if self.dated.elapsed() > HEARTBEAT {
            self.file().set_modified(SystemTime::now()).ok();
            self.dated = Instant::now();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if let Some(file) = &self.file {
            if self.reserved > 0 {
                self.cache.0.resize(file, 0).ok();
            }
            fs::remove_file(&self.path).ok();
            file.unlock().ok();
        }
    }
}
