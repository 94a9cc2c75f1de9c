//! Parquet. A shard is a row group, and each leaf of the schema is a field.
//!
//! The footers make the [`Catalog`], and decide each field's [`Home`]. Small columns of local files
//! are packed into a second index, large uncompressed values are read where they lie, and the rest
//! is unpacked into the shard cache, a row group at a time.

mod base64;
mod catalog;
mod codec;
mod decode;
mod element;
mod fields;
mod footer;
mod hints;
mod indexed;
mod input;
mod page;
mod rows;
mod schema;
mod thrift;
mod unpacked;

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use catalog::Catalog;
use element::Element;
use fields::Home;
use indexed::Indexed;
use rows::Cell;
use schema::Column;

use super::dataset::Opened;
use super::request::Request;
use super::sharding::{Sharded, Sharding};
use super::{Field, Flat, Source, splits};
use crate::Value;
use crate::storage::{Draft, Location, Origin, ShardFiles, Stat, Unpack, path_below, read_whole};
use crate::sys::Scratch;
use crate::types::{Array, Error, Result, keyed};

pub(super) const ENDINGS: [&str; 3] = [".parquet", ".pq", ".parq"];
const REWRITE: &str = "Copy or write the file again.";

struct Parquet {
    catalog: Catalog,
    indexed: Indexed,
    /// The files that are read in place, and the row groups in the cache.
    in_place: ShardFiles,
    groups: ShardFiles,
    product: u64,
    /// For each field, what a null says, and the field with the path that may stand in for it.
    nulls: Vec<(String, Option<usize>)>,
}

pub(super) fn open(request: &Request) -> Result<Opened> {
    let (options, mut files) = (request.options()?, request.files(&ENDINGS)?);
    files.stat_all()?;
    let catalog = Catalog::open(request, &files, &options)?;
    let indexed = Indexed::open(request, &catalog)?;
    let mut warnings = Vec::from_iter(splits::mixed(request, &files));
    warnings.extend(indexed.damage().map(|(first, count)| {
        format!("{count} of the column chunks cannot be read. The first is in {first}. {REWRITE}")
    }));
    let columns = &catalog.summary.fields.columns;
    let null = |Column { name, is_media, .. }: &Column| {
        let is_path = |other: &Column| other.name.strip_suffix(".path") == Some(name);
        let path = is_media.then(|| columns.iter().position(is_path)).flatten();
        (format!("it has no value for {name:?}"), path)
    };
    let parquet = Parquet {
        in_place: ShardFiles::new(&request.cache),
        groups: ShardFiles::new(&request.cache),
        product: unpacked::product(&catalog.summary.fields),
        nulls: columns.iter().map(null).collect(),
        catalog,
        indexed,
    };
    Ok(Opened { warnings, ..Opened::new(parquet) })
}

/// What a record has of a field.
enum Found<'a> {
    Value(Value<'a>),
    /// As in [`Cell::Odd`].
    Odd(&'a [u8]),
}

impl Parquet {
    fn column(&self, field: usize) -> &Column {
        &self.catalog.summary.fields.columns[field]
    }

    fn stored<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Found<'a>> {
        let home = self.catalog.summary.fields.homes[field];
        if let Home::Unpacked(slot) = home {
            let (shard, row) = self.find(record);
            let file = self.groups.open(shard, self)?;
            return match unpacked::read(&file, slot * self.records_in(shard) + row, scratch)? {
                Some(Cell::Value(cell)) => value_of(self.column(field), cell, scratch),
                Some(Cell::Odd(odd)) => Ok(Found::Odd(odd)),
                None => Ok(Found::Value(Value::Missing(&self.nulls[field].0))),
            };
        }
        self.indexed.check(|| self.find(record).0, field)?;
        match self.indexed.read(record, field, scratch)? {
            Value::Array(place) if home == Home::InPlace => {
                let ([offset, len], shard) =
                    (bytemuck::pod_read_unaligned::<[u64; 2]>(place.bytes()), self.find(record).0);
                let file =
                    self.in_place.open(self.catalog.row(shard).file, &FileOf(self, shard))?;
                value_of(self.column(field), file.read(offset, len, scratch)?, scratch)
            }
            null @ Value::Missing(_) => {
                Ok(self.indexed.odd(record, field, scratch)?.map_or(Found::Value(null), Found::Odd))
            }
            value => Ok(Found::Value(value)),
        }
    }

    /// The file that a `{bytes, path}` struct without bytes names.
    fn linked<'a>(&self, record: u64, path: &str, scratch: &'a Scratch) -> Result<Value<'a>> {
        let absent = |why| format!("its bytes are null, and its path {path:?} {why}");
        let root = self.root_of(record).filter(|_| !Location::is_url(path.as_bytes()));
        let Some(root) = root else {
            return Ok(Value::Missing(scratch.text(&absent("is followed only on a disk"))?));
        };
        let is_file = |full: &&CStr| Path::new(OsStr::from_bytes(full.to_bytes())).is_file();
        match Some(path_below(root, path.as_bytes(), "", scratch)?).filter(is_file) {
            Some(full) => read_whole(full, scratch).map(Value::Bytes).map_err(|e| e.at(path)),
            None => Ok(Value::Missing(scratch.text(&absent("is not a file"))?)),
        }
    }
}

fn value_of<'a>(column: &Column, cell: &'a [u8], scratch: &'a Scratch) -> Result<Found<'a>> {
    Ok(Found::Value(match column.element.dtype() {
        _ if column.is_json() || column.element == Element::Text => match str::from_utf8(cell) {
            Ok(text) => Value::Text(text),
            Err(_) => return Ok(Found::Odd(cell)),
        },
        None => Value::Bytes(cell),
        Some(dtype) => {
            let shape = scratch.zeroed::<usize>(column.stored_axes())?;
            let parts = cell.split_at_checked(size_of_val(shape));
            let (extents, values) = parts.ok_or_else(|| Error::data("its cell is cut short"))?;
            bytemuck::cast_slice_mut(shape).copy_from_slice(extents);
            Array::from_stored(dtype, shape, values, scratch)?.into()
        }
    }))
}

#[cold]
fn misfit(column: &Column, odd: &[u8]) -> Error {
    let (name, value_type) = (&column.name, column.value_type());
    if column.shape.is_empty() {
        return Error::data(format!("its {name:?} is not valid UTF-8"))
            .remedy("Store that column as binary, or pass on_error=\"skip\".");
    }
    let (start, more) =
        (odd[..odd.len().min(60)].escape_ascii(), ["", "..."][(odd.len() > 60) as usize]);
    Error::data(format!(
        "its {name:?} has nulls or lists of unequal length, and so is no {value_type}: {start}{more}"
    ))
    .remedy(format!("Open the dataset with as_json=[{name:?}] to get that column as JSON text."))
}

impl Source for Parquet {
    fn records(&self) -> u64 {
        self.catalog.table.records()
    }

    fn fields(&self) -> Vec<Field> {
        let columns = self.catalog.summary.fields.columns.iter();
        columns.map(|column| Field::new(&column.name, column.value_type())).collect()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        match (self.stored(record, field, scratch)?, self.nulls[field].1) {
            (Found::Odd(odd), _) => Err(misfit(self.column(field), odd)),
            (Found::Value(null @ Value::Missing(_)), Some(path)) => {
                match self.stored(record, path, scratch)? {
                    Found::Value(Value::Text(path)) => self.linked(record, path, scratch),
                    _ => Ok(null),
                }
            }
            (Found::Value(value), _) => Ok(value),
        }
    }

    fn misfit<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Option<Value<'a>> {
        let Ok(Found::Odd(odd)) = self.stored(record, field, scratch) else { return None };
        Some(str::from_utf8(odd).map_or(Value::Bytes(odd), Value::Text))
    }

    fn flat(&self, field: usize) -> Option<Flat<'_>> {
        self.indexed
            .flat(field)
            .filter(|_| self.catalog.summary.fields.homes[field] == Home::Packed)
    }

    fn is_nested(&self, field: usize) -> bool {
        self.column(field).nested
    }

    fn root(&self) -> Option<&Path> {
        self.root_of(0)
    }

    fn root_of(&self, record: u64) -> Option<&Path> {
        let shard = if self.catalog.summary.one_folder { 0 } else { self.find(record).0 };
        let name = Some(self.catalog.table.name(shard)).filter(|name| !Location::is_url(name))?;
        Some(Path::new(OsStr::from_bytes(&name[..memchr::memrchr(b'/', name)?.max(1)])))
    }

    fn sharding(&self) -> Option<&dyn Sharding> {
        Some(self)
    }

    /// There is none where the value may come from another file, which a null's path names.
    fn stamp(&self, record: u64, field: usize, scratch: &Scratch) -> Option<u64> {
        match self.catalog.summary.fields.homes[field] {
            Home::Packed => None,
            Home::InPlace => {
                let Ok(Value::Array(_)) = self.indexed.read(record, field, scratch) else {
                    return None;
                };
                let (shard, _) = self.find(record);
                self.in_place.stamp(self.catalog.row(shard).file, &FileOf(self, shard)).ok()
            }
            _ if self.nulls[field].1.is_some() && self.root_of(record).is_some() => None,
            Home::Unpacked(_) => self.shard_stamp(record),
        }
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

impl Unpack for Parquet {
    fn origin(&self, shard: u64) -> Result<Origin> {
        let product = keyed(self.product, self.catalog.group(shard).0);
        Ok(self.catalog.origin(shard, Sharded::is_streamed(self).then_some(product)))
    }

    fn unpack(&self, shard: u64, _: &Location, _: Stat, draft: &mut Draft<'_>) -> Result<u64> {
        unpacked::write(&self.catalog, shard, draft).map(|()| self.records_in(shard))
    }
}

/// The file of a row group, to be read in place.
struct FileOf<'p>(&'p Parquet, u64);

impl Unpack for FileOf<'_> {
    fn origin(&self, _file: u64) -> Result<Origin> {
        Ok(self.0.catalog.origin(self.1, None))
    }

    fn unpack(&self, _: u64, _: &Location, _: Stat, _: &mut Draft<'_>) -> Result<u64> {
        unreachable!("a file without a product is not unpacked")
    }
}

impl Sharded for Parquet {
    fn starts(&self) -> &[u64] {
        self.catalog.table.starts()
    }

    fn files(&self) -> &ShardFiles {
        &self.groups
    }

    fn is_streamed(&self) -> bool {
        self.catalog.summary.fields.homes.iter().any(|home| matches!(home, Home::Unpacked(_)))
    }

    fn cached_bytes(&self, shard: u64) -> u64 {
        unpacked::size(&self.catalog, shard)
    }
}
