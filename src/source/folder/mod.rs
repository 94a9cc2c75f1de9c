//! A folder of images, with a subfolder for each class or none.

mod walk;

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::Deserialize;
pub(super) use walk::is_image as is_media;

use super::dataset::Opened;
use super::request::Request;
use super::{Field, Source};
use crate::Value;
use crate::storage::{Cache, IndexFile, read_whole};
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, Result, ValueType};

const VERSION: u64 = 1;

/// The sections of the index. Names are relative to the root, and each ends in a NUL.
mod section {
    pub const PATHS: usize = 0;
    /// Where each record's path begins.
    pub const PATH_STARTS: usize = 1;
    pub const CLASSES: usize = 2;
    /// The number of each class's first record.
    pub const CLASS_STARTS: usize = 3;
    /// Every folder that was listed, and every broken link that might lead to one.
    pub const FOLDERS: usize = 4;
    /// The stamp of each of those, which changes when an entry comes or goes.
    pub const STAMPS: usize = 5;
    /// The fingerprint, and then the number of images that lie beside the class folders.
    pub const SUMMARY: usize = 6;
    pub const COUNT: usize = 7;
}

type Index = IndexFile<{ section::COUNT }>;

pub(super) struct Folder {
    root: PathBuf,
    index: Index,
}

fn names(section: &[u8]) -> impl Iterator<Item = &[u8]> {
    section.split_inclusive(|&byte| byte == 0).map(|name| &name[..name.len() - 1])
}

fn watched(index: &Index) -> impl Iterator<Item = (&OsStr, u64)> {
    let names = names(index.bytes(section::FOLDERS)).map(OsStr::from_bytes);
    names.zip(index.words(section::STAMPS).iter().copied())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    #[serde(default)]
    allow_empty: bool,
}

pub(super) fn open(request: &Request) -> Result<Opened> {
    let (Options { allow_empty }, place) = (request.options()?, request.places.location(0));
    let Some(root) = place.local() else {
        return Err(Error::spec(format!(
            "{place} holds loose files, which are read only from a disk"
        ))
        .remedy("Mount or copy them, or pack them as tars, MDS or Parquet."));
    };
    if request.places.known(0).is_some() || request.places.len() > 1 {
        let cause = format!("{place} is a file, not a folder of images");
        return Err(Error::data(cause).remedy("Name the folder that holds the class folders."));
    }
    let folder = Folder::open(root.to_owned(), &request.cache, request.home)?;
    Ok(Opened { warnings: folder.check(allow_empty)?, ..Opened::new(folder) })
}

impl Folder {
    fn open(root: PathBuf, cache: &Cache, key: u64) -> Result<Self> {
        let fresh = |index: &Index| {
            watched(index).all(|(name, stamp)| walk::stamp(&root.join(name)) == stamp)
        };
        let index =
            Index::open_or_build(cache, key, VERSION, fresh, |index| walk::walk(&root, index))?;
        Ok(Self { root, index })
    }

    /// Refuses a folder with nothing to train on, and gives warnings about one that looks wrong.
    pub fn check(&self, allow_empty: bool) -> Result<Vec<String>> {
        let (root, classes) = (self.root.display(), self.classes());
        if self.records() == 0 {
            let endings = walk::EXTENSIONS[..12].join(", .");
            return Err(Error::data(format!(
                "the folder {root} is empty: there are no images in it"
            ))
            .remedy(format!(
                "Name a folder whose files, or whose class folders' files, end in .{endings}."
            )));
        }
        let starts = self.index.words(section::CLASS_STARTS);
        let ends = starts.iter().copied().skip(1).chain([self.records()]);
        let empty = starts.iter().zip(ends).position(|(&start, end)| start == end);
        if let Some(empty) = empty.filter(|_| !allow_empty) {
            return Err(Error::data(format!(
                "the class folder {root}/{} has no images",
                classes[empty]
            ))
            .remedy("Remove it, or pass allow_empty=True to keep its label."));
        }

        let mut warnings = Vec::new();
        if let loose @ 1.. = self.index.words(section::SUMMARY)[1] {
            warnings.push(format!(
                "{root} has {loose} image(s) outside its class folders, which are left out."
            ));
        }
        if let Some((link, _)) = watched(&self.index).find(|&(_, stamp)| stamp == walk::MISSING) {
            let link = link.display();
            warnings.push(format!("The link {root}/{link} leads nowhere. If it is a class, later labels are off by one."));
        }
        let splits = ["train", "training", "val", "valid", "validation", "test", "testing"];
        if classes.len() > 1 && classes.iter().all(|class| splits.contains(&class.as_str())) {
            let classes = classes.join(", ");
            warnings.push(format!(
                "The classes of {root} are {classes}. Did you mean to open one of them?"
            ));
        }
        Ok(warnings)
    }

    /// A record's path, with its NUL.
    fn path(&self, record: u64) -> &[u8] {
        let (paths, starts) =
            (self.index.bytes(section::PATHS), self.index.words(section::PATH_STARTS));
        let end = starts.get(record as usize + 1).map_or(paths.len(), |&end| end as usize);
        &paths[starts[record as usize] as usize..end]
    }

    fn name(&self, record: u64) -> &[u8] {
        self.path(record).split_last().map_or(&[], |(_, name)| name)
    }

    fn image<'a>(&self, record: u64, scratch: &'a Scratch) -> Result<&'a [u8]> {
        let (root, path) = (self.root.as_os_str().as_bytes(), self.path(record));
        let full = scratch.filled(root.len() + 1 + path.len(), b'/')?;
        full[..root.len()].copy_from_slice(root);
        full[root.len() + 1..].copy_from_slice(path);
        read_whole(CStr::from_bytes_with_nul(full).map_err(Error::data)?, scratch)
    }
}

impl Source for Folder {
    fn records(&self) -> u64 {
        self.index.words(section::PATH_STARTS).len() as u64
    }

    fn fields(&self) -> Vec<Field> {
        let labelled = !self.index.words(section::CLASS_STARTS).is_empty();
        let label = labelled.then(|| Field::new("label", ValueType::scalar(DType::I64)));
        let always = [Field::new("image", ValueType::Bytes), Field::new("path", ValueType::Text)];
        always.into_iter().chain(label).collect()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        Ok(match field {
            0 => Value::Bytes(self.image(record, scratch)?),
            1 => Value::Text(match str::from_utf8(self.name(record)) {
                Ok(name) => name,
                Err(_) => scratch.text(&String::from_utf8_lossy(self.name(record)))?,
            }),
            _ => {
                let begun =
                    self.index.words(section::CLASS_STARTS).partition_point(|&s| s <= record);
                Array::scalar(&*scratch.put(begun as i64 - 1)?).into()
            }
        })
    }

    fn describe(&self, record: u64) -> Option<String> {
        Some(self.root.join(OsStr::from_bytes(self.name(record))).display().to_string())
    }

    fn classes(&self) -> Vec<String> {
        names(self.index.bytes(section::CLASSES))
            .map(|name| String::from_utf8_lossy(name).into())
            .collect()
    }

    fn fingerprint(&self) -> u64 {
        self.index.words(section::SUMMARY)[0]
    }
}
