//! A folder in a bucket, which is listed whole and then walked as if it were on a disk.

use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::entries::{Entries, Kind};
use crate::source::open::Files;
use crate::source::open::media::is_media;
use crate::storage::{Location, Progress};
use crate::types::{Error, Result, keyed};

const USE_A_TABLE: &str = "List them in a table, and read them with read_file().";

pub(super) struct RemoteFolder {
    /// The deepest folder that holds all that was named.
    pub root: PathBuf,
    /// What was named. Files have their stat.
    pub named: Files,
    /// The files in the named folders, sorted.
    listed: Files,
    /// It changes when any file comes, goes or changes.
    pub stamp: u64,
}

impl RemoteFolder {
    /// It is `None` if all of the `locations` are on a disk.
    pub fn list(locations: &Files) -> Result<Option<Self>> {
        let Some((first, _)) = locations.entries().find(|(each, _)| each.local().is_none()) else {
            return Ok(None);
        };
        for (location, _) in locations.entries() {
            if location.local().is_some() || store_of(&location) != store_of(&first) {
                let cause = format!("{first} and {location} lie in no common folder");
                let remedy = format!("Open each, and join them with concat(). Or: {USE_A_TABLE}");
                return Err(Error::spec(cause).remedy(remedy));
            } else if location.has_query() {
                let cause = format!("{location} has a query, and so is no file of a folder");
                return Err(Error::spec(cause).remedy(USE_A_TABLE));
            }
        }
        let (mut named, mut listed) = (locations.clone(), Files::new(&first));
        named.find_all()?;
        let (mut root, progress) = (None::<Vec<u8>>, Progress::files(None));
        for (location, stat) in named.entries() {
            if stat.is_none() {
                let before = listed.len();
                if !is_media(location.file_name()) || !location.is_on_web() {
                    location.list(&|_| true, &mut |name, stat| {
                        listed.push(&location.join(name), Some(stat));
                        progress.advance(1).map(ControlFlow::Continue)
                    })?;
                }
                if listed.len() == before {
                    return Err(location.absent());
                }
            }
            let own = if stat.is_some() { location.parent() } else { location.join(b"") };
            let root = root.get_or_insert_with(|| own.as_bytes().to_vec());
            while !own.as_bytes().starts_with(root) {
                root.pop();
                root.truncate(memchr::memrchr(b'/', root).map_or(0, |slash| slash + 1));
            }
        }
        listed.sort_from(0);
        let root = root.unwrap_or_default();
        let root = OsStr::from_bytes(root.strip_suffix(b"/").unwrap_or(&root)).into();
        let stamp = keyed(named.digest(), listed.digest()).max(1);
        Ok(Some(Self { root, named, listed, stamp }))
    }

    /// The files and subfolders of the folder that `relative` leads to.
    pub fn entries(&self, relative: &[u8]) -> Entries {
        let slash: &[u8] = if relative.is_empty() { b"" } else { b"/" };
        let folder = [self.root.as_os_str().as_bytes(), b"/", relative, slash].concat();
        let (mut entries, mut last) = (Entries::new(self.stamp), &[][..]);
        for path in self.listed.names_from(&folder).map_while(|name| name.strip_prefix(&folder[..]))
        {
            // With its slash, if it is a folder.
            let name = path.split_inclusive(|&byte| byte == b'/').next().unwrap_or_default();
            match name.strip_suffix(b"/") {
                _ if name == last => {}
                Some([]) => {}
                Some(name) => entries.push(name, Kind::Folder),
                None => entries.push(name, Kind::File),
            }
            last = name;
        }
        entries
    }
}

/// A URL's scheme, and its bucket or host.
fn store_of(url: &Location) -> Vec<&[u8]> {
    url.as_bytes().split(|&byte| byte == b'/').take(3).collect()
}
