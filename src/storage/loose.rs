//! The files that single records name, on a disk or at a URL.

use std::ffi::CStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::location::REFUSED;
use super::{Location, Remotes, local, timed};
use crate::sys::Scratch;
use crate::types::{Error, ErrorKind, Result};

/// Reads such files, with one dataset's credentials. A name starts from a root, unless it is
/// absolute or a URL itself.
#[derive(Clone)]
pub(crate) struct LooseFiles(pub(super) Arc<Remotes>);

/// Records that may come from several datasets, each with its own credentials.
pub(crate) trait HasLooseFiles: Sync {
    fn loose_files(&self, record: u64) -> &LooseFiles;
}

impl Default for LooseFiles {
    fn default() -> Self {
        Self(Remotes::new(Default::default(), None))
    }
}

impl LooseFiles {
    /// A name that leads to no file is the record's fault, and not that of the storage.
    pub fn read<'a>(
        &self,
        root: &Path,
        name: &[u8],
        suffix: &str,
        scratch: &'a Scratch,
    ) -> Result<&'a [u8]> {
        let Some(url) = self.url(root, name, suffix) else {
            return local::read_named(root, name, suffix, scratch);
        };
        let absent = || Error::data(format!("the file {:.300} does not exist", url.to_string()));
        self.fetch(&url, scratch)?.ok_or_else(absent)
    }

    /// A file that was listed, and so must exist.
    pub fn read_listed<'a>(
        &self,
        root: &Path,
        name: &[u8],
        scratch: &'a Scratch,
    ) -> Result<&'a [u8]> {
        match self.url(root, name, "") {
            Some(url) => self.fetch(&url, scratch)?.ok_or_else(|| url.absent()),
            None => local::read_whole(local::path_below(root, name, "", scratch)?, scratch),
        }
    }

    pub fn read_if_present<'a>(
        &self,
        path: &CStr,
        scratch: &'a Scratch,
    ) -> Result<Option<&'a [u8]>> {
        match self.url(Path::new(""), path.to_bytes(), "") {
            Some(url) => self.fetch(&url, scratch),
            None => local::read_if_present(path, u64::MAX, scratch),
        }
    }

    /// A number that changes when the file does. It is 0 if there is none.
    pub fn stamp(&self, root: &Path, name: &[u8], suffix: &str, scratch: &Scratch) -> Result<u64> {
        let Some(url) = self.url(root, name, suffix) else {
            return local::stamp_named(root, name, suffix, scratch);
        };
        match timed(|| url.find()) {
            Ok(found) => Ok(found.map_or(0, |stat| xxh3_64_with_seed(url.as_bytes(), stat.stamp))),
            // Reading it says what is wrong.
            Err(error) if error.cause().contains(REFUSED) || error.kind() == ErrorKind::Spec => {
                Ok(0)
            }
            Err(error) => Err(error),
        }
    }

    /// The file's URL, unless it is on a disk.
    pub fn url(&self, root: &Path, name: &[u8], suffix: &str) -> Option<Location> {
        let root = root.as_os_str().as_bytes();
        if !Location::is_url(name) && (!Location::is_url(root) || name.starts_with(b"/")) {
            return None;
        }
        let (root, name) = (Location::new(root, &self.0), [name, suffix.as_bytes()].concat());
        let url = if Location::is_url(&name) { root.other(&name) } else { root.join(&name) };
        let bytes = url.as_bytes();
        Some(match bytes.starts_with(b"http") {
            // A fragment is for the browser.
            true => url.other(bytes.split(|&byte| byte == b'#').next().unwrap_or(bytes)),
            false => url.other(&without_dots(bytes)),
        })
    }

    fn fetch<'a>(&self, url: &Location, scratch: &'a Scratch) -> Result<Option<&'a [u8]>> {
        timed(|| self.0.read_whole(url, scratch))
    }
}

/// A bucket has no `.` and `..`, so they are followed here, but never out of it.
fn without_dots(url: &[u8]) -> Vec<u8> {
    let mut parts = Vec::new();
    for part in url.split(|&byte| byte == b'/') {
        match part {
            b"." => {}
            b".." if parts.len() > 3 => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join(&b'/')
}
