//! Stamps of local files and folders, by which an index of loose files finds that it is stale.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::types::keyed;

/// The stamp of a path that leads nowhere, such as a link to a disk that is not mounted.
pub(crate) const MISSING: u64 = 0;

/// A number that changes when a file does, or when a folder gains, loses or renames an entry.
pub(crate) fn stamp(path: &Path) -> u64 {
    fs::metadata(path).as_ref().map_or(MISSING, stamp_of)
}

pub(crate) fn stamp_of(found: &Metadata) -> u64 {
    let times = [found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec()];
    times.into_iter().fold(found.size(), |stamp, time| keyed(stamp, time as u64))
}
