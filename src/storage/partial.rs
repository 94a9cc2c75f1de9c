//! A large file of which only some ranges are read, such as a recording that is cut into segments.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::local::{path_below, retried};
use super::{Location, LooseFiles, Reads, Stat, timed};
use crate::sys::{ReadBuffer, Scratch, open_for_reading};
use crate::types::{Error, Result, keyed};

/// A smaller file is read whole, which takes less time than the several reads of a part.
const MIN_LOCAL_SIZE: u64 = 128 << 10;
const MIN_REMOTE_SIZE: u64 = 8 << 20;

/// How a record names a file: `name` and then `suffix`, from `root` unless it is absolute or a URL.
#[derive(Clone, Copy)]
pub(crate) struct FileName<'a> {
    pub files: &'a LooseFiles,
    pub root: &'a Path,
    pub name: &'a [u8],
    pub suffix: &'a str,
}

impl FileName<'_> {
    fn url(&self) -> Option<Location> {
        self.files.url(self.root, self.name, self.suffix)
    }

    /// The file's stat, if it is worth reading in parts.
    fn stat(&self, scratch: &Scratch) -> Option<Stat> {
        let Some(url) = self.url() else {
            let path = path_below(self.root, self.name, self.suffix, scratch).ok()?;
            let found = timed(|| Path::new(OsStr::from_bytes(path.to_bytes())).metadata()).ok()?;
            return (found.is_file() && found.len() >= MIN_LOCAL_SIZE).then(|| Stat::of(&found));
        };
        // A web server may answer each request for a range with the whole file.
        let found = if url.is_on_web() { None } else { timed(|| url.find()).ok()? };
        found.filter(|stat| stat.size >= MIN_REMOTE_SIZE)
    }
}

/// A file that is read a range at a time. Each range stays in the scratch space under a key, so a
/// worker finds those that a reader has read ahead for it.
pub struct PartialFile<'a> {
    name: FileName<'a>,
    stat: Stat,
    /// A hash of the name.
    key: u64,
    ahead: Option<&'a Reads>,
    scratch: &'a Scratch,
    /// Scratch space drops nothing, so this is kept only within [`while_open`](Self::while_open).
    handle: Cell<Option<File>>,
    keeps_handle: Cell<bool>,
}

impl<'a> PartialFile<'a> {
    /// `None` for a file that is better read whole. That is also how to learn what is wrong with it.
    pub(crate) fn find(
        name: FileName<'a>,
        ahead: Option<&'a Reads>,
        scratch: &'a Scratch,
    ) -> Result<Option<&'a Self>> {
        let pieces = [name.root.as_os_str().as_bytes(), name.name, name.suffix.as_bytes()];
        let key = pieces.iter().fold(0, |seed, piece| xxh3_64_with_seed(piece, seed));
        let stat = match ahead.and_then(|reads| reads.scratch.recall([key, 0])) {
            Some(words) => {
                let [size, stamp] = bytemuck::pod_read_unaligned(words);
                Stat { size, stamp }
            }
            None => {
                let Some(stat) = name.stat(scratch) else { return Ok(None) };
                scratch.remember([key, 0], bytemuck::bytes_of(&[stat.size, stat.stamp]))?;
                stat
            }
        };
        let (handle, keeps_handle) = Default::default();
        Ok(Some(scratch.put(Self { name, stat, key, ahead, scratch, handle, keeps_handle })?))
    }

    pub(crate) fn size(&self) -> usize {
        self.stat.size as usize
    }

    /// The bytes of a range that lies inside the file.
    pub(crate) fn read(&self, range: Range<usize>) -> Result<&'a [u8]> {
        if range.is_empty() {
            return Ok(&[]);
        }
        let key = [self.key, keyed(range.start as u64, range.end as u64)];
        match self.ahead.and_then(|reads| reads.scratch.recall(key)) {
            Some(bytes) => Ok(bytes),
            None => self.scratch.recall_or(key, |scratch| match self.name.url() {
                Some(url) => self.fetch(&url, range, scratch),
                None => self.read_local(range, scratch),
            }),
        }
    }

    /// Runs `work`, whose reads then open the file only once.
    pub(crate) fn while_open<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Closer<'c, 'a>(&'c PartialFile<'a>);
        impl Drop for Closer<'_, '_> {
            fn drop(&mut self) {
                self.0.keeps_handle.set(false);
                self.0.handle.take();
            }
        }
        self.keeps_handle.set(true);
        let _closer = Closer(self);
        work()
    }

    fn read_local<'s>(&self, range: Range<usize>, scratch: &'s Scratch) -> Result<&'s [u8]> {
        let FileName { root, name, suffix, .. } = self.name;
        let file = match self.handle.take() {
            Some(file) => file,
            None => {
                let path = path_below(root, name, suffix, scratch)?;
                retried(|| open_for_reading(path))?
            }
        };
        let mut buffer = ReadBuffer::new(range.len(), scratch)?;
        retried(|| buffer.fill(&file, range.start as u64))?;
        self.handle.set(self.keeps_handle.get().then_some(file));
        Ok(buffer.into_bytes())
    }

    fn fetch<'s>(
        &self,
        url: &Location,
        range: Range<usize>,
        scratch: &'s Scratch,
    ) -> Result<&'s [u8]> {
        let bytes = scratch.uncleared(range.len())?;
        timed(|| {
            let mut body = url.read_range(self.stat, range.start as u64..range.end as u64)?;
            body.read_exact(bytes).map_err(|why| Error::io(url, &why))
        })?;
        Ok(bytes)
    }
}

impl fmt::Debug for PartialFile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PartialFile({}{})", self.name.name.escape_ascii(), self.name.suffix)
    }
}
