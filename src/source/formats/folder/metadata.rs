//! A folder whose records are the rows of its metadata files, as in Hugging Face's `imagefolder`.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::Value;
use crate::source::formats::shared::sidecars::NamedFiles;
use crate::source::formats::table::{self, Table, names_files};
use crate::source::open::media::Media;
use crate::source::open::{Files, Request};
use crate::source::{Field, Flat, Source, SourceHooks};
use crate::storage::{FileName, Location, LooseFiles};
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, Result, ValueType, hash_text, keyed};

const SKIP_METADATA: &str = "Pass metadata=False to read the folder without it.";

pub(super) fn is_metadata(name: &[u8]) -> bool {
    [&b"metadata.csv"[..], b"metadata.jsonl", b"metadata.parquet"].contains(&name)
}

pub(super) struct MetadataFolder {
    root: PathBuf,
    files: LooseFiles,
    pub table: Table,
    fields: Vec<(Field, FieldSource)>,
    /// The column that names each record's own file.
    paths: usize,
    classes: Vec<String>,
}

#[derive(Clone, Copy)]
enum FieldSource {
    /// The file that a column names.
    File(usize),
    Column(usize),
    Label,
}

/// The path from the root to what a cell names, in a metadata file that lies in `folder`.
fn resolve_file_name(folder: &str, cell: &str) -> Result<String> {
    let refused = |why| {
        Error::data(format!("the file name {cell:?} {why}"))
            .remedy("Give a path from the metadata file's folder to a file inside it.")
    };
    if cell.starts_with(['/', '\\']) || cell.contains(":/") || cell.contains(":\\") {
        return Err(refused("is absolute"));
    }
    let mut parts = Vec::new();
    for part in cell.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop().ok_or_else(|| refused("leads out of its folder"))?),
            _ => parts.push(part),
        }
    }
    if parts.is_empty() || cell.contains('\0') {
        return Err(refused("names no file"));
    }
    Ok(format!("{folder}{}", parts.join("/")))
}

impl MetadataFolder {
    /// `names` lead from `root` to the metadata files.
    pub fn open<'n>(
        request: &Request,
        root: &Path,
        names: impl Iterator<Item = &'n [u8]>,
        media: Option<Media>,
        options: &table::Options,
    ) -> Result<Self> {
        let base = request.locations.location(0).other(root.as_os_str().as_bytes());
        let (mut files, mut folders) = (Files::new(&base), BTreeSet::new());
        for file in names.map(|name| base.join(name)) {
            if file.file_name().ends_with(b".parquet") {
                let cause = format!("{file} cannot describe a folder");
                return Err(Error::data(cause)
                    .remedy(format!("Save it as metadata.jsonl. {SKIP_METADATA}")));
            } else if !folders.insert(file.parent().to_string()) {
                let cause = format!("{} has both metadata.csv and metadata.jsonl", file.parent());
                return Err(Error::data(cause)
                    .remedy(format!("Rename the one that should not be read. {SKIP_METADATA}")));
            }
            files.push(&file, None);
        }
        files.sort_from(0);
        let first = files.location(0);
        let paths = |file: &Location, cell: &str| {
            let folder = file.parent();
            let folder = String::from_utf8_lossy(&folder.as_bytes()[base.as_bytes().len()..]);
            resolve_file_name(folder.trim_start_matches('/'), cell)
        };
        let key = keyed(request.cache_key, hash_text("metadata"));
        let table = Table::open(files, options, &request.cache, key, Some(&paths))?;

        let columns = table.fields();
        let find =
            |wanted: fn(&str) -> bool| columns.iter().position(|column| wanted(&column.name));
        let Some(paths) = find(|name| name == "file_name").or_else(|| find(names_files)) else {
            return Err(Error::data(format!("{first} has no column \"file_name\""))
                .remedy(format!("Add one, with each file's path from that folder. If the file has no header, give \
                     names=[\"file_name\", ...]. {SKIP_METADATA}")));
        };
        let mut folder = Self {
            root: root.to_owned(),
            files: base.loose_files(),
            table,
            fields: Vec::new(),
            paths,
            classes: Vec::new(),
        };
        let scratch = Scratch::default();
        let media =
            media.or(Media::of(folder.path(0, &scratch)?.as_bytes())).unwrap_or(Media::Image);
        if request.locations.len() == 1 && find(|name| name == "label").is_none() {
            folder.classes = folder.class_folders()?;
        }
        folder.name_fields(columns, media);
        Ok(folder)
    }

    fn name_fields(&mut self, columns: Vec<Field>, media: Media) {
        let mut fields = Vec::new();
        if columns[self.paths].name == "file_name" {
            let field = Field::new(media.field(), ValueType::Bytes);
            fields.push((field, FieldSource::File(self.paths)));
        }
        if columns.iter().all(|column| column.name != "path") {
            fields.push((Field::new("path", ValueType::Text), FieldSource::Column(self.paths)));
        }
        if !self.classes.is_empty() {
            fields.push((Field::new("label", ValueType::scalar(DType::I64)), FieldSource::Label));
        }
        let others = columns.into_iter().enumerate().filter(|(_, c)| c.name != "file_name");
        for (number, column) in others {
            let (mut field, origin) = match column.name.strip_suffix("_file_name") {
                Some(name) => (Field::new(name, ValueType::Bytes), FieldSource::File(number)),
                None => (column, FieldSource::Column(number)),
            };
            while fields.iter().any(|(other, _)| other.name == field.name) {
                field.name.push_str(".1");
            }
            fields.push((field, origin));
        }
        self.fields = fields;
    }

    /// The subfolders that the files lie in, if all lie in one and there are several.
    fn class_folders(&self) -> Result<Vec<String>> {
        let (mut classes, mut scratch) = (BTreeSet::new(), Scratch::default());
        for record in 0..self.records() {
            match self.path(record, &scratch)?.split_once('/') {
                None => return Ok(Vec::new()),
                Some((class, _)) if classes.contains(class) => {}
                Some((class, _)) => drop(classes.insert(class.to_owned())),
            }
            scratch.reset();
        }
        Ok(if classes.len() > 1 { classes.into_iter().collect() } else { Vec::new() })
    }

    /// How many files the rows can name.
    pub fn named_files(&self) -> u64 {
        let files = self.fields.iter().filter(|(_, origin)| matches!(origin, FieldSource::File(_)));
        self.records() * files.count() as u64
    }

    /// The path of a record's file, or "" if its row has none.
    fn path<'a>(&'a self, record: u64, scratch: &'a Scratch) -> Result<&'a str> {
        let path = self.table.read(record, self.paths, scratch)?;
        Ok(if let Value::Text(path) = path { path } else { "" })
    }
}

impl Source for MetadataFolder {
    fn records(&self) -> u64 {
        self.table.records()
    }

    fn fields(&self) -> Vec<Field> {
        self.fields.iter().map(|(field, _)| field.clone()).collect()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        match self.fields[field].1 {
            FieldSource::Column(column) => self.table.read(record, column, scratch),
            FieldSource::File(column) => match self.table.read(record, column, scratch)? {
                Value::Text(path) => {
                    self.files.read(&self.root, path.as_bytes(), "", scratch).map(Value::Bytes)
                }
                missing => Ok(missing),
            },
            FieldSource::Label => {
                let class = self.path(record, scratch)?.split('/').next().unwrap_or_default();
                let label = self.classes.partition_point(|other| other.as_str() < class);
                Ok(Array::scalar(&*scratch.put(label as i64)?).into())
            }
        }
    }

    fn describe(&self, record: u64) -> Option<String> {
        let (scratch, row) = (Scratch::default(), self.table.describe(record)?);
        Some(format!("{}, in {row}", self.root.join(self.path(record, &scratch).ok()?).display()))
    }

    fn classes(&self) -> Vec<String> {
        self.classes.clone()
    }

    fn fingerprint(&self) -> u64 {
        self.table.fingerprint()
    }
}

impl NamedFiles for MetadataFolder {
    fn root(&self) -> &Path {
        &self.root
    }

    fn file_name<'a>(&'a self, record: u64, scratch: &'a Scratch) -> Result<&'a [u8]> {
        self.path(record, scratch).map(str::as_bytes)
    }
}

impl SourceHooks for MetadataFolder {
    fn field_stamp(&self, field: usize) -> Option<u64> {
        matches!(self.fields[field].1, FieldSource::Column(_)).then_some(0)
    }

    fn flat(&self, field: usize) -> Option<Flat<'_>> {
        let FieldSource::Column(column) = self.fields[field].1 else { return None };
        self.table.flat(column)
    }

    fn is_nested(&self, field: usize) -> bool {
        matches!(self.fields[field].1, FieldSource::Column(column) if self.table.is_nested(column))
    }

    fn root_of(&self, record: u64) -> Option<&Path> {
        self.table.folder_of(record)
    }

    fn file_of<'a>(
        &'a self,
        record: u64,
        field: usize,
        scratch: &'a Scratch,
    ) -> Option<FileName<'a>> {
        let FieldSource::File(column) = self.fields[field].1 else { return None };
        let Ok(Value::Text(path)) = self.table.read(record, column, scratch) else { return None };
        Some(FileName { files: &self.files, root: &self.root, name: path.as_bytes(), suffix: "" })
    }

    fn stamp(&self, record: u64, field: usize, scratch: &Scratch) -> Option<u64> {
        let FieldSource::File(column) = self.fields[field].1 else { return None };
        let Ok(Value::Text(path)) = self.table.read(record, column, scratch) else { return None };
        self.files.stamp(&self.root, path.as_bytes(), "", scratch).ok()
    }
}
