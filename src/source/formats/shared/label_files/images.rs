//! The images that a scan has found. Their paths lie in one buffer, since they may be millions.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::source::open::as_path;

#[derive(Default)]
pub(crate) struct ImageList {
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
}

impl ImageList {
    pub fn push(&mut self, path: &Path) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(path.as_os_str().as_bytes());
        self.spans.push(start..self.bytes.len());
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Path> {
        self.spans.iter().map(|span| as_path(&self.bytes[span.clone()]))
    }

    /// Sorts them by their bytes, and keeps one of each.
    pub fn sort(&mut self) {
        self.spans.sort_unstable_by_key(|span| &self.bytes[span.clone()]);
        self.spans.dedup_by_key(|span| &self.bytes[span.clone()]);
    }

    pub fn retain(&mut self, keep: impl Fn(&Path) -> bool) {
        self.spans.retain(|span| keep(as_path(&self.bytes[span.clone()])));
    }

    /// The image whose path is `stem`, a dot and an ending. The list must be sorted.
    pub fn with_stem(&self, stem: &Path) -> Option<&Path> {
        let start = [stem.as_os_str().as_bytes(), b"."].concat();
        let first = self.spans.partition_point(|span| self.bytes[span.clone()] < *start);
        let paths = self.spans[first..].iter().map(|span| &self.bytes[span.clone()]);
        let mut alike = paths.take_while(|path| path.starts_with(&start));
        alike.find(|path| !path[start.len()..].iter().any(|byte| b"./".contains(byte))).map(as_path)
    }

    /// The deepest folder that holds them all.
    pub fn common_folder(&self) -> PathBuf {
        let mut folders = self.iter().filter_map(Path::parent);
        let mut common = folders.next().map(Path::to_owned).unwrap_or_default();
        folders.for_each(|folder| while !folder.starts_with(&common) && common.pop() {});
        common
    }
}
