//! Reading folders' entries. Where that is slow, the coming folders are read side by side.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, FileType};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::remote::RemoteFolder;
use crate::source::formats::shared::stamps::stamp_of;
use crate::storage::{Progress, in_parallel, is_litter, let_settle, refuse_loop};
use crate::sys::thread_cpu_time;
use crate::types::{Error, Interrupt, Result};

/// The most folders that are read at once.
pub(super) const AT_ONCE: usize = 64;
/// A folder that kept its reader waiting for this long is slow.
const SLOW: Duration = Duration::from_micros(500);

/// One folder's entries, but for litter. A link has its target's kind, unless it is broken.
pub(super) struct Entries {
    pub stamp: u64,
    /// Each is followed by a NUL.
    names: Vec<u8>,
    kinds: Vec<Kind>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Folder,
    File,
    Link,
    Other,
}

impl From<FileType> for Kind {
    fn from(kind: FileType) -> Self {
        match kind {
            _ if kind.is_dir() => Self::Folder,
            _ if kind.is_file() => Self::File,
            _ if kind.is_symlink() => Self::Link,
            _ => Self::Other,
        }
    }
}

impl Entries {
    pub fn new(stamp: u64) -> Self {
        Self { stamp, names: Vec::new(), kinds: Vec::new() }
    }

    pub fn push(&mut self, name: &[u8], kind: Kind) {
        self.names.extend(name.iter().chain(&[0]));
        self.kinds.push(kind);
    }

    fn read(folder: &Path, progress: &Progress) -> Result<Self> {
        let failed = |why: io::Error| Error::io(format!("cannot list {}", folder.display()), &why);
        let metadata = fs::metadata(folder).map_err(failed)?;
        let_settle(&metadata);
        let (mut names, mut kinds, mut links) = (Vec::new(), Vec::new(), Vec::new());
        for entry in fs::read_dir(folder).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            progress.advance(1)?;
            let (name, kind) = (entry.file_name(), entry.file_type().map_err(failed)?);
            if !is_litter(name.as_bytes()) {
                links.extend(
                    kind.is_symlink().then(|| (kinds.len(), names.len()..names.len() + name.len())),
                );
                names.extend(name.as_bytes().iter().chain(&[0]));
                kinds.push(kind.into());
            }
        }
        let path = |link: usize| folder.join(OsStr::from_bytes(&names[links[link].1.clone()]));
        let target = |link| {
            let Ok(target) = fs::metadata(path(link)) else { return Ok(None) };
            refuse_loop(&path(link), &target).map(|()| Some(target.file_type().into()))
        };
        in_parallel(links.len(), AT_ONCE / 4, target, |link, found| {
            found?.inspect(|&kind| kinds[links[link].0] = kind);
            Interrupt::check()
        })?;
        Ok(Self { stamp: stamp_of(&metadata), names, kinds })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Kind)> {
        super::names(&self.names).zip(self.kinds.iter().copied())
    }
}

/// Reads the folders below one root.
pub(super) struct Lister<'l> {
    root: &'l Path,
    remote: Option<&'l RemoteFolder>,
    progress: Progress,
    is_slow: bool,
    early: HashMap<Vec<u8>, Result<Entries>>,
}

impl<'l> Lister<'l> {
    pub fn new(root: &'l Path, remote: Option<&'l RemoteFolder>) -> Self {
        Self {
            root,
            remote,
            progress: Progress::files(None),
            is_slow: false,
            early: HashMap::new(),
        }
    }

    /// The entries of `folder`. `coming` are the folders that are known to be wanted after it.
    pub fn read(
        &mut self,
        folder: &[u8],
        coming: impl Iterator<Item = Vec<u8>>,
    ) -> Result<Entries> {
        if let Some(remote) = self.remote {
            return Ok(remote.entries(folder));
        } else if let Some(entries) = self.early.remove(folder) {
            return entries;
        }
        let Self { root, progress, early, .. } = self;
        let read = |folder: &[u8]| Entries::read(&root.join(OsStr::from_bytes(folder)), progress);
        if !self.is_slow {
            let (begun, cpu) = (Instant::now(), thread_cpu_time());
            let (entries, cpu) = (read(folder), thread_cpu_time() - cpu);
            self.is_slow = begun.elapsed() > 4 * cpu + SLOW;
            return entries;
        }
        let unread = coming.take(AT_ONCE).filter(|folder| !early.contains_key(folder));
        let all: Vec<_> = [folder.to_vec()].into_iter().chain(unread).collect();
        let keep = |number: usize, entries| {
            early.insert(all[number].clone(), entries);
            Ok(())
        };
        in_parallel(all.len(), AT_ONCE, |number| read(&all[number]), keep)?;
        self.is_slow = false;
        early.remove(folder).expect("it has been read")
    }
}
