//! Datasets with a file of labels for each image, as YOLO and Pascal VOC have.
//!
//! `layout` says where those files lie, `walk` lists the images, and `scan` reads their labels into
//! an index. A format adds how its splits are chosen, and a parser.

mod images;
mod layout;
mod scan;
mod splits;
mod walk;

use std::path::{Path, PathBuf};

pub(crate) use self::images::ImageList;
pub(crate) use self::layout::{Layout, files_in};
pub(crate) use self::scan::{Annotation, Labelled, Scan};
pub(crate) use self::splits::{choose_splits, split_folders};
use super::objects::Objects;
use super::objects::layout::Summary;
use super::sidecars::{NamedFiles, SidecarOption, Sidecars};
use super::stamps::stamp;
use crate::Value;
use crate::source::dataset::Opened;
use crate::source::open::{Request, as_path};
use crate::source::{Field, Source, SourceHooks};
use crate::storage::{IndexFile, Location, read_named, stamp_named};
use crate::sys::Scratch;
use crate::types::{Error, Result};

const VERSION: u64 = 1;

/// They follow those of the objects. An image's note is empty, or says why its labels are bad.
mod section {
    pub use super::super::objects::layout::section::*;

    /// The folder that the images' paths start from.
    pub const ROOT: usize = super::super::objects::layout::section::COUNT;
    /// The path of every file and folder that was looked at or for. Each ends in a NUL.
    pub const WATCHED: usize = ROOT + 1;
    /// A hash of the format's settings, and then the stamp of each of those.
    pub const STAMPS: usize = ROOT + 2;
    pub const COUNT: usize = ROOT + 3;
}

type Index = IndexFile<{ section::COUNT }>;

struct LabelFiles {
    objects: Objects<{ section::COUNT }>,
    root: PathBuf,
}

/// The paths that a request names. A folder of labels stands for that of its images.
pub(crate) fn local_paths(request: &Request, layout: &Layout) -> Result<Vec<PathBuf>> {
    let local = |location: Location| match location.local() {
        Some(path) => Ok(layout.images_for(path).unwrap_or_else(|| path.to_owned())),
        None => Err(Error::spec(format!(
            "{location} is of loose files, which are read only from a disk"
        ))
        .remedy("Mount or copy them.")),
    };
    request.locations.entries().map(|(location, _)| local(location)).collect()
}

/// What a format knows before it reads any labels.
pub(crate) struct Opening<'o> {
    pub request: &'o Request,
    pub layout: &'static Layout,
    /// A hash of all that the index depends on, besides the request and the files that it watches.
    pub settings: u64,
    pub sidecars: &'o SidecarOption,
    pub warnings: Vec<String>,
}

impl Opening<'_> {
    /// Opens the dataset. Unless its index is fresh, `build` adds the images to a scan and reads
    /// their labels. Of the summary, it gives what the scan cannot know, such as the classes.
    pub fn open(self, build: impl Fn(&mut Scan<'_>) -> Result<Summary>) -> Result<Opened> {
        let Self { request, layout, settings, sidecars, mut warnings } = self;
        let sidecars = Sidecars::new(sidecars)?;
        let fresh = |index: &Index| {
            let watched = index.bytes(section::WATCHED).split(|&byte| byte == 0);
            let stamps = watched.map(|path| stamp(as_path(path)));
            let now = [settings].into_iter().chain(stamps);
            index.words(section::STAMPS).iter().zip(now).all(|(&then, now)| then == now)
        };
        let index =
            Index::open_or_build(&request.cache, request.cache_key, VERSION, fresh, |index| {
                index.push_word(section::STAMPS, settings);
                let mut scan = Scan::new(layout, index);
                let summary = build(&mut scan)?;
                scan.finish(summary);
                Ok(())
            })?;
        let root = as_path(index.bytes(section::ROOT)).to_owned();
        let source = LabelFiles { objects: Objects::new(index)?, root };
        if source.records() == 0 {
            return Err(Error::data(format!("{} has no images", request.locations.location(0)))
                .remedy(layout.remedy));
        }
        warnings.extend(source.objects.summary.warnings.iter().cloned());
        sidecars.attach(source, warnings)
    }
}

impl Source for LabelFiles {
    fn records(&self) -> u64 {
        self.objects.records()
    }

    fn fields(&self) -> Vec<Field> {
        self.objects.fields()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        let fault = self.objects.note(record);
        if field >= Objects::<{ section::COUNT }>::FIRST_ANNOTATION && !fault.is_empty() {
            let (cause, remedy) = fault.split_once('\n').unwrap_or((fault, "Correct the file."));
            return Err(Error::data(cause).remedy(remedy));
        }
        let image = || read_named(&self.root, self.objects.path(record), "", scratch);
        self.objects.read(record, field, scratch, || image().map(Value::Bytes))
    }

    fn describe(&self, record: u64) -> Option<String> {
        Some(self.root.join(as_path(self.objects.path(record))).display().to_string())
    }

    fn classes(&self) -> Vec<String> {
        self.objects.summary.classes.clone()
    }

    fn fingerprint(&self) -> u64 {
        self.objects.summary.fingerprint
    }
}

impl NamedFiles for LabelFiles {
    fn root(&self) -> &Path {
        &self.root
    }

    fn file_name<'a>(&'a self, record: u64, _: &'a Scratch) -> Result<&'a [u8]> {
        Ok(self.objects.path(record))
    }
}

impl SourceHooks for LabelFiles {
    fn root_of(&self, _: u64) -> Option<&Path> {
        Some(&self.root)
    }

    fn picture_size(&self, record: u64, _field: usize) -> Option<(u32, u32)> {
        self.objects.size(record)
    }

    fn stamp(&self, record: u64, field: usize, scratch: &Scratch) -> Option<u64> {
        (field == 0)
            .then(|| stamp_named(&self.root, self.objects.path(record), "", scratch).ok())?
    }
}
