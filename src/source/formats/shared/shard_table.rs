//! The part of an index file that lists shards: a name and four `u64` words for each.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::storage::{IndexFile, IndexWriter, Location};
use crate::types::{Error, Result, keyed};

const NAMES: usize = 0;
const ROWS: usize = 1;
/// The first record of each shard, and then the number of records.
const STARTS: usize = 2;
/// The fingerprint of the shards' sizes in records, and then what the format knows of the whole
/// dataset, as JSON.
const SUMMARY: usize = 3;
/// A format's own sections are numbered from here.
pub(crate) const SECTIONS: usize = 4;

/// What a format keeps of each shard.
pub(crate) type Words = [u64; 4];

/// Writes the table, a shard at a time.
#[derive(Default)]
pub(crate) struct TableWriter {
    pub records: u64,
    fingerprint: u64,
}

impl TableWriter {
    pub fn push<const N: usize>(
        &mut self,
        index: &mut IndexWriter<N>,
        name: &[u8],
        records: u64,
        words: Words,
    ) -> Result<()> {
        index.push(NAMES, name);
        index.push_word(ROWS, index.size(NAMES));
        index.push(ROWS, bytemuck::bytes_of(&words));
        index.push_word(STARTS, self.records);
        self.fingerprint = keyed(self.fingerprint, records);
        self.records = (self.records.checked_add(records))
            .ok_or_else(|| Error::data("the shards claim more records than can be counted"))?;
        Ok(())
    }

    pub fn finish<const N: usize>(self, index: &mut IndexWriter<N>, summary: &impl Serialize) {
        index.push_word(STARTS, self.records);
        index.push_word(SUMMARY, self.fingerprint);
        index.push_json(SUMMARY, summary);
    }
}

/// The summary in an index file, if it parses as a `T`.
pub(crate) fn summary<T: DeserializeOwned, const N: usize>(index: &IndexFile<N>) -> Option<T> {
    serde_json::from_slice(index.bytes(SUMMARY).get(8..)?).ok()
}

/// The mapped table.
pub(crate) struct ShardTable<const N: usize> {
    pub index: IndexFile<N>,
    /// The folder of the shards if their names are `relative`, or else any location.
    base: Location,
    relative: bool,
}

impl<const N: usize> ShardTable<N> {
    /// Also returns the summary. It must parse: the index was just built, or was checked for
    /// freshness.
    pub fn new<T: DeserializeOwned>(
        index: IndexFile<N>,
        base: Location,
        relative: bool,
    ) -> (Self, T) {
        let summary = summary(&index).expect("the index is fresh");
        (Self { index, base, relative }, summary)
    }

    pub fn starts(&self) -> &[u64] {
        self.index.words(STARTS)
    }

    pub fn records(&self) -> u64 {
        self.starts().last().copied().unwrap_or(0)
    }

    /// It depends on no name, so it stays as it is when the shards are moved.
    pub fn fingerprint(&self) -> u64 {
        self.index.words(SUMMARY)[0]
    }

    pub fn words(&self, shard: u64) -> Words {
        let [_, words @ ..] = self.rows()[shard as usize];
        words
    }

    pub fn is_local(&self, shard: u64) -> bool {
        !Location::is_url(if self.relative { self.base.as_bytes() } else { self.name(shard) })
    }

    pub fn name(&self, shard: u64) -> &[u8] {
        let end = |shard: u64| self.rows()[shard as usize][0] as usize;
        &self.index.bytes(NAMES)[shard.checked_sub(1).map_or(0, end)..end(shard)]
    }

    pub fn location(&self, shard: u64) -> Location {
        let name = self.name(shard);
        if self.relative { self.base.join(name) } else { self.base.other(name) }
    }

    fn rows(&self) -> &[[u64; 5]] {
        self.index.words(ROWS).as_chunks().0
    }
}
