//! A file or folder, on a disk or in an object store.

use std::ffi::{CString, OsStr};
use std::fmt;
use std::fs::{self, File, Metadata};
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::io::{Read, Seek, SeekFrom};
use std::mem::take;
use std::ops::ControlFlow::Continue;
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::local::{let_settle, refuse_loop, retried};
use super::{LooseFiles, Remotes, in_parallel};
use crate::sys::open_for_reading;
use crate::types::{Error, ErrorKind, Result, keyed};

/// Folders that tools leave behind, besides those whose names begin with a dot.
const IGNORED_FOLDERS: [&[u8]; 3] = [b"__MACOSX", b"__pycache__", b"lost+found"];
/// The most files that are looked up at once, and the most names that are gathered for that.
pub(crate) const PARALLEL_STATS: usize = 64;
pub(crate) const STAT_RUN: usize = 4096;
pub(super) const REFUSED: &str = "access is refused";

/// Whether a file or folder of this name is no part of a dataset.
pub(crate) fn is_litter(name: &[u8]) -> bool {
    name.starts_with(b".") || IGNORED_FOLDERS.contains(&name)
}

/// A file's size and version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stat {
    pub size: u64,
    /// Made from the size and the time, or the ETag. It is never 0.
    pub stamp: u64,
}

impl Stat {
    pub fn new(size: u64, version: u64) -> Self {
        Self { size, stamp: keyed(size, version).max(1) }
    }

    pub fn of(file: &Metadata) -> Self {
        Self::new(file.size(), keyed(file.mtime() as u64, file.mtime_nsec() as u64))
    }

    /// The stat of a file, once no later write could leave it as it is. A folder has none.
    pub fn settled(found: &Metadata) -> Option<Self> {
        (!found.is_dir()).then(|| {
            let_settle(found);
            Self::of(found)
        })
    }
}

/// Is called with a file's name, relative to the folder that is listed, and its stat.
pub(crate) type Listener<'l> = dyn FnMut(&[u8], Stat) -> Result<ControlFlow<()>> + 'l;

/// A path or a URL.
#[derive(Clone)]
pub(crate) struct Location {
    name: PathBuf,
    remotes: Arc<Remotes>,
}

impl Location {
    pub fn new(name: &[u8], remotes: &Arc<Remotes>) -> Self {
        Self { name: OsStr::from_bytes(name).into(), remotes: Arc::clone(remotes) }
    }

    /// Whether `name` begins like `s3://`.
    pub fn is_url(name: &[u8]) -> bool {
        let scheme = name.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        scheme > 0 && name[scheme..].starts_with(b"://")
    }

    /// Another path or URL, reached with the same credentials.
    pub fn other(&self, name: &[u8]) -> Self {
        Self::new(name, &self.remotes)
    }

    pub(crate) fn remotes(&self) -> &Remotes {
        &self.remotes
    }

    /// What reads the files that records name, with the same credentials.
    pub fn loose_files(&self) -> LooseFiles {
        LooseFiles(Arc::clone(&self.remotes))
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.name.as_os_str().as_bytes()
    }

    /// The path, unless this is a URL.
    pub fn local(&self) -> Option<&Path> {
        (!Self::is_url(self.as_bytes())).then_some(&self.name)
    }

    /// Whether it is on a web server, which has files but no folders.
    pub fn is_on_web(&self) -> bool {
        self.as_bytes().starts_with(b"http") && self.local().is_none()
    }

    pub fn has_query(&self) -> bool {
        !self.split().1.is_empty()
    }

    /// The name, and a web address's query.
    fn split(&self) -> (&[u8], &[u8]) {
        let all = self.as_bytes();
        let query = all.iter().position(|&byte| byte == b'?').filter(|_| all.starts_with(b"http"));
        all.split_at(query.filter(|_| Self::is_url(all)).unwrap_or(all.len()))
    }

    /// The last part of the name.
    pub fn file_name(&self) -> &[u8] {
        self.split().0.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    /// What is called `relative` in this folder.
    pub fn join(&self, relative: &[u8]) -> Self {
        let (folder, query) = self.split();
        self.other(&[folder.strip_suffix(b"/").unwrap_or(folder), b"/", relative, query].concat())
    }

    /// The folder that holds this, with a slash at its end.
    pub fn parent(&self) -> Self {
        let (name, query) = self.split();
        self.other(&[&name[..name.len() - self.file_name().len()], query].concat())
    }

    /// The file's stat, or `None` if there is no such file. A folder is no file.
    pub fn find(&self) -> Result<Option<Stat>> {
        let Some(path) = self.local() else { return self.remotes.stat(self) };
        match fs::metadata(path) {
            Ok(found) => Ok(Stat::settled(&found)),
            Err(why) if matches!(why.kind(), NotFound | NotADirectory) => Ok(None),
            Err(why) => Err(Error::io(format!("cannot open {self}"), &why)),
        }
    }

    /// As [`find`](Self::find), for a file that the user did not name. A store that may not be
    /// listed refuses a name that it lacks.
    pub fn find_beside(&self) -> Result<Option<Stat>> {
        self.find()
            .or_else(|error| if error.cause().contains(REFUSED) { Ok(None) } else { Err(error) })
    }

    /// The stat of a file that must exist.
    pub fn stat(&self) -> Result<Stat> {
        self.find()?.ok_or_else(|| self.absent())
    }

    pub fn absent(&self) -> Error {
        Error::new(ErrorKind::Io, format!("the file {self} does not exist"))
            .remedy("Check its name, or put it back.")
    }

    /// The error for a file that is no longer the one that was indexed.
    pub fn changed(&self) -> Error {
        Error::new(ErrorKind::Io, format!("{self} has changed since the dataset was opened"))
            .remedy("Let its writer finish, and open the dataset again.")
    }

    /// Opens a local file.
    pub fn open(&self) -> Result<File> {
        let path = CString::new(self.as_bytes()).map_err(|_| self.absent())?;
        retried(|| open_for_reading(&path)).map_err(|error| error.at(self))
    }

    /// All of a file, which must be the version that `stat` describes.
    pub fn read(&self, stat: Stat) -> Result<Box<dyn Read + '_>> {
        self.read_range(stat, 0..stat.size)
    }

    /// Some bytes of a file. A broken download goes on from where it broke, and one that ends
    /// early is an error.
    pub fn read_range(&self, stat: Stat, range: Range<u64>) -> Result<Box<dyn Read + '_>> {
        if self.local().is_none() {
            return self.remotes.read(self, stat, range);
        }
        let mut file = self.open()?;
        let failed = |why| Error::io(format!("cannot read {self}"), &why);
        if Stat::of(&file.metadata().map_err(failed)?) != stat {
            return Err(self.changed());
        }
        file.seek(SeekFrom::Start(range.start)).map_err(failed)?;
        Ok(Box::new(file.take(range.end - range.start)))
    }

    /// Shows `listener` the files below this folder whose names are `wanted`, in no fixed order.
    pub fn list(&self, wanted: &dyn Fn(&[u8]) -> bool, listener: &mut Listener<'_>) -> Result<()> {
        if self.local().is_none() {
            return self.remotes.list(self, &mut |name, stat| {
                let litter = name.split(|&byte| byte == b'/').any(is_litter);
                match !litter && name.last().is_some_and(|&last| last != b'/') && wanted(name) {
                    true => listener(name, stat),
                    false => Ok(ControlFlow::Continue(())),
                }
            });
        }
        let mut waiting = vec![PathBuf::new()];
        while let Some(folder) = waiting.pop() {
            let full = self.name.join(&folder);
            let failed = |why| Error::io(format!("cannot list {}", full.display()), &why);
            let mut files = Vec::new();
            for entry in fs::read_dir(&full).map_err(failed)? {
                let entry = entry.map_err(failed)?;
                let (kind, path) =
                    (entry.file_type().map_err(failed)?, folder.join(entry.file_name()));
                let name = path.as_os_str().as_bytes();
                if is_litter(entry.file_name().as_bytes()) {
                    continue;
                } else if kind.is_dir() {
                    waiting.push(path);
                } else if kind.is_symlink()
                    && let Some(target) = fs::metadata(entry.path()).ok().filter(Metadata::is_dir)
                {
                    refuse_loop(&entry.path(), &target)?;
                    waiting.push(path);
                } else if wanted(name) {
                    files.push(path);
                }
                if files.len() == STAT_RUN && self.show(&take(&mut files), listener)?.is_break() {
                    return Ok(());
                }
            }
            if self.show(&files, listener)?.is_break() {
                return Ok(());
            }
        }
        Ok(())
    }

    /// Looks up some of this folder's `files` side by side, and shows them to `listener`.
    fn show(&self, files: &[PathBuf], listener: &mut Listener<'_>) -> Result<ControlFlow<()>> {
        let (name, mut flow) = (|file: usize| files[file].as_os_str().as_bytes(), Continue(()));
        let outcome = in_parallel(
            files.len(),
            PARALLEL_STATS,
            |file| self.join(name(file)).stat(),
            |file, stat| {
                flow = listener(name(file), stat?)?;
                // Only an error ends the work.
                flow.continue_value().ok_or_else(|| Error::data("no more are wanted"))
            },
        );
        if flow.is_break() { Ok(flow) } else { outcome.map(Continue) }
    }
}

/// Leaves out a web address's query, which may hold a token.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        OsStr::from_bytes(self.split().0).display().fmt(f)
    }
}
