//! Files that hold an array's bytes as they are, such as tokens or `.npy`. Each is one shard, which is
//! read in place unless it is remote or must be unpacked.

use std::io::{self, Read};

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::shard_table::{ShardTable, TableWriter};
use crate::source::open::Request;
use crate::storage::{
    Codec, IndexFile, IndexWriter, Location, MappedShards, Origin, Progress, Stat, unpacked,
};
use crate::types::{Error, Result, keyed};

/// How many files' headers are read at once, at most.
pub(crate) const PARALLEL_FILES: usize = 32;
/// How much of an array's start tells it from another of its size.
pub(crate) const HEAD_BYTES: u64 = 4096;
/// Local files that unpack to more are read in lanes, as remote ones are. It decides the default
/// order, and so can never change.
const MOST_UNPACKED_AT_ONCE: u64 = 4 << 30;
pub(crate) const REWRITE: &str = "Copy or write it again, and let its writer finish.";

/// A file's words in the shard table.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Entry {
    size: u64,
    stamp: u64,
    /// What it takes in the cache, or 0 if it is read in place.
    pub cached_bytes: u64,
    /// The format's own.
    pub word: u64,
}

/// What an index knows of all its files.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Totals {
    /// A hash of their names and stats.
    pub digest: u64,
    /// A hash of their first bytes.
    heads: u64,
    bytes: u64,
    cached_bytes: u64,
    has_remote: bool,
}

/// One file, for the index.
pub(crate) struct Found<'f> {
    pub file: &'f Location,
    pub stat: Stat,
    pub records: u64,
    /// The size of what is read of it, if that is not the file itself.
    pub unpacked_bytes: Option<u64>,
    pub head: u64,
    pub word: u64,
}

/// Writes the table of files.
pub(crate) struct FilesWriter {
    table: TableWriter,
    totals: Totals,
    progress: Progress,
}

impl FilesWriter {
    pub fn new(files: usize, digest: u64) -> Self {
        let (totals, progress) =
            (Totals { digest, ..Totals::default() }, Progress::files(Some(files as u64)));
        Self { table: TableWriter::default(), totals, progress }
    }

    pub fn records(&self) -> u64 {
        self.table.records
    }

    pub fn push<const N: usize>(
        &mut self,
        index: &mut IndexWriter<N>,
        found: Found<'_>,
    ) -> Result<()> {
        let Found { file, stat: Stat { size, stamp }, records, unpacked_bytes, head, word } = found;
        let (is_remote, bytes) = (file.local().is_none(), unpacked_bytes.unwrap_or(size));
        let cached_bytes = if is_remote || unpacked_bytes.is_some() { bytes.max(1) } else { 0 };
        let totals = &mut self.totals;
        totals.heads = keyed(totals.heads, head);
        totals.bytes = totals.bytes.saturating_add(bytes);
        totals.cached_bytes = totals.cached_bytes.saturating_add(cached_bytes);
        totals.has_remote |= is_remote;
        let words = bytemuck::cast(Entry { size, stamp, cached_bytes, word });
        self.table.push(index, file.as_bytes(), records, words)?;
        self.progress.advance(1)
    }

    /// The index's summary is then the totals, and the format's `own`.
    pub fn finish<const N: usize>(self, index: &mut IndexWriter<N>, own: &impl Serialize) {
        self.table.finish(index, &(&self.totals, own));
    }
}

pub(crate) struct ArrayFiles<const N: usize> {
    pub table: ShardTable<N>,
    pub shards: MappedShards,
    totals: Totals,
}

impl<const N: usize> ArrayFiles<N> {
    /// Opens the index, unless it is of files with another `digest`. It also gives the format's summary.
    pub fn open<T: for<'de> Deserialize<'de>>(
        request: &Request,
        (version, digest): (u64, u64),
        build: impl Fn(&mut IndexWriter<N>) -> Result<()>,
    ) -> Result<(Self, T)> {
        let fresh = |index: &IndexFile<N>| {
            super::shard_table::summary(index)
                .is_some_and(|(all, _): (Totals, T)| all.digest == digest)
        };
        let index =
            IndexFile::open_or_build(&request.cache, request.cache_key, version, fresh, build)?;
        let (table, (totals, own)): (_, (Totals, T)) =
            ShardTable::new(index, request.locations.location(0), false);
        let local_bytes = (!totals.is_streamed()).then_some(totals.bytes);
        let shards =
            MappedShards::new(&request.cache, table.starts().len() as u64 - 1, local_bytes);
        Ok((Self { table, shards, totals }, own))
    }

    #[inline]
    pub fn entry(&self, shard: u64) -> Entry {
        bytemuck::cast(self.table.words(shard))
    }

    pub fn is_streamed(&self) -> bool {
        self.totals.is_streamed()
    }

    pub fn fingerprint(&self) -> u64 {
        keyed(self.table.fingerprint(), self.totals.heads)
    }

    /// `product` names what the cache holds of a file that is not read in place.
    pub fn origin(&self, shard: u64, product: u64) -> Origin {
        let Entry { size, stamp, cached_bytes, .. } = self.entry(shard);
        let (location, product) =
            (self.table.location(shard), (cached_bytes > 0).then_some(product));
        Origin { location, size: Some(size), stamp: Some(stamp), product }
    }
}

impl Totals {
    fn is_streamed(&self) -> bool {
        self.has_remote || self.cached_bytes > MOST_UNPACKED_AT_ONCE
    }
}

/// Whether a file is compressed as a whole. Only its name tells, since raw numbers can look like
/// anything.
pub(crate) fn is_compressed(file: &Location) -> bool {
    let name = file.file_name().to_ascii_lowercase();
    Codec::ENDINGS.iter().any(|ending| name.ends_with(ending.as_bytes()))
}

/// All that a file holds.
pub(crate) fn contents(file: &Location, stat: Stat) -> Result<Box<dyn Read + '_>> {
    let input = file.read(stat)?;
    Ok(if is_compressed(file) { Box::new(unpacked(input).map_err(unreadable)?) } else { input })
}

/// The first `most` bytes that a file holds, and the number of all of them.
pub(crate) fn start_and_size(file: &Location, stat: Stat, most: u64) -> Result<(Vec<u8>, u64)> {
    let mut start = Vec::new();
    if !is_compressed(file) {
        if stat.size > 0 {
            let mut input = file.read_range(stat, 0..stat.size.min(most))?;
            input.read_to_end(&mut start).map_err(unreadable)?;
        }
        return Ok((start, stat.size));
    }
    let progress = Progress::bytes(stat.size);
    let mut input = unpacked(progress.reading(file.read(stat)?)).map_err(unreadable)?;
    input.by_ref().take(most).read_to_end(&mut start).map_err(unreadable)?;
    let size = start.len() as u64 + io::copy(&mut input, &mut io::sink()).map_err(unreadable)?;
    Ok((start, size))
}

pub(crate) fn unreadable(why: io::Error) -> Error {
    Error::io("it cannot be read", &why).or_remedy(REWRITE)
}
