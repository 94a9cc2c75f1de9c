//! A list of files in two flat buffers, since there may be millions.

use std::ops::{ControlFlow, Range};

use xxhash_rust::xxh3::Xxh3;

use crate::storage::{Location, PARALLEL_STATS, Stat, in_parallel};
use crate::types::{Interrupt, Result};

const MAX_SINGLE_STATS: usize = 16;
/// How many entries of a listing come in about the time of one lookup among many.
const ENTRIES_PER_STAT: usize = 32;

/// Paths and URLs, with the stat of those that have been looked up.
#[derive(Clone)]
pub(crate) struct Files {
    /// Any location. The others are made from it, to share its remote stores.
    template: Location,
    names: Vec<u8>,
    entries: Vec<(Range<usize>, Option<Stat>)>,
}

impl Files {
    pub fn new(template: &Location) -> Self {
        Self { template: template.clone(), names: Vec::new(), entries: Vec::new() }
    }

    pub fn push(&mut self, file: &Location, stat: Option<Stat>) {
        let start = self.names.len();
        self.names.extend_from_slice(file.as_bytes());
        self.entries.push((start..self.names.len(), stat));
    }

    /// Sorts those from `first` on by name.
    pub fn sort_from(&mut self, first: usize) {
        self.entries[first..].sort_unstable_by_key(|(name, _)| &self.names[name.clone()]);
    }

    /// As [`sort_from`](Self::sort_from), folder by folder, so that `a/z` comes before `a-b/a`.
    pub fn sort_by_parts_from(&mut self, first: usize) {
        let parts = |name: &Range<usize>| self.names[name.clone()].split(|&byte| byte == b'/');
        self.entries[first..].sort_unstable_by(|(a, _), (b, _)| parts(a).cmp(parts(b)));
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn location(&self, file: usize) -> Location {
        self.template.other(&self.names[self.entries[file].0.clone()])
    }

    /// A file's stat, if it has been looked up.
    pub fn known_stat(&self, file: usize) -> Option<Stat> {
        self.entries[file].1
    }

    /// A file's stat, which is looked up once.
    pub fn stat(&mut self, file: usize) -> Result<Stat> {
        Interrupt::check()?;
        let stat = self.known_stat(file).map_or_else(|| self.location(file).stat(), Ok)?;
        Ok(*self.entries[file].1.insert(stat))
    }

    /// Looks up every file, and gives their total size.
    pub fn stat_all(&mut self) -> Result<u64> {
        self.find_all()?;
        (0..self.len())
            .try_fold(0u64, |total, file| Ok(total.saturating_add(self.stat(file)?.size)))
    }

    /// Looks up every file, side by side. Folders, and files that do not exist, stay without a stat.
    pub fn find_all(&mut self) -> Result<()> {
        self.stat_by_listing();
        let (unknown, mut found) = (self.unknown(), Vec::new());
        let find = |at: usize| self.location(unknown[at]).find();
        in_parallel(unknown.len(), PARALLEL_STATS, find, |_, stat| stat.map(|s| found.push(s)))?;
        unknown.into_iter().zip(found).for_each(|(file, stat)| self.entries[file].1 = stat);
        Ok(())
    }

    fn unknown(&self) -> Vec<usize> {
        (0..self.len()).filter(|&file| self.known_stat(file).is_none()).collect()
    }

    /// The names from `first` on, of files that are sorted.
    pub fn names_from(&self, first: &[u8]) -> impl Iterator<Item = &[u8]> {
        let name = |(name, _): &(Range<usize>, _)| &self.names[name.clone()];
        self.entries[self.entries.partition_point(|entry| name(entry) < first)..].iter().map(name)
    }

    /// Gets the stats of many remote files by listing their folder, which takes one request per
    /// thousand. Any that this misses, perhaps because listing is not permitted, are looked up one
    /// by one.
    fn stat_by_listing(&mut self) {
        let mut unknown = self.unknown();
        let Some(&first) = unknown.first().filter(|_| unknown.len() > MAX_SINGLE_STATS) else {
            return;
        };
        let (folder, Self { names, entries, .. }) = (self.location(first).parent(), self);
        if folder.local().is_some() {
            return;
        }
        unknown.sort_unstable_by_key(|&file| &names[entries[file].0.clone()]);
        // A folder that holds far more than is wanted is not worth listing to its end.
        let (mut entries_left, mut files_left) = (ENTRIES_PER_STAT * unknown.len(), unknown.len());
        let mut note = |name: &[u8], stat| {
            let file = folder.join(name);
            let name_of = |&file: &usize| &names[entries[file].0.clone()];
            if let Ok(at) = unknown.binary_search_by_key(&file.as_bytes(), name_of) {
                entries[unknown[at]].1 = Some(stat);
                files_left -= 1;
            }
            entries_left -= 1;
            Ok(if entries_left.min(files_left) == 0 {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        };
        folder.list(&|_| true, &mut note).ok();
    }

    /// Each file, with its stat if that has been looked up.
    pub fn entries(&self) -> impl Iterator<Item = (Location, Option<Stat>)> {
        (0..self.len()).map(|file| (self.location(file), self.known_stat(file)))
    }

    /// Every file that has been looked up.
    pub fn iter(&self) -> impl Iterator<Item = (Location, Stat)> {
        self.entries().filter_map(|(file, stat)| Some((file, stat?)))
    }

    /// A number that changes with any name or known stat. An index that holds it can tell that it
    /// is stale.
    pub fn digest(&self) -> u64 {
        let mut digest = Xxh3::new();
        for (name, stat) in &self.entries {
            digest.update(&self.names[name.clone()]);
            digest.update(&stat.map_or(0, |stat| stat.stamp).to_le_bytes());
        }
        digest.digest()
    }
}
