//! What the footers say, as an index: the fields, and each row group's file and chunks.

use serde::{Deserialize, Serialize};

use super::encoding::{Chunk, Encoding};
use super::fields::{Fields, SchemaMerger, Storage};
use super::options::Options;
use super::partitions::Partitions;
use super::rows::{Cell, Rows};
use crate::source::formats::shared::shard_table::{self, ShardTable, TableWriter};
use crate::source::open::{Files, Request};
use crate::storage::{IndexFile, IndexWriter, Origin, Progress, Stat, in_parallel};
use crate::types::{Error, ErrorKind, Result, keyed};

const VERSION: u64 = 2;
/// For each row group: its number in its file, how many chunks it has, those in the file's order, and
/// its layout if the format has one.
const CHUNKS: usize = shard_table::SECTIONS;
const SECTIONS: usize = CHUNKS + 1;

const PARALLEL_FOOTERS: usize = 64;
/// A dictionary can repeat a large value without end. A chunk's cells may take this many times
/// what the footer suggests, and `FREE_GROWTH` more.
const GROWTH: u64 = 64;
const FREE_GROWTH: u64 = 4 << 30;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Summary {
    /// A hash of the files that the index was built from.
    pub digest: u64,
    /// A hash of their sizes alone.
    pub fingerprint: u64,
    pub fields: Fields,
    /// Whether they all lie in one folder.
    pub one_folder: bool,
}

/// What the index keeps of each row group.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct GroupEntry {
    size: u64,
    stamp: u64,
    pub file: u64,
    /// Where its part of `CHUNKS` begins, in words.
    chunks: u64,
}

pub(super) struct Catalog {
    pub table: ShardTable<SECTIONS>,
    pub summary: Summary,
    pub encoding: &'static Encoding,
}

impl Catalog {
    /// All of the `files` must have their stat.
    pub fn open(
        request: &Request,
        encoding: &'static Encoding,
        files: &Files,
        options: &Options,
        partitions: &Partitions,
    ) -> Result<Self> {
        let digest = files.digest();
        let fresh = |index: &IndexFile<SECTIONS>| {
            shard_table::summary(index).is_some_and(|summary: Summary| summary.digest == digest)
        };
        let build = |index: &mut _| {
            build(index, encoding, files, SchemaMerger::new(encoding, options, partitions), digest)
        };
        let index =
            IndexFile::open_or_build(&request.cache, request.cache_key, VERSION, fresh, build)?;
        let (table, summary) = ShardTable::new(index, files.location(0), false);
        Ok(Self { table, summary, encoding })
    }

    pub fn row(&self, shard: u64) -> GroupEntry {
        bytemuck::cast(self.table.words(shard))
    }

    pub fn rows_in(&self, shard: u64) -> u64 {
        self.table.starts()[shard as usize + 1] - self.table.starts()[shard as usize]
    }

    /// A row group's number among those of its file that have rows, and its chunks.
    pub fn group(&self, shard: u64) -> (u64, &[Chunk]) {
        let words = &self.table.index.words(CHUNKS)[self.row(shard).chunks as usize..];
        (words[0], bytemuck::cast_slice(&words[2..][..words[1] as usize * size_of::<Chunk>() / 8]))
    }

    /// The words that begin with a row group's layout.
    pub fn layout(&self, shard: u64) -> &[u64] {
        let chunks = size_of_val(self.group(shard).1) / 8;
        &self.table.index.words(CHUNKS)[self.row(shard).chunks as usize + 2 + chunks..]
    }

    pub fn storage(&self, chunk: &Chunk) -> Storage {
        let Fields { storages, leaves, .. } = &self.summary.fields;
        storages[leaves[chunk.leaf as usize].0]
    }

    pub fn origin(&self, shard: u64, product: Option<u64>) -> Origin {
        let GroupEntry { size, stamp, .. } = self.row(shard);
        let location = self.table.location(shard);
        Origin { location, size: Some(size), stamp: Some(stamp), product }
    }

    /// Decodes the chunks of a row group whose storage is `wanted`, and calls `sink` with each
    /// field, row and cell. It returns the fields that cannot be read, with the cause, but fails if
    /// none can be.
    pub fn scan(
        &self,
        shard: u64,
        wanted: impl Fn(Storage) -> bool,
        mut sink: impl FnMut(usize, u64, Cell<'_>) -> Result<()>,
    ) -> Result<Vec<(usize, String)>> {
        let Fields { columns, storages, leaves, .. } = &self.summary.fields;
        let (number, all) = self.group(shard);
        let chunks: Vec<_> =
            all.iter().copied().filter(|chunk| wanted(self.storage(chunk))).collect();
        let (GroupEntry { size, stamp, .. }, file) = (self.row(shard), self.table.location(shard));
        let mut decode =
            (self.encoding.open_group)(&file, Stat { size, stamp }, &chunks, self.layout(shard))?;
        let mut damage = Vec::new();
        for chunk in &chunks {
            let (field, leaf) = &leaves[chunk.leaf as usize];
            let column = &columns[*field];
            let mut budget = chunk.bytes.saturating_mul(GROWTH).saturating_add(FREE_GROWTH);
            let sink = &mut |row, cell: Cell<'_>| {
                let (Cell::Value(bytes) | Cell::Mistyped(bytes)) = cell;
                budget = budget.checked_sub(bytes.len() as u64).ok_or_else(|| {
                    Error::data("its values take gigabytes more than the footer says")
                })?;
                sink(*field, row, cell)
            };
            let in_place = storages[*field] == Storage::InPlace && leaf.element.dtype().is_none();
            let mut rows = Rows::new((column, leaf), self.rows_in(shard), in_place, sink);
            let Err(error) = decode(chunk, &mut rows) else { continue };
            let location =
                format!("{} {number}, column {:?}", self.encoding.group_name, column.name);
            let error = error.at(location).naming(&file);
            if error.kind() != ErrorKind::Data || damage.len() + 1 == all.len() {
                return Err(error.or_remedy(super::REWRITE));
            }
            damage.push((*field, error.cause().to_owned()));
        }
        damage.sort_unstable();
        Ok(damage)
    }
}

fn build(
    index: &mut IndexWriter<SECTIONS>,
    encoding: &Encoding,
    files: &Files,
    mut merger: SchemaMerger<'_>,
    digest: u64,
) -> Result<()> {
    let mut table = TableWriter::default();
    let mut summary = Summary { digest, one_folder: true, ..Summary::default() };
    let folder = files.location(0).parent();
    let progress = Progress::files(Some(files.len() as u64));
    let mut is_local = true;
    let read = |file: usize| {
        let location = files.location(file);
        let stat = files.known_stat(file).map_or_else(|| location.stat(), Ok)?;
        let footer = (encoding.read_footer)(&location, stat);
        footer
            .map(|footer| (stat, footer))
            .map_err(|error| error.naming(&location).or_remedy(super::REWRITE))
    };
    in_parallel(files.len(), PARALLEL_FOOTERS, read, |file, footer: Result<_>| {
        let (location, (Stat { size, stamp }, footer)) = (files.location(file), footer?);
        let leaves = merger.add(&location, footer.leaves)?;
        merger.warn(&location, footer.unreadable, footer.warning);
        for (number, group) in footer.groups.enumerate() {
            let group = group?;
            let read = group.chunks.into_iter().filter_map(|(mut chunk, whole)| {
                chunk.leaf = leaves[chunk.leaf as usize]?;
                merger.count(&mut chunk, whole);
                Some(chunk)
            });
            let mut chunks: Vec<_> = read.collect();
            chunks.sort_by_key(|chunk| chunk.start);
            let row = GroupEntry { size, stamp, file: file as u64, chunks: index.size(CHUNKS) / 8 };
            index.push(CHUNKS, bytemuck::bytes_of(&[number, chunks.len()]));
            index.push(CHUNKS, bytemuck::cast_slice(&chunks));
            index.push(CHUNKS, bytemuck::cast_slice(&group.layout));
            table.push(index, location.as_bytes(), group.rows, bytemuck::cast(row))?;
        }
        is_local &= location.local().is_some();
        summary.one_folder &= location.parent().as_bytes() == folder.as_bytes();
        summary.fingerprint = keyed(summary.fingerprint, size);
        progress.advance(1)
    })?;
    if table.records == 0 {
        let cause = format!("the {} files at {} hold no rows", encoding.name, files.location(0));
        return Err(Error::data(cause).remedy("Check the path."));
    }
    summary.fields = merger.finish(table.records, is_local)?;
    table.finish(index, &summary);
    Ok(())
}
