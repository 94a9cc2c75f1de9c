//! CSV, TSV and JSON Lines files. They are read once, into an index that holds all their columns.

mod column;
mod delimited;
pub(super) mod guess;
mod objects;
mod options;
mod row;
mod scan;
mod spelling;

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub(crate) use self::options::Options;
use self::scan::Scan;
pub(crate) use self::scan::names_files;
use super::Format;
use super::shared::packed::{self, Packed};
use crate::Value;
use crate::source::dataset::Opened;
use crate::source::open::{Evidence, Files, Request, as_path, ends_in, hive, split_warnings};
use crate::source::{Field, Flat, Nullable, Source, SourceHooks};
use crate::storage::{Cache, IndexFile, IndexWriter, Location, Progress, unpacked};
use crate::sys::Scratch;
use crate::types::{Array, Error, Result};

const VERSION: u64 = 2;
const ENDINGS: [&str; 4] = [".csv", ".tsv", ".jsonl", ".ndjson"];

/// The sections of the index, after those of the columns.
mod section {
    /// A [`Summary`](super::Summary), as JSON.
    pub const SUMMARY: usize = super::packed::section::COUNT;
    /// The files' names.
    pub const NAMES: usize = SUMMARY + 1;
    /// For each file, its first row and where its name begins and ends.
    pub const FILES: usize = SUMMARY + 2;
    pub const COUNT: usize = SUMMARY + 3;
}

type Index = IndexFile<{ section::COUNT }>;

#[derive(Deserialize, Serialize)]
struct Summary {
    /// A hash of the files' names and stats.
    digest: u64,
    warnings: Vec<String>,
    /// For each column, whether the dots in its name stand for nesting.
    nested: Vec<bool>,
}

/// Turns a cell of a file, in a column that [names files](names_files), into the path to keep.
pub(crate) type ResolvePath<'p> = &'p dyn Fn(&Location, &str) -> Result<String>;

pub(crate) struct Table {
    columns: Packed<{ section::COUNT }>,
    summary: Summary,
}

pub(super) const FORMAT: Format = Format {
    list_files: |request| request.files(&ENDINGS).ok(),
    matches_name: |name| ends_in(name, &ENDINGS),
    matches_content: |head| ends_in(head.file.file_name(), &[".json"]).then_some(Evidence::Name),
    ..Format::new("table", open)
};

fn open(request: &Request) -> Result<Opened> {
    let options: Options = request.options()?;
    // A `.json` file beside other tables is usually their metadata, so it is read only if there are
    // none.
    let files =
        request.files(&ENDINGS).or_else(|none| request.files(&[".json"]).map_err(|_| none))?;
    let mut warnings = Vec::from_iter(split_warnings::mixed_splits(request, &files));
    let keys = hive::VaryingKeys::new(request, &files);
    let table = Table::open(files, &options, &request.cache, request.cache_key, None)?;
    warnings.extend_from_slice(table.warnings());
    warnings.extend(keys.warning(&table.fields()));
    Ok(Opened { warnings, ..Opened::new(table) })
}

impl Table {
    /// `key` names the index in the cache, and must differ where the options do.
    pub fn open(
        mut files: Files,
        options: &Options,
        cache: &Cache,
        key: u64,
        paths: Option<ResolvePath<'_>>,
    ) -> Result<Self> {
        options.check()?;
        let size = files.stat_all()?;
        let summary = |index: &Index| index.json::<Summary>(section::SUMMARY);
        let fresh =
            |index: &Index| summary(index).is_ok_and(|summary| summary.digest == files.digest());
        let index = Index::open_or_build(cache, key, VERSION, fresh, |index| {
            build(&files, options, paths, &Progress::bytes(size), index)
        })?;
        Ok(Self { summary: summary(&index)?, columns: Packed::new(index)? })
    }

    pub fn warnings(&self) -> &[String] {
        &self.summary.warnings
    }

    /// The folder or the URL that holds a record's file.
    pub fn folder_of(&self, record: u64) -> Option<&Path> {
        // This is asked for every sample, and `Path::parent` is slow.
        let name = self.file_and_row(record)?.0.as_os_str().as_bytes();
        Some(as_path(&name[..=memchr::memrchr(b'/', name)?]))
    }

    /// The file that a record is in, and its row there.
    fn file_and_row(&self, record: u64) -> Option<(&Path, u64)> {
        let index = self.columns.index();
        let files: &[[u64; 3]] = index.words(section::FILES).as_chunks().0;
        let [first, start, end] =
            *files[..files.partition_point(|file| file[0] <= record)].last()?;
        let name = &index.bytes(section::NAMES)[start as usize..end as usize];
        Some((as_path(name), record - first))
    }
}

fn build(
    files: &Files,
    options: &Options,
    paths: Option<ResolvePath<'_>>,
    progress: &Progress,
    index: &mut IndexWriter<{ section::COUNT }>,
) -> Result<()> {
    let mut scan = Scan::new(options, paths, files.location(0), index)?;
    for (file, stat) in files.iter() {
        let (name, start) = (file.to_string(), index.size(section::NAMES));
        index.push(section::NAMES, name.as_bytes());
        let entry = [scan.rows, start, index.size(section::NAMES)];
        index.push(section::FILES, bytemuck::bytes_of(&entry));
        let reader = unpacked(progress.reading(file.read(stat)?));
        let mut reader = reader.map_err(|why| Error::io(format!("cannot read {name}"), &why))?;
        scan.add_file(&file, &mut reader).map_err(|error| error.naming(&name))?;
    }
    if scan.rows == 0 || scan.columns.is_empty() {
        let cause = format!("the table {} is empty: it has no rows", files.location(0));
        return Err(Error::data(cause).remedy(
            "Check the program that wrote it. If its only line is no header, give names=[...].",
        ));
    }
    let (warnings, nested) = scan.finish(index, || progress.advance(0))?;
    index.push_json(section::SUMMARY, &Summary { digest: files.digest(), warnings, nested });
    Ok(())
}

impl Source for Table {
    fn records(&self) -> u64 {
        self.columns.rows()
    }

    fn fields(&self) -> Vec<Field> {
        self.columns.fields()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        self.columns.read(record, field, scratch)
    }

    fn describe(&self, record: u64) -> Option<String> {
        self.file_and_row(record)
            .map(|(file, row)| format!("{}, data row {}", file.display(), row + 1))
    }

    fn fingerprint(&self) -> u64 {
        self.columns.fingerprint()
    }
}

impl SourceHooks for Table {
    fn field_stamp(&self, _: usize) -> Option<u64> {
        Some(0)
    }

    fn flat(&self, field: usize) -> Option<Flat<'_>> {
        self.columns.flat(field)
    }

    fn nullable(&self, field: usize) -> Option<Nullable<'_>> {
        self.columns.nullable(field)
    }

    fn length_of(&self, record: u64, field: usize) -> Option<usize> {
        self.columns.length_of(record, field)
    }

    fn read_slice<'a>(
        &'a self,
        record: u64,
        field: usize,
        range: Range<usize>,
        scratch: &'a Scratch,
    ) -> Option<Result<Array<'a>>> {
        self.columns.read_slice(record, field, range, scratch)
    }

    fn is_nested(&self, field: usize) -> bool {
        self.summary.nested[field]
    }

    fn root_of(&self, record: u64) -> Option<&Path> {
        // Names in a remote table start from the working folder.
        self.folder_of(record).filter(|folder| folder.is_absolute())
    }
}
