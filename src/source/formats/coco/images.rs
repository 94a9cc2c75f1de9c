//! Finding the file that a `file_name` refers to. Tools write the paths of the machine that they
//! ran on: with backslashes, absolute, or as URLs. Such a path is matched by its last components.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use xxhash_rust::xxh3::xxh3_64;

use crate::storage::Location;

/// The most path components that are tried.
const MAX_PARTS: usize = 16;

/// The folder of the images.
pub(super) struct Images {
    pub folder: PathBuf,
    /// Whether even plain relative names lead to no file until their first folders are left out.
    pub shortens_all: bool,
    /// How many trailing components tell all of the dataset's paths apart.
    distinct_parts: OnceLock<usize>,
}

/// `name` with slashes, and without the address of a server.
fn with_slashes(name: &str) -> String {
    // Label Studio serves a local file as /data/local-files/?d=PATH.
    let path = match name.split_once("?d=") {
        Some((_, path)) => path,
        None if name.contains("://") => name.split('?').next().unwrap_or_default(),
        None => name,
    };
    path.replace('\\', "/")
}

/// Whether a name leads out of the folder that it starts from.
fn leaves_folder(name: &str) -> bool {
    name.starts_with(['/', '\\', '~'])
        || name.starts_with("..")
        || name.get(1..2) == Some(":")
        || name.contains("://")
        || name.contains("?d=")
}

/// The last `count` components of `path`.
pub(super) fn ending(path: &str, count: usize) -> &str {
    path.rmatch_indices('/').nth(count - 1).map_or(path, |(slash, _)| &path[slash + 1..])
}

/// The file in `folder` that the longest suffix of `name` leads to, with the number of components
/// in that suffix. All of `name` counts as `usize::MAX`.
fn longest_match(folder: &Path, name: &str, may_shorten: bool) -> Option<(usize, PathBuf)> {
    let path = with_slashes(name);
    let parts = if may_shorten { path.matches('/').count().min(MAX_PARTS) } else { 0 };
    let ends = (1..=parts).rev().map(|parts| (parts, ending(&path, parts)));
    let ends = ends.filter(|(_, end)| !end.starts_with('/') && !end.starts_with("../"));
    [(usize::MAX, name), (usize::MAX, &path)].into_iter().chain(ends).find_map(|(parts, end)| {
        let decoded = std::borrow::Cow::from(percent_encoding::percent_decode_str(end));
        let decoded = str::from_utf8(&decoded).ok().filter(|decoded| *decoded != end);
        let mut files = [end].into_iter().chain(decoded).map(|end| folder.join(end));
        Some((parts, files.find(|file| file.is_file())?))
    })
}

impl Images {
    /// `probes` are some of the dataset's names.
    pub fn new(folder: PathBuf, probes: &[&str]) -> Self {
        let is_found = |may_shorten| {
            let mut plain = probes.iter().filter(|name| !leaves_folder(name));
            plain.any(|name| longest_match(&folder, name, may_shorten).is_some())
        };
        let shortens_all = !is_found(false) && is_found(true);
        Self { folder, shortens_all, distinct_parts: OnceLock::new() }
    }

    /// Whether the folder is in a bucket, where names are taken as they are.
    pub fn is_remote(&self) -> bool {
        Location::is_url(self.folder.as_os_str().as_encoded_bytes())
    }

    /// The folder that matches the longest suffix of any of the `probes`, or the first on a tie.
    pub fn among(folders: impl Iterator<Item = PathBuf>, probes: &[&str]) -> Option<Self> {
        let mut best = (0, None);
        for folder in folders.filter(|folder| folder.is_dir()) {
            let found = probes.iter().filter_map(|name| longest_match(&folder, name, true));
            match found.map(|(parts, _)| parts).max() {
                Some(usize::MAX) => return Some(Self::new(folder, probes)),
                Some(parts) if parts > best.0 => best = (parts, Some(folder)),
                _ => {}
            }
        }
        Some(Self::new(best.1?, probes))
    }

    /// The file that `name` refers to. A suffix that two of the dataset's `names` share is never
    /// enough, since it could be the other image.
    pub fn find<'n>(&self, name: &str, names: impl Iterator<Item = &'n str> + Clone) -> Found {
        let needed_parts = || self.distinct_parts.get_or_init(|| distinct_parts(names.clone()));
        match longest_match(&self.folder, name, self.shortens_all || leaves_folder(name)) {
            None => Found::Nothing,
            Some((usize::MAX, file)) => Found::File(file),
            Some((parts, file)) if parts >= *needed_parts() => Found::File(file),
            Some((_, file)) => Found::Ambiguous(file),
        }
    }
}

pub(super) enum Found {
    File(PathBuf),
    Ambiguous(PathBuf),
    Nothing,
}

fn distinct_parts<'n>(names: impl Iterator<Item = &'n str> + Clone) -> usize {
    let distinct = |parts| {
        let hash = |name| xxh3_64(ending(&with_slashes(name), parts).as_bytes());
        let mut hashes: Vec<_> = names.clone().map(hash).collect();
        hashes.sort_unstable();
        hashes.dedup();
        hashes.len()
    };
    let all = distinct(usize::MAX);
    (1..=MAX_PARTS).find(|&parts| distinct(parts) == all).unwrap_or(usize::MAX)
}
