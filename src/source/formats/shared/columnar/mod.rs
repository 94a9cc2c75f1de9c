//! What Parquet and Arrow share: a tree of columns, stored in groups of rows. A shard is a row group
//! or a record batch, and each leaf of the schema is a field. A format gives its [`Encoding`].
//!
//! The [`Catalog`] is built from the footers, which also decide each field's [`Storage`]. Small
//! columns of local files are packed into a second index, large uncompressed values are read in
//! place, and the rest is unpacked into the shard cache, a row group at a time. Partition folders
//! add fields of their own.

// Some of this is for Parquet alone.
#![cfg_attr(not(feature = "parquet"), allow(dead_code))]

mod catalog;
mod direct;
pub(crate) mod element;
pub(crate) mod encoding;
mod fields;
mod gather;
pub(crate) mod hints;
mod indexed;
pub(crate) mod input;
mod options;
mod outputs;
mod partitions;
mod promotion;
pub(crate) mod rows;
pub(crate) mod schema;
mod tensor;
mod unpacked;
pub(crate) mod values;

use std::ops::Range;
use std::path::{Path, PathBuf};

use catalog::Catalog;
use encoding::Encoding;
use fields::Storage;
use indexed::Indexed;
pub(crate) use options::Options;
use outputs::{Fallback, Output, OutputSource, outputs};
use partitions::Partitions;
use schema::Column;
use values::{Found, Record, partition_mismatch};

use crate::Value;
use crate::source::dataset::Opened;
use crate::source::hooks::Sharded;
use crate::source::open::{Files, Request, as_path, split_warnings};
use crate::source::{Field, Flat, Gathered, Nullable, Sharding, Source, SourceHooks};
use crate::storage::{Draft, Location, MappedShards, Origin, ShardFiles, Stat, Unpack};
use crate::sys::Scratch;
use crate::types::{Array, Result, keyed};

pub(crate) const REWRITE: &str = "Copy or write the file again.";

struct Columnar {
    catalog: Catalog,
    indexed: Indexed,
    /// The files that are read in place, and the row groups in the cache.
    in_place: MappedShards,
    groups: ShardFiles,
    product: u64,
    /// As [`Options::renames`].
    renames: Vec<u64>,
    partitions: Partitions,
    outputs: Vec<Output>,
    /// Where relative paths start, if not from each file's folder.
    root: Option<PathBuf>,
}

/// Opens `files` as one dataset. `warnings` are those of listing them.
pub(crate) fn open(
    request: &Request,
    encoding: &'static Encoding,
    options: Options,
    (mut files, mut warnings): (Files, Vec<String>),
) -> Result<Opened> {
    let bytes = files.stat_all()?;
    let partitions = Partitions::find(request, &files)?;
    let catalog = Catalog::open(request, encoding, &files, &options, &partitions)?;
    let indexed = Indexed::open(request, &catalog)?;
    warnings.extend(split_warnings::mixed_splits(request, &files));
    warnings.extend(catalog.summary.fields.warnings.iter().cloned());
    warnings.extend(indexed.damage_warning());
    let is_mapped = catalog.summary.fields.storages.contains(&Storage::Direct);
    let source = Columnar {
        in_place: MappedShards::new(&request.cache, files.len() as u64, is_mapped.then_some(bytes)),
        groups: ShardFiles::new(&request.cache),
        product: unpacked::product(&catalog.summary.fields, &options),
        outputs: outputs(&catalog.summary.fields.columns, &partitions, &options),
        renames: options.renames().collect(),
        root: options.root,
        partitions,
        catalog,
        indexed,
    };
    warnings.extend(source.outputs.iter().filter_map(|output| partition_mismatch(&source, output)));
    Ok(Opened { warnings, ..Opened::new(source) })
}

impl Columnar {
    fn column(&self, column: usize) -> &Column {
        &self.catalog.summary.fields.columns[column]
    }

    fn storage(&self, column: usize) -> Storage {
        self.catalog.summary.fields.storages[column]
    }
}

impl Source for Columnar {
    fn records(&self) -> u64 {
        self.catalog.table.records()
    }

    fn fields(&self) -> Vec<Field> {
        self.outputs.iter().map(|output| output.field.clone()).collect()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        Record { source: self, record, scratch }.value(&self.outputs[field])
    }

    fn describe(&self, record: u64) -> Option<String> {
        let (shard, _) = self.find(record);
        let first = self.starts()[(shard - self.catalog.group(shard).0) as usize];
        Some(format!("{}, row {}", self.catalog.table.location(shard), record - first))
    }

    /// Those of `label`, or else of the first column with classes, a single label before a list.
    fn classes(&self) -> Vec<String> {
        let named = self.catalog.summary.fields.columns.iter().filter(|c| !c.classes.is_empty());
        let best = named.min_by_key(|column| (column.name != "label", !column.shape.is_empty()));
        best.map(|column| column.classes.clone()).unwrap_or_default()
    }

    fn fingerprint(&self) -> u64 {
        keyed(self.catalog.table.fingerprint(), self.catalog.summary.fingerprint)
    }
}

impl SourceHooks for Columnar {
    fn field_stamp(&self, field: usize) -> Option<u64> {
        let names_files =
            matches!(self.outputs[field].source, OutputSource::Column(_, Fallback::Path(_)));
        let is_on_disk = self.records() > 0 && self.root_of(0).is_some();
        (!(names_files && is_on_disk)).then(|| self.catalog.table.index.checksum())
    }

    fn misfit<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Option<Value<'a>> {
        let OutputSource::Column(column, _) = self.outputs[field].source else { return None };
        let stored = Record { source: self, record, scratch }.stored(column);
        let Ok(Found::Mistyped(mistyped)) = stored else { return None };
        Some(str::from_utf8(mistyped).map_or(Value::Bytes(mistyped), Value::Text))
    }

    fn flat(&self, field: usize) -> Option<Flat<'_>> {
        let OutputSource::Column(column, _) = self.outputs[field].source else { return None };
        self.indexed.flat(column).filter(|_| self.storage(column) == Storage::Packed)
    }

    fn nullable(&self, field: usize) -> Option<Nullable<'_>> {
        let flat = || self.flat(field).map(|flat| Nullable { flat, missing: &[] });
        let OutputSource::Column(column, Fallback::None) = self.outputs[field].source else {
            return flat();
        };
        self.indexed.nullable(column).filter(|_| self.storage(column) == Storage::Packed)
    }

    fn can_gather(&self, field: usize) -> bool {
        self.nullable(field).is_some() || self.short_cells(field).is_some()
    }

    fn gather<'a>(
        &'a self,
        records: &[u64],
        fields: &mut [Gathered<'a>],
        scratch: &'a Scratch,
    ) -> Result<()> {
        self.gather_from_anywhere(records, fields, scratch)
    }

    fn length_of(&self, record: u64, field: usize) -> Option<usize> {
        let OutputSource::Column(column, _) = self.outputs[field].source else { return None };
        match self.storage(column) {
            Storage::Packed => self.indexed.length_of(record, column),
            _ => Record { source: self, record, scratch: &Scratch::default() }
                .length_in_place(column),
        }
    }

    fn read_slice<'a>(
        &'a self,
        record: u64,
        field: usize,
        range: Range<usize>,
        scratch: &'a Scratch,
    ) -> Option<Result<Array<'a>>> {
        let OutputSource::Column(column, _) = self.outputs[field].source else { return None };
        Record { source: self, record, scratch }.slice_in_place(column, range)
    }

    fn is_nested(&self, field: usize) -> bool {
        self.outputs[field].is_nested
    }

    fn root_of(&self, record: u64) -> Option<&Path> {
        if self.root.is_some() {
            return self.root.as_deref();
        }
        let shard = if self.catalog.summary.one_folder { 0 } else { self.find(record).0 };
        let name = Some(self.catalog.table.name(shard)).filter(|name| !Location::is_url(name))?;
        Some(as_path(&name[..memchr::memrchr(b'/', name)?.max(1)]))
    }

    fn sharding(&self) -> Option<&dyn Sharding> {
        Some(self)
    }

    /// There is no stamp if the value may come from a separate file, named by a `path` column.
    fn stamp(&self, record: u64, field: usize, scratch: &Scratch) -> Option<u64> {
        let (column, fallback) = match self.outputs[field].source {
            OutputSource::Column(column, fallback) => (column, fallback),
            OutputSource::Tensor { data, .. } => (data, Fallback::None),
            OutputSource::Partition(_) => return None,
        };
        let of_file = || {
            let (shard, _) = self.find(record);
            self.in_place.files.stamp(self.catalog.row(shard).file, &FileOf(self, shard)).ok()
        };
        let stamp = match self.storage(column) {
            Storage::Packed => None,
            Storage::InPlace => {
                let found = self.indexed.read(record, column, scratch);
                let Ok(Found::Value(Value::Array(_))) = found else { return None };
                of_file()
            }
            _ if matches!(fallback, Fallback::Path(_)) && self.root_of(record).is_some() => None,
            Storage::Direct => of_file(),
            Storage::Unpacked(_) => self.shard_stamp(record),
        };
        Some(self.renames.iter().copied().fold(stamp?, keyed))
    }
}

impl Unpack for Columnar {
    fn origin(&self, shard: u64) -> Result<Origin> {
        let product = keyed(self.product, self.catalog.group(shard).0);
        Ok(self.catalog.origin(shard, Sharded::is_streamed(self).then_some(product)))
    }

    fn unpack(&self, shard: u64, _: &Location, _: Stat, draft: &mut Draft<'_>) -> Result<u64> {
        unpacked::write(&self.catalog, shard, draft).map(|()| self.records_in(shard))
    }
}

/// The file of a row group, to be read in place.
struct FileOf<'p>(&'p Columnar, u64);

impl Unpack for FileOf<'_> {
    fn origin(&self, _file: u64) -> Result<Origin> {
        Ok(self.0.catalog.origin(self.1, None))
    }

    fn unpack(&self, _: u64, _: &Location, _: Stat, _: &mut Draft<'_>) -> Result<u64> {
        unreachable!("a file without a product is not unpacked")
    }
}

impl Sharded for Columnar {
    fn starts(&self) -> &[u64] {
        self.catalog.table.starts()
    }

    fn files(&self) -> &ShardFiles {
        &self.groups
    }

    fn is_streamed(&self) -> bool {
        self.catalog.summary.fields.storages.iter().any(|storage| storage.is_unpacked())
    }

    fn cached_bytes(&self, shard: u64) -> u64 {
        unpacked::size(&self.catalog, shard)
    }
}
