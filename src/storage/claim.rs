//! The claim to fill a shard, which spares other threads, processes and machines the same work.
//!
//! It is a symbolic link to its holder's draft, since making one is atomic on every network file
//! system, with or without locks. A claim that is ignored or taken over costs only a second fetch.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::ledger::is_growing;

pub(super) struct Claim {
    path: PathBuf,
    /// The name of the holder's draft, which lies in the same folder.
    draft: PathBuf,
}

impl Claim {
    /// Whether someone is at work under the claim at `path`. One that was abandoned is removed.
    pub fn is_held(path: &Path) -> bool {
        if !path.is_symlink() {
            return false;
        }
        // A lock that is free proves nothing, since the holder may be on another machine.
        let is_held = File::open(path).is_ok_and(|draft| {
            let is_locked = matches!(draft.try_lock_shared(), Err(TryLockError::WouldBlock));
            draft.unlock().ok();
            is_locked || draft.metadata().is_ok_and(|draft| is_growing(&draft))
        });
        if !is_held {
            fs::remove_file(path).ok();
        }
        is_held
    }

    /// Claims `path` for the writer of `draft`, unless someone else has. A file system that has no
    /// links grants every claim.
    pub fn take(path: &Path, draft: &Path) -> Option<Self> {
        let draft = PathBuf::from(draft.file_name().expect("a draft has a name"));
        match symlink(&draft, path) {
            Err(why) if why.kind() == io::ErrorKind::AlreadyExists && Self::is_held(path) => None,
            _ => Some(Self { path: path.to_owned(), draft }),
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if fs::read_link(&self.path).is_ok_and(|holder| holder == self.draft) {
            fs::remove_file(&self.path).ok();
        }
    }
}
