//! NumPy's `.npy` and `.npz` files: a record for each row.
//!
//! The index is a table of the files, whose own word is the number of a [`Layout`] in the summary.
//! One more section has, for each file, the byte at which each of its arrays begins in its shard.

mod arrays;
mod descr;
mod index;
mod leaf;
mod unpack;

use std::ops::Range;

use serde::Deserialize;

use super::Format;
use super::shared::array_files::ArrayFiles;
use super::shared::shard_table::SECTIONS;
use crate::Value;
use crate::source::dataset::Opened;
use crate::source::hooks::{GROUP, Place, Sharded};
use crate::source::open::{Evidence, Head, Request, ends_in, split_warnings};
use crate::source::{Field, Sharding, Source, SourceHooks};
use crate::storage::{Cache, Draft, Location, MappedShards, Origin, ShardFiles, Stat, Unpack};
use crate::sys::Scratch;
use crate::types::{Error, Result, hash_text, keyed, npy};
use index::{Layout, Summary};
use leaf::Leaf;

const ENDINGS: [&str; 2] = [".npy", ".npz"];
const VERSION: u64 = 1;
/// Identifies the layout of a file in the cache, which [`unpack`] describes.
const PRODUCT: u64 = u64::from_le_bytes(*b"numpy 1\0");
const OFFSETS: usize = SECTIONS;
const ALL_SECTIONS: usize = SECTIONS + 1;

pub(super) const FORMAT: Format = Format {
    list_files: |request| request.files(&ENDINGS).ok(),
    matches_name: |name| ends_in(name, &ENDINGS),
    matches_content: evidence,
    is_last_resort: true,
    ..Format::new("numpy", open)
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    /// The members of a `.npz`, or the fields of a structured array, that are read.
    fields: Option<Vec<String>>,
}

struct Numpy {
    files: ArrayFiles<ALL_SECTIONS>,
    summary: Summary,
    fields: Option<Vec<String>>,
    /// The shape of each field that holds numbers.
    shapes: Vec<Vec<usize>>,
    cache: Cache,
}

fn evidence(head: &Head) -> Option<Evidence> {
    let first_member = || {
        let len = bytemuck::pod_read_unaligned::<u16>(head.bytes.get(26..28)?);
        head.bytes.get(30..30 + usize::from(len)).filter(|_| head.bytes.starts_with(arrays::ZIP))
    };
    let is_npz = first_member().is_some_and(|name| name.ends_with(b".npy"));
    (is_npz || head.bytes.starts_with(npy::MAGIC)).then_some(Evidence::Magic)
}

fn open(request: &Request) -> Result<Opened> {
    if request.options.contains_key("dtype") {
        return Err(Error::spec("NumPy's files state their own dtype")
            .remedy("Leave it out. For a file of bare tokens, pass format=\"tokens\"."));
    }
    let (Options { fields }, mut listed) = (request.options()?, request.files(&ENDINGS)?);
    listed.stat_all()?;
    let (files, summary): (_, Summary) =
        ArrayFiles::open(request, (VERSION, listed.digest()), |index| {
            index::build(&listed, fields.as_deref(), index)
        })?;
    let mut warnings = Vec::from_iter(split_warnings::mixed_splits(request, &listed));
    warnings.extend_from_slice(&summary.warnings);
    let shapes = summary.layouts[0].leaves.iter().map(Leaf::shape).collect();
    let source = Numpy { files, summary, fields, shapes, cache: request.cache.clone() };
    Ok(Opened { warnings, ..Opened::new(source) })
}

impl Numpy {
    #[inline]
    fn layout(&self, shard: u64) -> &Layout {
        &self.summary.layouts[self.files.entry(shard).word as usize]
    }

    /// A field in one shard, and the byte at which its value in `row` begins.
    #[inline]
    fn place(&self, shard: u64, row: u64, field: usize) -> (&Leaf, u64) {
        let Layout { leaves, arrays } = self.layout(shard);
        let (leaf, offsets) = (&leaves[field], self.files.table.index.words(OFFSETS));
        let start = offsets[shard as usize * arrays + leaf.array];
        (leaf, start + row * leaf.row_bytes as u64 + leaf.offset as u64)
    }

    /// The elements of a field in some rows of a shard, back to back and little-endian.
    #[inline]
    fn elements<'a>(
        &'a self,
        (shard, rows): (u64, Range<u64>),
        field: usize,
        scratch: &'a Scratch,
    ) -> Result<(&'a Leaf, &'a [u8])> {
        let ((leaf, offset), count) = (self.place(shard, rows.start, field), rows.end - rows.start);
        let len = leaf.span(count as usize) as u64;
        let stored = self.files.shards.read((shard, self), offset, len, scratch)?;
        Ok((leaf, leaf.elements(stored, count as usize, scratch)?))
    }
}

impl Source for Numpy {
    fn records(&self) -> u64 {
        self.files.table.records()
    }

    fn fields(&self) -> Vec<Field> {
        let leaves = self.summary.layouts[0].leaves.iter();
        leaves.map(|leaf| Field::new(&leaf.name, leaf.value_type())).collect()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        let (shard, row) = self.find(record);
        let (leaf, bytes) = self.elements((shard, row..row + 1), field, scratch)?;
        leaf.value(bytes, &self.shapes[field], scratch)
    }

    fn describe(&self, record: u64) -> Option<String> {
        let (shard, row) = self.find(record);
        Some(format!("{}, row {row}", self.files.table.location(shard)))
    }

    fn fingerprint(&self) -> u64 {
        let names = self.summary.layouts[0].leaves.iter().map(|leaf| hash_text(&leaf.name));
        names.fold(self.files.fingerprint(), keyed)
    }
}

impl SourceHooks for Numpy {
    fn can_copy(&self, field: usize) -> bool {
        let Summary { layouts, .. } = &self.summary;
        layouts.iter().all(|layout| layout.leaves[field].is_plain())
            && self.files.shards.maps_all(layouts[0].leaves[field].span(1) as u64, self)
    }

    fn copy(&self, records: &[u64], field: usize, place: &mut Place<'_>) -> Result<()> {
        let (shards, len) = (&self.files.shards, self.summary.layouts[0].leaves[field].span(1));
        let (values, now) = (&mut [&[][..]; GROUP][..records.len()], shards.now());
        // The records of the latest shard, its bytes from the field's first value on, and its step.
        let (mut own, mut bytes, mut step) = (0..0, &[][..], 0);
        for (value, record) in values.iter_mut().zip(records) {
            if !own.contains(record) {
                let (shard, _) = self.find(*record);
                let ((leaf, start), all) =
                    (self.place(shard, 0, field), shards.mapped(shard, self, now)?);
                bytes = &all.expect("all shards are mapped")[start as usize..];
                (own, step) = (self.start(shard)..self.start(shard + 1), leaf.row_bytes);
            }
            *value = &bytes[(record - own.start) as usize * step..][..len];
        }
        // In a loop of their own, the misses overlap.
        values.iter().for_each(|value| MappedShards::prefetch_bytes(value));
        values.iter().enumerate().try_for_each(|(at, value)| place(at, &self.shapes[field], value))
    }

    fn prefetch(&self, records: &[u64], run: u64, field: usize) {
        for (shard, row) in records.iter().map(|&record| self.find(record)) {
            let ((leaf, offset), rows) =
                (self.place(shard, row, field), self.records_in(shard) - row);
            self.files.shards.prefetch(shard, offset, leaf.span(run.min(rows) as usize) as u64);
        }
    }

    fn read_run<'a>(
        &'a self,
        records: Range<u64>,
        field: usize,
        scratch: &'a Scratch,
    ) -> Option<Result<&'a [u8]>> {
        let (shard, first) = self.find(records.start);
        let most = self.layout(shard).leaves[field].rows_worth_reading();
        let end = self.records_in(shard).min(first + most.min(records.end - records.start));
        Some(self.elements((shard, first..end), field, scratch).map(|(_, bytes)| bytes))
    }

    fn length_of(&self, _: u64, field: usize) -> Option<usize> {
        self.shapes[field].first().copied()
    }

    fn is_nested(&self, field: usize) -> bool {
        self.summary.layouts[0].leaves[field].is_nested
    }

    fn field_stamp(&self, _: usize) -> Option<u64> {
        Some(self.files.table.index.checksum())
    }

    fn sharding(&self) -> Option<&dyn Sharding> {
        Some(self)
    }

    fn stamp(&self, record: u64, _: usize, _: &Scratch) -> Option<u64> {
        self.shard_stamp(record)
    }
}

impl Unpack for Numpy {
    fn origin(&self, shard: u64) -> Result<Origin> {
        let product = self.fields.iter().flatten().map(|name| hash_text(name)).fold(PRODUCT, keyed);
        Ok(self.files.origin(shard, product))
    }

    fn unpack(
        &self,
        shard: u64,
        file: &Location,
        stat: Stat,
        draft: &mut Draft<'_>,
    ) -> Result<u64> {
        draft.reserve(self.files.entry(shard).cached_bytes)?;
        let contents = arrays::scan(file, stat, self.fields.as_deref())?;
        unpack::write(&contents.arrays, (file, stat), &self.cache, draft).map(|()| 0)
    }
}

impl Sharded for Numpy {
    fn starts(&self) -> &[u64] {
        self.files.table.starts()
    }

    fn files(&self) -> &ShardFiles {
        &self.files.shards.files
    }

    fn is_streamed(&self) -> bool {
        self.files.is_streamed()
    }

    fn cached_bytes(&self, shard: u64) -> u64 {
        self.files.entry(shard).cached_bytes
    }
}
