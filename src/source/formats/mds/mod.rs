//! MosaicML's MDS: shards of samples with their offsets, listed in an `index.json`.

mod encoding;
mod index;
mod manifest;

use std::io::Read;

use encoding::{Encoding, Example};
use index::{Layout, Row, Summary};

use super::Format;
use super::shared::shard_table::{SECTIONS, ShardTable};
use crate::Value;
use crate::source::dataset::Opened;
use crate::source::hooks::Sharded;
use crate::source::open::{Evidence, Request, ends_in, split_warnings};
use crate::source::{Field, Sharding, Source, SourceHooks};
use crate::storage::{Draft, IndexFile, Location, Origin, ShardFiles, Stat, Unpack};
use crate::sys::Scratch;
use crate::types::{Error, ErrorKind, Result, ValueType, keyed};

const ENDINGS: [&str; 3] = [".mds", ".mds.br", ".mds.snappy"];
const VERSION: u64 = 1;
/// Names the layout of a shard in the cache, which is that of the raw file.
const PRODUCT: u64 = u64::from_le_bytes(*b"mds 1\0\0\0");
/// A sample up to this size is read whole, which spares a call.
const SMALL: u64 = 4096;
/// How many records are looked at for the type of an array, or the length of a list.
const EXAMPLES: u64 = 32;
const MOST_ITEMS: usize = 1024;

type Index = IndexFile<SECTIONS>;

struct Mds {
    table: ShardTable<SECTIONS>,
    summary: Summary,
    files: ShardFiles,
    /// One for each column, and then one for each item of a list.
    parts: Vec<Part>,
}

/// What a field is made from.
struct Part {
    column: usize,
    example: Option<Example>,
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
    let ((index, root), first) = (index::open(request, &manifests)?, request.places.location(0));
    let (table, summary) = ShardTable::new(index, root.clone().unwrap_or(first), root.is_some());
    let mut mds = Mds { table, summary, files: ShardFiles::new(&request.cache), parts: Vec::new() };
    mds.parts = mds.parts()?;
    Ok(Opened {
        warnings: Vec::from_iter(split_warnings::mixed(request, &manifests)),
        ..Opened::new(mds)
    })
}

impl Mds {
    /// The manifest does not say how many axes an array has, or how many files a list.
    fn parts(&self) -> Result<Vec<Part>> {
        let (mut parts, mut items, mut scratch) = (Vec::new(), Vec::new(), Scratch::default());
        for (column, about) in self.summary.columns.iter().enumerate() {
            let (mut example, mut longest) = (None, 0);
            let open_ended = matches!(about.encoding, Encoding::Shaped(_) | Encoding::List(_));
            let records = about.first_shard.filter(|_| open_ended).map_or(0..0, |shard| {
                self.start(shard)..self.start(shard) + self.records_in(shard).min(EXAMPLES)
            });
            for record in records {
                match (self.cell(record, column, &scratch), &about.encoding) {
                    (Err(error), _) if error.kind() != ErrorKind::Data => return Err(error),
                    (Ok(Some(bytes)), &Encoding::Shaped(dtype)) => {
                        let array = encoding::shaped(dtype, bytes, &scratch).ok();
                        example = array.map(|array| (array.dtype(), array.shape().len()));
                    }
                    (Ok(Some(bytes)), &Encoding::List(skipped)) => {
                        longest =
                            encoding::items(bytes, skipped).map_or(0, |all| all.len()).max(longest);
                    }
                    _ => {}
                }
                scratch.reset();
                if example.is_some() {
                    break;
                }
            }
            parts.push(Part { column, example, item: None });
            items.extend((0..longest.min(MOST_ITEMS)).map(|item| Part {
                column,
                example,
                item: Some(item),
            }));
        }
        parts.extend(items);
        Ok(parts)
    }

    fn row(&self, shard: u64) -> (Row, &Layout) {
        let row: Row = bytemuck::cast(self.table.words(shard));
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
        let (file, columns) = (self.files.open(shard, self)?, &self.row(shard).1.columns);
        let [start, end]: [u32; 2] =
            bytemuck::pod_read_unaligned(file.read(4 + 4 * within, 8, scratch)?);
        let head = 4 * columns.iter().filter(|(_, size)| size.is_none()).count() as u64;
        let damaged = || {
            Error::data(format!(
                "the sample at bytes {start} to {end} is damaged: its sizes do not add up"
            ))
        };
        let (start, len) =
            (u64::from(start), u64::from(end.checked_sub(start).ok_or_else(damaged)?));
        let read = file.read(start, if len <= SMALL { len.max(head) } else { head }, scratch)?;
        let mut sizes = read.as_chunks().0.iter().map(|&size| u32::from_le_bytes(size));
        let (mut at, mut found) = (head, None);
        for &(own, size) in columns {
            let size = u64::from(size.or_else(|| sizes.next()).ok_or_else(damaged)?);
            found = found.or((own == column).then_some((at, size)));
            at += size;
        }
        match found {
            _ if at != len => Err(damaged()),
            Some((at, size)) if len <= SMALL => Ok(Some(&read[at as usize..][..size as usize])),
            Some((at, size)) => file.read(start + at, size, scratch).map(Some),
            None => Ok(None),
        }
    }
}

impl Source for Mds {
    fn records(&self) -> u64 {
        self.table.records()
    }

    fn fields(&self) -> Vec<Field> {
        let field = |part: &Part| {
            let about = &self.summary.columns[part.column];
            match part.item {
                Some(item) => Field::new(format!("{}.{item}", about.name), ValueType::Bytes),
                None => Field::new(&about.name, about.encoding.value_type(part.example)),
            }
        };
        self.parts.iter().map(field).collect()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        let Part { column, example, item } = self.parts[field];
        let Some(bytes) = self.cell(record, column, scratch)? else {
            return Ok(Value::Missing("its shard has no such column"));
        };
        match (&self.summary.columns[column].encoding, item) {
            (&Encoding::List(skipped), Some(item)) => {
                let file = encoding::items(bytes, skipped)?.nth(item);
                Ok(file.map_or(Value::Missing("its list is shorter"), Value::Bytes))
            }
            (encoding, _) => encoding.decode(bytes, example, scratch),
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
        let Some((_, ending)) = &layout.packing else {
            let product = product.filter(|_| raw.local().is_none());
            return Ok(Origin { location: raw, size: Some(row.bytes), stamp: None, product });
        };
        // Mosaic's reader unpacks beside the original, and may have been stopped halfway.
        let packed = raw.parent().join(&[raw.file_name(), ending.as_bytes()].concat());
        let is_whole = |stat: Stat| stat.size == row.bytes;
        Ok(match raw.local().is_some() && raw.find()?.is_some_and(is_whole) {
            true => Origin { location: raw, size: Some(row.bytes), stamp: None, product: None },
            false => {
                Origin { location: packed, size: Some(row.packed_bytes), stamp: None, product }
            }
        })
    }

    fn unpack(
        &self,
        shard: u64,
        file: &Location,
        stat: Stat,
        draft: &mut Draft<'_>,
    ) -> Result<u64> {
        let (row, layout) = self.row(shard);
        let failed = |why| {
            Error::io(format!("cannot unpack {file}"), &why).or_remedy("Copy or write it again.")
        };
        draft.reserve(row.bytes)?;
        let mut input = file.read(stat)?;
        if let Some((codec, _)) = layout.packing {
            input = codec.stream(input).map_err(failed)?;
        }
        let len = draft.copy(input.by_ref().take(row.bytes)).map_err(failed)?;
        // Reading on to the end also makes the codec compare its checksum.
        if len != row.bytes || input.read(&mut [0]).map_err(failed)? > 0 {
            let cause =
                format!("{file} does not unpack to the {} bytes that its index states", row.bytes);
            return Err(Error::data(cause).remedy("Copy or write it again."));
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
        let in_place = layout.packing.is_none() && self.table.is_local(shard);
        if in_place { 0 } else { row.bytes }
    }
}
