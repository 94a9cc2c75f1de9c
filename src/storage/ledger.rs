//! The total size of the shard cache, shared by every process that uses it.
//!
//! The file `ledger` holds two `u64`: a total that is never below the size of all the cache's files,
//! and its complement as a check. The total is raised, under a lock, before a file grows. The folder
//! is listed when it would pass the limit.
//!
//! Where locks fail, processes can overwrite one another's totals, so each also lists the folder
//! whenever it has added a sixteenth of the limit.

use std::collections::BinaryHeap;
use std::fs::{self, File, Metadata, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use super::cache::Lock;
use crate::sys::{PerProcess, free_space};
use crate::types::lock;

pub(super) const FINISHED: &str = "fbshard";
pub(super) const DRAFT: &str = "fbpart";
pub(super) const CLAIM: &str = "claim";
/// A shard that a loader has finished with gets an access time this far in the past, so that it is
/// evicted before any that was fetched ahead.
pub(super) const SPENT: Duration = Duration::from_secs(3600);
/// How many files one listing remembers as the next to go.
const CANDIDATES: usize = 4096;
/// A draft that has not grown for this long counts as abandoned, unless it is locked.
const STALLED: Duration = Duration::from_secs(5);

pub(super) struct Ledger {
    pub folder: PathBuf,
    limit: Option<u64>,
    listing: PerProcess<Mutex<Listing>>,
}

/// What this process knows from its last listing of the folder.
#[derive(Default)]
struct Listing {
    /// Spent shards, with the oldest at the end.
    spent: Vec<Candidate>,
    /// The bytes that it has added since.
    added: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    used: SystemTime,
    key: u64,
    is_draft: bool,
}

/// The answer to a request for space.
#[derive(PartialEq, Eq)]
pub(super) enum Grant {
    Granted,
    /// Shards are coming in, which may be evicted once they are whole.
    TryLater,
    CacheFull,
}

impl Ledger {
    pub fn new(folder: PathBuf, limit: Option<u64>) -> Self {
        Self { folder, limit, listing: PerProcess::default() }
    }

    pub fn path(&self, key: u64, ending: &str) -> PathBuf {
        self.folder.join(format!("{key:016x}.{ending}"))
    }

    /// The limit that was given, or else half of the room that the disk has for the cache.
    pub fn limit(&self) -> u64 {
        self.limit.unwrap_or_else(|| {
            let held = File::open(self.folder.join("ledger")).ok().as_ref().and_then(total);
            let free = self.folder.ancestors().find_map(free_space).unwrap_or(u64::MAX);
            free.saturating_add(held.unwrap_or(0)) / 2
        })
    }

    /// Gives a draft its final name. A listing that ran meanwhile could miss both names.
    pub fn publish(&self, draft: &Path, key: u64) -> io::Result<()> {
        let _locks = (lock(self.listing.get()), self.lock()?);
        fs::rename(draft, self.path(key, FINISHED))
    }

    fn lock(&self) -> io::Result<Lock> {
        open_or_make(&self.folder.join("ledger")).map(Lock::wait)
    }

    /// Sets the length of `draft`, first evicting what it takes to stay within the limit.
    pub fn resize(&self, draft: &File, len: u64) -> io::Result<Grant> {
        let Listing { spent, added } = &mut *lock(self.listing.get());
        let ledger = self.lock()?;
        let (limit, had) = (self.limit(), draft.metadata()?.len());
        let fits = |held: u64| len <= had || held.saturating_add(len - had) <= limit;
        let is_trusted = |&held: &u64| held >= had && (len <= had || *added <= limit / 16);
        let mut held = total(&ledger.0).filter(is_trusted).unwrap_or(u64::MAX);
        while held < u64::MAX
            && !fits(held)
            && let Some(oldest) = spent.pop()
        {
            held = held.saturating_sub(self.evict(&oldest));
        }
        let mut grant = Grant::Granted;
        if held == u64::MAX || !fits(held) {
            let arriving;
            (held, arriving, *spent) = self.list()?;
            *added = 0;
            while !fits(held)
                && let Some(oldest) = spent.pop()
            {
                held = held.saturating_sub(self.evict(&oldest));
            }
            spent.retain(|file| file.used.elapsed().is_ok_and(|age| age > SPENT / 2));
            if !fits(held) {
                grant = if arriving { Grant::TryLater } else { Grant::CacheFull };
            }
        }
        // Whichever step a process dies before, the total is not too low.
        let granted = if grant == Grant::Granted { len } else { had };
        if granted < had {
            draft.set_len(granted)?;
        }
        let held = held.saturating_add(granted).saturating_sub(had);
        ledger.0.write_all_at(bytemuck::bytes_of(&[held, !held]), 0)?;
        if granted > had {
            draft.set_len(granted)?;
            *added += granted - had;
        }
        Ok(grant)
    }

    /// Removes every file that is not in use.
    #[cfg(feature = "cli")]
    pub fn clear(&self) -> io::Result<()> {
        let ledger = self.lock()?;
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let file = entry.metadata().ok().filter(|file| file.is_file());
            if let Some(((key, is_draft), file)) = own_name(&entry.path()).zip(file) {
                self.evict(&Candidate { used: file.accessed()?, key, is_draft });
            }
        }
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            let is_own = own_name(&path.with_extension(DRAFT)).is_some();
            if is_own && path.extension().is_some_and(|ending| ending == CLAIM) {
                super::claim::Claim::remove_if_abandoned(&path);
            }
        }
        let (held, ..) = self.list()?;
        ledger.0.write_all_at(bytemuck::bytes_of(&[held, !held]), 0)
    }

    /// The size of our own files, whether any is growing, and those that should go first.
    fn list(&self) -> io::Result<(u64, bool, Vec<Candidate>)> {
        let (mut held, mut arriving, mut oldest) = (0, false, BinaryHeap::new());
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let Some((key, is_draft)) = own_name(&entry.path()) else { continue };
            let Some(file) = entry.metadata().ok().filter(|file| file.is_file()) else { continue };
            held += file.len();
            arriving |= is_draft && file.len() > 0 && is_growing(&file);
            let used = if is_draft { SystemTime::UNIX_EPOCH } else { file.accessed()? };
            oldest.push(Candidate { used, key, is_draft });
            if oldest.len() > CANDIDATES {
                oldest.pop();
            }
        }
        Ok((held, arriving, oldest.into_sorted_vec().into_iter().rev().collect()))
    }

    /// Removes a file unless it is in use, or has been since it was listed. Gives the bytes freed.
    fn evict(&self, &Candidate { used, key, is_draft }: &Candidate) -> u64 {
        let path = self.path(key, if is_draft { DRAFT } else { FINISHED });
        let removed = || {
            let file = OpenOptions::new().read(true).write(true).open(&path).ok()?;
            if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                return None;
            }
            let (now, file) = (file.metadata().ok()?, Lock(file));
            let unused = if is_draft { !is_growing(&now) } else { now.accessed().ok()? <= used };
            (unused && is_at(&file.0, &path) && fs::remove_file(&path).is_ok()).then_some(now.len())
        };
        removed().unwrap_or(0)
    }
}

/// Whether a draft has been written to lately. Another machine's clock may be ahead of ours.
pub(super) fn is_growing(draft: &Metadata) -> bool {
    let distance = |time: SystemTime| time.elapsed().unwrap_or_else(|ahead| ahead.duration());
    draft.modified().is_ok_and(|time| distance(time) < STALLED)
}

fn open_or_make(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path)
}

fn total(ledger: &File) -> Option<u64> {
    let mut words = [0u64; 2];
    ledger.read_exact_at(bytemuck::bytes_of_mut(&mut words), 0).ok()?;
    (words[0] == !words[1]).then_some(words[0])
}

/// The key of a file that the cache made, and whether it is a draft.
pub(super) fn own_name(path: &Path) -> Option<(u64, bool)> {
    let (key, ending) = path.file_name()?.to_str()?.split_once('.')?;
    let key = u64::from_str_radix(key, 16).ok().filter(|_| key.len() == 16)?;
    [FINISHED, DRAFT].contains(&ending).then_some((key, ending == DRAFT))
}

/// Whether `path` still names this very file.
fn is_at(file: &File, path: &Path) -> bool {
    let identity = |file: fs::Metadata| (file.dev(), file.ino());
    fs::metadata(path)
        .map(identity)
        .is_ok_and(|named| file.metadata().map(identity).ok() == Some(named))
}
