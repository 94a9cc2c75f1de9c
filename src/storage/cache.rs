//! The cache folder: where it is, and how a file in it is made once and replaced whole.

use std::fs::{self, File, OpenOptions, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use tempfile::NamedTempFile;

use super::inventory::evict_unused;
use crate::sys::{is_on_network, user_id};

/// The folder for what flatbatch derives from datasets. All of it can be made again.
#[derive(Clone, Debug)]
pub struct Cache {
    pub(crate) folder: PathBuf,
    /// The most bytes of fetched and unpacked shards.
    pub(crate) shard_limit: Option<u64>,
}

impl Cache {
    /// `chosen`, else `FLATBATCH_CACHE`, else the XDG cache.
    pub fn new(chosen: Option<&Path>) -> Self {
        let variable = |name| env::var_os(name).filter(|v| !v.is_empty()).map(PathBuf::from);
        let folder = chosen.map(Path::to_owned).or_else(|| variable("FLATBATCH_CACHE"));
        let folder = folder.unwrap_or_else(|| {
            let base = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
            base.unwrap_or_else(env::temp_dir).join("flatbatch")
        });
        Self { folder: std::path::absolute(&folder).unwrap_or(folder), shard_limit: None }
    }

    /// This user's folder among the machine's temporary files, if no other machine or user can
    /// reach it.
    pub(super) fn of_this_machine() -> Option<Self> {
        let folder = env::temp_dir().join(format!("flatbatch-{}", user_id()));
        fs::DirBuilder::new().mode(0o700).create(&folder).ok();
        let found = fs::symlink_metadata(&folder).ok()?;
        let is_own = found.is_dir() && found.uid() == user_id() && found.mode() & 0o022 == 0;
        (is_own && !is_on_network(&File::open(&folder).ok()?)).then(|| Self::new(Some(&folder)))
    }

    /// The subfolder in which Python keeps Arrow files of tables that lie in no file. Each is named by
    /// 16 hexadecimal digits.
    pub(crate) fn folder_of_copies(&self) -> PathBuf {
        evict_unused(&self.folder);
        self.folder("copies")
    }

    /// The subfolder for one kind of file.
    pub(super) fn folder(&self, kind: &str) -> PathBuf {
        self.folder.join(kind)
    }

    /// One file: `kind` names a subfolder, and `key` the file in it.
    pub(super) fn entry(&self, kind: &str, key: u64) -> Entry {
        Entry { path: self.folder(kind).join(format!("{key:016x}")) }
    }
}

/// A file in the cache, which may not exist yet.
#[derive(Debug)]
pub(super) struct Entry {
    pub path: PathBuf,
}

impl Entry {
    /// Waits until no other thread or process is making this file, as far as locks can tell.
    pub fn lock(&self) -> io::Result<Lock> {
        fs::create_dir_all(self.folder())?;
        let path = self.path.with_extension("lock");
        OpenOptions::new().create(true).append(true).open(path).map(Lock::wait)
    }

    /// An empty file beside this one, to be filled and then published. Since the cache is about to
    /// grow, what has long gone unused is evicted first.
    pub fn draft(&self) -> io::Result<NamedTempFile> {
        self.folder().parent().inspect(|root| evict_unused(root));
        let as_the_umask_allows = Permissions::from_mode(0o666);
        tempfile::Builder::new().permissions(as_the_umask_allows).tempfile_in(self.folder())
    }

    /// Puts `draft` in place, unless `usable` finds that someone else has made the file meanwhile.
    /// They can where locks do not reach, and replacing their file would take it from under them.
    pub fn publish<T>(
        &self,
        draft: NamedTempFile,
        usable: impl Fn() -> Option<T>,
    ) -> io::Result<Option<T>> {
        let Err(refused) = draft.persist_noclobber(&self.path) else { return Ok(None) };
        match usable() {
            None => Ok(refused.file.persist(&self.path).map(|_| None)?),
            theirs => Ok(theirs),
        }
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().expect("an entry lies in a folder")
    }
}

/// An exclusive lock on a file.
pub(super) struct Lock(pub File);

impl Lock {
    /// Waits for the lock. A file system without locks costs repeated work.
    pub fn wait(file: File) -> Self {
        while file.lock().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
        Self(file)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child that was forked meanwhile would keep the lock.
        self.0.unlock().ok();
    }
}
