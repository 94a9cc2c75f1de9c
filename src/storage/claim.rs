//! The claim to fill a shard, which spares other threads, processes and machines the same work.
//!
//! It is a file that holds the name of its holder's draft. Only one maker of a new file succeeds,
//! with or without locks. A claim that is ignored or taken over costs only a second fetch.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::ledger::is_growing;

pub(super) struct Claim {
    path: PathBuf,
    draft: PathBuf,
}

impl Claim {
    /// Whether someone is at work under the claim at `path`. One that was abandoned is removed.
    pub fn is_held(path: &Path) -> bool {
        let Some(draft) = draft_of(path) else { return false };
        // A lock that is free proves nothing, since the holder may be on another machine.
        let is_held = File::open(&draft).is_ok_and(|file| {
            let is_locked = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
            file.unlock().ok();
            is_locked || file.metadata().is_ok_and(|file| is_growing(&file))
        });
        if !is_held {
            drop(Self { path: path.to_owned(), draft });
        }
        is_held
    }

    #[cfg(feature = "cli")]
    pub fn remove_if_abandoned(path: &Path) {
        Self::is_held(path);
    }

    /// Claims `path` for the writer of `draft`, unless someone else has. Where it cannot be
    /// recorded, the claim is granted all the same.
    pub fn take(path: &Path, draft: &Path) -> Option<Self> {
        let name = draft.file_name().expect("a draft has a name").as_bytes();
        let record = |mut file: File| file.write_all(name).or_else(|_| fs::remove_file(path));
        match File::create_new(path).and_then(record) {
            Err(why) if why.kind() == io::ErrorKind::AlreadyExists && Self::is_held(path) => None,
            _ => Some(Self { path: path.to_owned(), draft: draft.to_owned() }),
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if draft_of(&self.path).is_some_and(|draft| draft == self.draft) {
            fs::remove_file(&self.path).ok();
        }
    }
}

/// The file whose age tells whether a claim's holder is alive: the claim itself while it is empty.
fn draft_of(claim: &Path) -> Option<PathBuf> {
    let name = OsString::from_vec(fs::read(claim).ok()?);
    Some(if name.is_empty() { claim.to_owned() } else { claim.with_file_name(name) })
}
