//! MosaicML's MDS: shards of samples with their offsets, listed in an `index.json`.

mod encoding;
mod hashes;
mod index;
mod manifest;

use std::io::Read;
use std::ops::Range;

use encoding::{ArrayType, Encoding};
use hashes::{Algorithm, Hashed};
use index::{Layout, ShardEntry, Summary};

use super::Format;
use super::shared::shard_table::{SECTIONS, ShardTable};
use super::shared::whole_records::{Whole, WholeRecords};
use crate::Value;
use crate::source::dataset::Opened;
use crate::source::hooks::Sharded;
use crate::source::open::{Evidence, Request, ends_in, split_warnings};
use crate::source::{Field, Sharding, Source, SourceHooks};
use crate::storage::{Draft, IndexFile, Location, Origin, ShardFiles, Stat, Unpack};
use crate::sys::Scratch;
use crate::types::{Error, ErrorKind, Result, ValueType, keyed};

const ENDINGS: [&str; 3] = [".mds", ".mds.br", ".mds.snappy"];
const VERSION: u64 = 2;
/// Identifies the layout of a shard in the cache, which is that of the raw file.
const PRODUCT: u64 = u64::from_le_bytes(*b"mds 1\0\0\0");
/// How many records are probed for the type of an array, or the length of a list.
const PROBED_RECORDS: u64 = 32;
const MAX_ITEMS: usize = 1024;
const REWRITE: &str = "Copy or write it again.";

type Index = IndexFile<SECTIONS>;

struct Mds {
    table: ShardTable<SECTIONS>,
    summary: Summary,
    files: ShardFiles,
    whole: WholeRecords,
    /// One for each column, and then one for each item of a list.
    field_sources: Vec<FieldSource>,
}

/// What a field is made from.
struct FieldSource {
    column: usize,
    array_type: Option<ArrayType>,
    item: Option<usize>,
}

pub(super) const FORMAT: Format = Format {
    matches_name: |name| ends_in(name, &ENDINGS),
    matches_content: |head| head.has_json_list("shards").then_some(Evidence::JsonKeys),
    manifest: Some(index::MANIFEST),
    ..Format::new("mds", open)
};

fn open(request: &Request) -> Result<Opened> {
    let manifests = index::manifests(request)?;
    let ((index, root), first) = (index::open(request, &manifests)?, request.locations.location(0));
    let (table, summary) = ShardTable::new(index, root.clone().unwrap_or(first), root.is_some());
    let mut mds = Mds {
        table,
        summary,
        files: ShardFiles::new(&request.cache),
        whole: WholeRecords::default(),
        field_sources: Vec::new(),
    };
    mds.field_sources = mds.field_sources()?;
    let mut warnings = Vec::from_iter(split_warnings::mixed_splits(request, &manifests));
    let is_unknown = |layout: &Layout| layout.algorithm == Some(Algorithm::Unknown);
    if mds.summary.streamed && mds.summary.layouts.iter().any(is_unknown) {
        let first = request.locations.location(0);
        warnings
            .push(format!("The hashes of {first} are of an unknown kind, and are not checked."));
    }
    Ok(Opened { warnings, ..Opened::new(mds) })
}

impl Mds {
    /// The manifest does not say how many axes an array has, or how many files a list.
    fn field_sources(&self) -> Result<Vec<FieldSource>> {
        let (mut columns, mut items, mut scratch) = (Vec::new(), Vec::new(), Scratch::default());
        for (column, stored) in self.summary.columns.iter().enumerate() {
            let (mut array_type, mut longest) = (None, 0);
            let open_ended = matches!(stored.encoding, Encoding::Shaped(_) | Encoding::List(_));
            let records = stored.first_shard.filter(|_| open_ended).map_or(0..0, |shard| {
                self.start(shard)..self.start(shard) + self.records_in(shard).min(PROBED_RECORDS)
            });
            for record in records {
                match (self.cell(record, column, &scratch), &stored.encoding) {
                    (Err(error), _) if error.kind() != ErrorKind::Data => return Err(error),
                    (Ok(Some(bytes)), &Encoding::Shaped(dtype)) => {
                        let array = encoding::shaped(dtype, bytes, &scratch).ok();
                        array_type = array.map(|array| (array.dtype(), array.shape().len()));
                    }
                    (Ok(Some(bytes)), &Encoding::List(skipped)) => {
                        longest =
                            encoding::items(bytes, skipped).map_or(0, |all| all.len()).max(longest);
                    }
                    _ => {}
                }
                scratch.reset();
                if array_type.is_some() {
                    break;
                }
            }
            let source = |item| FieldSource { column, array_type, item };
            columns.push(source(None));
            items.extend((0..longest.min(MAX_ITEMS)).map(Some).map(source));
        }
        columns.extend(items);
        Ok(columns)
    }

    fn row(&self, shard: u64) -> (ShardEntry, &Layout) {
        let row: ShardEntry = bytemuck::cast(self.table.words(shard));
        (row, &self.summary.layouts[row.layout as usize])
    }

    /// The bytes of one column of a record, unless its shard has no such column.
    fn cell<'a>(
        &self,
        record: u64,
        column: usize,
        scratch: &'a Scratch,
    ) -> Result<Option<&'a [u8]>> {
        let (shard, within) = self.find(record);
        let columns = &self.row(shard).1.columns;
        let head = 4 * columns.iter().filter(|(_, size)| size.is_none()).count() as u64;
        let in_memory = |whole: Whole<'a>| {
            let found = locate(columns, column, (whole.bytes, head), &whole.place())?;
            Ok(found.map(|(at, size)| whole.part(at, size)))
        };
        if let Some(whole) = self.whole.recall(record, scratch) {
            return in_memory(whole);
        }
        let file = self.files.open(shard, self)?;
        let [start, end]: [u32; 2] =
            bytemuck::pod_read_unaligned(file.read(4 + 4 * within, 8, scratch)?);
        let place = u64::from(start)..u64::from(end);
        if start > end {
            return Err(damaged(&place));
        }
        // A sample that the shard cannot hold is found out from its sizes.
        if place.end <= file.len
            && let Some(whole) = self.whole.read(record, (&file, &place), scratch)?
        {
            return in_memory(whole);
        }
        let sizes = file.read(place.start, head, scratch)?;
        let Some((at, size)) = locate(columns, column, (sizes, head), &place)? else {
            return Ok(None);
        };
        self.whole.note_field(size, &place);
        file.read(at, size, scratch).map(Some)
    }
}

/// The offset and the size of a `column` of the sample at `place`, whose first `head` bytes are the
/// `sizes` that vary.
fn locate(
    columns: &[(usize, Option<u32>)],
    column: usize,
    (sizes, head): (&[u8], u64),
    place: &Range<u64>,
) -> Result<Option<(u64, u64)>> {
    let mut sizes = sizes.as_chunks().0.iter().map(|&size| u32::from_le_bytes(size));
    let (mut at, mut found) = (place.start + head, None);
    for &(own, size) in columns {
        let size = u64::from(size.or_else(|| sizes.next()).ok_or_else(|| damaged(place))?);
        found = found.or((own == column).then_some((at, size)));
        at += size;
    }
    if at == place.end { Ok(found) } else { Err(damaged(place)) }
}

fn damaged(Range { start, end }: &Range<u64>) -> Error {
    Error::data(format!("the sample at bytes {start} to {end} is damaged: its sizes do not add up"))
}

impl Source for Mds {
    fn records(&self) -> u64 {
        self.table.records()
    }

    fn fields(&self) -> Vec<Field> {
        let field = |source: &FieldSource| {
            let stored = &self.summary.columns[source.column];
            match source.item {
                Some(item) => Field::new(format!("{}.{item}", stored.name), ValueType::Bytes),
                None => Field::new(&stored.name, stored.encoding.value_type(source.array_type)),
            }
        };
        self.field_sources.iter().map(field).collect()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        let FieldSource { column, array_type, item } = self.field_sources[field];
        let Some(bytes) = self.cell(record, column, scratch)? else {
            return Ok(Value::Missing("its shard has no such column"));
        };
        match (&self.summary.columns[column].encoding, item) {
            (&Encoding::List(skipped), Some(item)) => {
                let file = encoding::items(bytes, skipped)?.nth(item);
                Ok(file.map_or(Value::Missing("its list is shorter"), Value::Bytes))
            }
            (encoding, _) => encoding.decode(bytes, array_type, scratch),
        }
    }

    fn describe(&self, record: u64) -> Option<String> {
        let (shard, within) = self.find(record);
        Some(format!("{}, sample {within}", self.table.location(shard)))
    }

    fn fingerprint(&self) -> u64 {
        keyed(self.table.fingerprint(), self.summary.sizes)
    }
}

impl SourceHooks for Mds {
    fn field_stamp(&self, _: usize) -> Option<u64> {
        Some(self.table.index.checksum())
    }

    fn sharding(&self) -> Option<&dyn Sharding> {
        Some(self)
    }

    fn stamp(&self, record: u64, _: usize, _: &Scratch) -> Option<u64> {
        self.shard_stamp(record)
    }
}

impl Unpack for Mds {
    fn origin(&self, shard: u64) -> Result<Origin> {
        let ((row, layout), raw) = (self.row(shard), self.table.location(shard));
        let product = Some(keyed(PRODUCT, row.bytes));
        let origin =
            |location, size, product| Origin { location, size: Some(size), stamp: None, product };
        let is_local = raw.local().is_some();
        let Some((_, ending)) = &layout.compression else {
            return Ok(origin(raw, row.bytes, product.filter(|_| !is_local)));
        };
        // Mosaic's reader unpacks beside the original, and may have been stopped halfway.
        if is_local && raw.find()?.is_some_and(|stat| stat.size == row.bytes) {
            return Ok(origin(raw, row.bytes, None));
        }
        let packed = raw.parent().join(&[raw.file_name(), ending.as_bytes()].concat());
        Ok(origin(packed, row.compressed_bytes, product))
    }

    fn unpack(
        &self,
        shard: u64,
        file: &Location,
        stat: Stat,
        draft: &mut Draft<'_>,
    ) -> Result<u64> {
        let (row, layout) = self.row(shard);
        let failed = |why| Error::io(format!("cannot unpack {file}"), &why).or_remedy(REWRITE);
        draft.reserve(row.bytes)?;
        let mut stored = Hashed::new(file.read(stat)?, layout.algorithm);
        let mut input: Box<dyn Read> = Box::new(&mut stored);
        if let Some((codec, _)) = layout.compression {
            input = codec.stream(input).map_err(failed)?;
        }
        let len = draft.copy(input.by_ref().take(row.bytes)).map_err(failed)?;
        // Reading on to the end also makes the codec compare its checksum.
        if len != row.bytes || input.read(&mut [0]).map_err(failed)? > 0 {
            let cause =
                format!("{file} does not unpack to the {} bytes that its index states", row.bytes);
            return Err(Error::data(cause).remedy(REWRITE));
        }
        drop(input);
        if stored.finish().map_err(failed)?.is_some_and(|found| found != row.hash) {
            let cause = format!("{file} does not have the hash that its index states");
            return Err(Error::data(cause).remedy(REWRITE));
        }
        Ok(0)
    }
}

impl Sharded for Mds {
    fn starts(&self) -> &[u64] {
        self.table.starts()
    }

    fn files(&self) -> &ShardFiles {
        &self.files
    }

    fn is_streamed(&self) -> bool {
        self.summary.streamed
    }

    fn cached_bytes(&self, shard: u64) -> u64 {
        let (row, layout) = self.row(shard);
        let in_place = layout.compression.is_none() && self.table.is_local(shard);
        if in_place { 0 } else { row.bytes }
    }
}
