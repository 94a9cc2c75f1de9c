//! COCO's annotation files: of objects, with or without keypoints, and of captions.

mod categories;
mod images;
mod keypoints;
mod layout;
mod scalars;
mod scan;
mod segmentation;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use self::images::{Found, Images};
use super::Format;
use super::shared::objects::Objects;
use super::shared::objects::layout::{Summary, section};
use crate::Value;
use crate::source::dataset::Opened;
use crate::source::open::{Evidence, Request};
use crate::source::{Field, Source, SourceHooks};
use crate::storage::{IndexFile, LooseFiles, Progress, read_named, stamp_named, unpacked};
use crate::sys::Scratch;
use crate::types::{Error, ErrorKind, Result, hash_text, keyed};

const VERSION: u64 = 3;
/// How many images are probed, when their folder is guessed.
const PROBES: u64 = 16;

/// Each image's note is the text of its id.
type Index = IndexFile<{ section::COUNT }>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    images: Option<PathBuf>,
}

struct Coco {
    objects: Objects<{ section::COUNT }>,
    images: Option<Images>,
    files: LooseFiles,
}

pub(super) const FORMAT: Format = Format {
    matches_content: |head| layout::is_coco(head).then_some(Evidence::JsonKeys),
    marks_folder: |name| name.starts_with(b"instances") && name.ends_with(b".json"),
    implied_by: Some("images"),
    ..Format::new("coco", open)
};

fn open(request: &Request) -> Result<Opened> {
    let Options { images } = request.options()?;
    let images = images.as_deref().map(layout::named_images).transpose()?;
    let (file, stat) = layout::annotations(request)?;
    let summary = |index: &Index| index.json::<Summary>(section::SUMMARY);
    let stamp = keyed(stat.stamp, hash_text(&file.to_string()));
    let fresh = |index: &Index| summary(index).is_ok_and(|summary| summary.stamp == stamp);
    let index = Index::open_or_build(&request.cache, request.cache_key, VERSION, fresh, |index| {
        let progress = Progress::bytes(stat.size);
        let mut reader = unpacked(progress.reading(file.read(stat)?))
            .map_err(|why| Error::io("the file cannot be read", &why).naming(&file))?;
        scan::scan(&mut reader, stamp, index).map_err(|error| error.naming(&file))
    })?;
    let mut coco = Coco { objects: Objects::new(index)?, images: None, files: file.loose_files() };
    let probes: Vec<_> = (0..coco.records().min(PROBES)).map(|record| coco.path(record)).collect();
    let is_named = images.is_some();
    let images = match images {
        Some(folder) => Some(Images::new(folder, &probes)),
        None => file.local().and_then(|file| layout::guessed_images(file, &probes)),
    };
    let warning = match &images {
        None => Some("its images were not found: name their folder with images=".into()),
        Some(images) if images.shortens_all && !is_named => Some(format!(
            "names such as {:?} lead to no file, so their ends are looked for in {}. Name the \
             folder with images= to be sure",
            probes[0],
            images.folder.display()
        )),
        Some(_) => None,
    };
    coco.images = images;
    let warnings = coco.objects.summary.warnings.iter().chain(&warning);
    let warnings = warnings.map(|clause| format!("{file}: {clause}.")).collect();
    Ok(Opened { warnings, ..Opened::new(coco) })
}

impl Coco {
    fn path(&self, record: u64) -> &str {
        str::from_utf8(self.objects.path(record)).unwrap_or_default()
    }

    fn find(&self, images: &Images, record: u64) -> Found {
        images.find(self.path(record), (0..self.records()).map(|record| self.path(record)))
    }

    fn image<'a>(&self, record: u64, scratch: &'a Scratch) -> Result<Value<'a>> {
        let Some(images) = &self.images else {
            return Ok(Value::Missing("the folder of images was not found: name it with images="));
        };
        let name = self.path(record);
        if images.is_remote() {
            let name = name.replace('\\', "/");
            return self.files.read(&images.folder, name.as_bytes(), "", scratch).map(Value::Bytes);
        }
        let read =
            |folder: &Path, name: &[u8]| read_named(folder, name, "", scratch).map(Value::Bytes);
        let absent = match read(&images.folder, name.as_bytes()) {
            Err(error) if error.kind() != ErrorKind::MemoryLimit => error,
            result => return result,
        };
        match self.find(images, record) {
            Found::File(file) => read(Path::new(""), file.as_os_str().as_bytes()),
            Found::Nothing => Err(absent),
            Found::Ambiguous(file) => Err(Error::data(format!(
                "there is no file {name}, and {} may be another image, since some of the dataset's \
                 paths end alike",
                file.display()
            ))
            .remedy(
                "Name a folder with images= that has their subfolders, or correct each file_name.",
            )),
        }
    }
}

impl Source for Coco {
    fn records(&self) -> u64 {
        self.objects.records()
    }

    fn fields(&self) -> Vec<Field> {
        self.objects.fields()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        self.objects.read(record, field, scratch, || self.image(record, scratch))
    }

    fn describe(&self, record: u64) -> Option<String> {
        let file = match self.images.as_ref().map(|images| self.find(images, record)) {
            Some(Found::File(file)) => file,
            _ => self.root_of(record).unwrap_or(Path::new("")).join(self.path(record)),
        };
        Some(file.display().to_string())
    }

    fn classes(&self) -> Vec<String> {
        self.objects.summary.classes.clone()
    }

    fn fingerprint(&self) -> u64 {
        self.objects.summary.fingerprint
    }
}

impl SourceHooks for Coco {
    fn root_of(&self, _: u64) -> Option<&Path> {
        self.images.as_ref().map(|images| images.folder.as_path())
    }

    fn picture_size(&self, record: u64, _field: usize) -> Option<(u32, u32)> {
        self.objects.size(record)
    }

    fn stamp(&self, record: u64, field: usize, scratch: &Scratch) -> Option<u64> {
        let images = self.images.as_ref().filter(|_| field == 0)?;
        if images.is_remote() {
            let name = self.path(record).replace('\\', "/");
            return self.files.stamp(&images.folder, name.as_bytes(), "", scratch).ok();
        }
        let stamp_of = |folder: &Path, name: &[u8]| stamp_named(folder, name, "", scratch).ok();
        let stamp = stamp_of(&images.folder, self.path(record).as_bytes())?;
        match (stamp == 0).then(|| self.find(images, record)) {
            Some(Found::File(file)) => stamp_of(Path::new(""), file.as_os_str().as_bytes()),
            _ => Some(stamp),
        }
    }
}
