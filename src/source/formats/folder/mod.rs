//! Folders of images or audio, with a subfolder for each class or none.

mod entries;
mod metadata;
mod pairs;
mod remote;
mod survey;
mod walk;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use self::metadata::MetadataFolder;
use self::remote::RemoteFolder;
use self::survey::Survey;
use super::shared::sidecars::{NamedFiles, SidecarOption, Sidecars};
use super::shared::stamps;
use super::{Format, parquet, table};
use crate::Value;
use crate::source::dataset::Opened;
use crate::source::open::media::{Media, is_media};
use crate::source::open::{Request, as_path, split_warnings};
use crate::source::{Field, Source, SourceHooks};
use crate::storage::{FileName, IndexFile, Location, LooseFiles, in_parallel};
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, Result, ValueType, json, keyed};

const VERSION: u64 = 3;

/// The sections of the index. Names are relative to the root, and each ends in a NUL.
mod section {
    /// Every folder that was listed, and every broken link that might lead to one.
    pub const FOLDERS: usize = 0;
    /// The stamp of each of those, which changes when an entry comes or goes.
    pub const STAMPS: usize = 1;
    /// The names of the metadata files.
    pub const METADATA: usize = 2;
    /// A [`Survey`](super::Survey), as JSON.
    pub const SURVEY: usize = 3 + 2 * EACH;
    pub const COUNT: usize = SURVEY + 1;

    // Images and audio each have these.
    pub const PATHS: usize = 3;
    /// Where each record's path begins.
    pub const PATH_STARTS: usize = 4;
    pub const CLASSES: usize = 5;
    /// The first record and the label of each run of records in one class.
    pub const RUNS: usize = 6;
    /// The fingerprint, the files that are left out for lying beside class folders, and whether
    /// only some records have a class.
    pub const SUMMARY: usize = 7;
    const EACH: usize = 5;

    pub(crate) fn of(media: super::Media, section: usize) -> usize {
        section + EACH * media as usize
    }
}

type Index = IndexFile<{ section::COUNT }>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    #[serde(default)]
    allow_empty: bool,
    media: Option<Media>,
    metadata: Option<bool>,
    sidecars: SidecarOption,
}

struct Folder {
    root: PathBuf,
    files: LooseFiles,
    index: Index,
    media: Media,
}

fn names(section: &[u8]) -> impl Iterator<Item = &[u8]> {
    section.split_inclusive(|&byte| byte == 0).map(|name| &name[..name.len() - 1])
}

fn watched(index: &Index) -> impl Iterator<Item = (&OsStr, u64)> {
    let names = names(index.bytes(section::FOLDERS)).map(OsStr::from_bytes);
    names.zip(index.words(section::STAMPS).iter().copied())
}

/// Whether no folder has changed since it was listed.
fn is_fresh(index: &Index, root: &Path) -> bool {
    let mut watched = watched(index);
    let mut runs = std::iter::repeat_with(|| watched.by_ref().take(4096).collect::<Vec<_>>());
    runs.by_ref().take_while(|run| !run.is_empty()).all(|run| {
        let is_same = |folder: usize| stamps::stamp(&root.join(run[folder].0)) == run[folder].1;
        let check = |_, is_same: bool| is_same.then_some(()).ok_or_else(|| Error::data("changed"));
        in_parallel(run.len(), entries::AT_ONCE, is_same, check).is_ok()
    })
}

pub(super) const FORMAT: Format = Format {
    matches_name: is_media,
    marks_folder: |name| {
        name.starts_with(b"metadata.")
            && [table::FORMAT, parquet::FORMAT].iter().any(|format| (format.matches_name)(name))
    },
    ..Format::new("folder", open)
};

fn open(request: &Request) -> Result<Opened> {
    let is_for_table = |(name, _): &(String, _)| table::Options::NAMES.contains(&name.as_str());
    let (table_options, own): (serde_json::Map<_, _>, _) =
        request.options.clone().into_iter().partition(is_for_table);
    let options: Options = json::typed("option", &own.into())?;
    let files = request.locations.location(0).loose_files();
    let sidecars = Sidecars::new(&options.sidecars)?.read_by(&files);
    let remote = RemoteFolder::list(&request.locations)?;
    let root = remote.as_ref().map_or_else(|| common_folder(request), |remote| remote.root.clone());
    let fresh = |index: &Index| match &remote {
        Some(remote) => index.words(section::STAMPS).first() == Some(&remote.stamp),
        None => is_fresh(index, &root),
    };
    let index = Index::open_or_build(&request.cache, request.cache_key, VERSION, fresh, |index| {
        walk::walk(&root, &request.locations, remote.as_ref(), sidecars.claims(&root), index)
    })?;
    let survey: Survey = index.json(section::SURVEY)?;
    let mut folder = Folder { root, files, index, media: Media::Image };
    let has_more_audio = folder.count(Media::Audio) > folder.count(Media::Image);
    folder.media =
        options.media.unwrap_or(if has_more_audio { Media::Audio } else { Media::Image });

    let (root, metadata) = (folder.root.display(), folder.index.bytes(section::METADATA));
    if options.metadata.unwrap_or(!metadata.is_empty()) {
        if metadata.is_empty() {
            return Err(Error::data(format!("{root} has no metadata.csv or metadata.jsonl")));
        }
        let table_options = json::typed("option", &table_options.into())?;
        let files = names(metadata);
        let with_metadata =
            MetadataFolder::open(request, &folder.root, files, options.media, &table_options)?;
        let mut warnings = with_metadata.table.warnings().to_vec();
        if let unlisted @ 1.. = folder.records().saturating_sub(with_metadata.named_files()) {
            let noun = folder.media.noun();
            warnings.push(format!(
                "{root} has {unlisted} {noun}(s) more than its metadata names, which are left out."
            ));
        }
        if with_metadata.named_files() == with_metadata.records() && options.metadata.is_none() {
            warnings.extend(survey.sidecars(&folder.root));
        }
        warnings.extend(split_warnings::splits_as_classes(&folder.root, &with_metadata.classes()));
        return sidecars.attach(with_metadata, warnings);
    }
    if let Some(name) = table_options.keys().next() {
        let cause = format!("the option {name:?} is for a metadata file, and none is read");
        return Err(Error::spec(cause));
    }
    folder.check(options.allow_empty, &survey, request)?;
    let mut warnings = folder.warnings(options.media.is_none());
    warnings.extend(survey.targets(&folder.root));
    if options.metadata.is_none() {
        warnings.extend(survey.annotations(&folder.root, folder.records()));
    }
    warnings.extend(survey.unsupported(&folder.root));
    warnings.extend(survey.strays(&folder.root));
    sidecars.attach(folder, warnings)
}

/// The deepest folder that contains every named location, which may be the one named folder.
fn common_folder(request: &Request) -> PathBuf {
    let mut common: Option<PathBuf> = None;
    for (location, stat) in request.locations.entries() {
        let path = as_path(location.as_bytes());
        let own = path.parent().filter(|_| stat.is_some()).unwrap_or(path);
        let common = common.get_or_insert_with(|| own.to_owned());
        while !own.starts_with(&common) && common.pop() {}
    }
    common.unwrap_or_default()
}

impl Folder {
    fn words(&self, section: usize) -> &[u64] {
        self.index.words(section::of(self.media, section))
    }

    fn count(&self, media: Media) -> u64 {
        self.index.words(section::of(media, section::PATH_STARTS)).len() as u64
    }

    fn runs(&self) -> &[[u64; 2]] {
        self.words(section::RUNS).as_chunks().0
    }

    /// Refuses a folder with nothing to train on.
    fn check(&self, allow_empty: bool, survey: &Survey, request: &Request) -> Result<()> {
        let (root, classes, noun) = (self.root.display(), self.classes(), self.media.noun());
        let other = self.media.other();
        match (self.records(), self.count(other)) {
            (0, 0) => {
                let root = request.locations.location(0).other(self.root.as_os_str().as_bytes());
                return Err(survey.refusal(&root));
            }
            (0, count) => {
                let cause =
                    format!("the folder {root} has no {noun}s, but {count} {}(s)", other.noun());
                return Err(Error::data(cause).remedy(format!("Pass media={:?}.", other.field())));
            }
            _ => {}
        }
        let mut has_records = vec![allow_empty; classes.len()];
        self.runs().iter().for_each(|&[_, label]| has_records[label as usize] = true);
        let Some(empty) = has_records.iter().position(|&has| !has) else { return Ok(()) };
        let cause = format!("the class folder {root}/{} has no {noun}s", classes[empty]);
        Err(Error::data(cause).remedy(format!(
            "Each subfolder is taken for a class. If this one holds labels or anything else, \
             open the folder of the {noun}s with sidecars=, a list of the class folders, or an \
             annotation file. If it is a class, pass allow_empty=True to keep its label."
        )))
    }

    /// Warnings about files that are left out, and about suspect classes.
    fn warnings(&self, is_media_guessed: bool) -> Vec<String> {
        let (root, noun, other) = (self.root.display(), self.media.noun(), self.media.other());
        let mut warnings = Vec::new();
        if let loose @ 1.. = self.words(section::SUMMARY)[1] {
            warnings.push(format!(
                "{root} has {loose} {noun}(s) outside its class folders, which are left out."
            ));
        }
        if self.words(section::SUMMARY)[2] != 0 {
            warnings.push(format!(
                "Some of the {noun}s lie directly in {root}, in no class, so there is no label."
            ));
        }
        if let (count @ 1.., true) = (self.count(other), is_media_guessed) {
            let (noun, field) = (other.noun(), other.field());
            warnings.push(format!("{root} also has {count} {noun}(s), which are left out. media={field:?} reads them instead."));
        }
        if let Some((link, _)) = watched(&self.index).find(|&(_, stamp)| stamp == stamps::MISSING) {
            let link = link.display();
            warnings.push(format!("The link {root}/{link} leads nowhere. If it is a class, later labels are off by one."));
        }
        warnings.extend(split_warnings::splits_as_classes(&self.root, &self.classes()));
        warnings
    }

    fn name(&self, record: u64) -> &[u8] {
        let paths = self.index.bytes(section::of(self.media, section::PATHS));
        let starts = self.words(section::PATH_STARTS);
        let end = starts.get(record as usize + 1).map_or(paths.len(), |&end| end as usize);
        &paths[starts[record as usize] as usize..end - 1]
    }
}

impl Source for Folder {
    fn records(&self) -> u64 {
        self.count(self.media)
    }

    fn fields(&self) -> Vec<Field> {
        let label = self.runs().first().map(|_| Field::new("label", ValueType::scalar(DType::I64)));
        let always =
            [Field::new(self.media.field(), ValueType::Bytes), Field::new("path", ValueType::Text)];
        always.into_iter().chain(label).collect()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        Ok(match field {
            0 => Value::Bytes(self.files.read_listed(&self.root, self.name(record), scratch)?),
            1 => Value::Text(match str::from_utf8(self.name(record)) {
                Ok(name) => name,
                Err(_) => scratch.text(&String::from_utf8_lossy(self.name(record)))?,
            }),
            _ => {
                let runs = self.runs();
                let [_, label] = runs[runs.partition_point(|run| run[0] <= record) - 1];
                Array::scalar(&*scratch.put(label as i64)?).into()
            }
        })
    }

    fn describe(&self, record: u64) -> Option<String> {
        Some(self.root.join(OsStr::from_bytes(self.name(record))).display().to_string())
    }

    fn classes(&self) -> Vec<String> {
        let classes = names(self.index.bytes(section::of(self.media, section::CLASSES)));
        classes.map(|name| String::from_utf8_lossy(name).into()).collect()
    }

    fn fingerprint(&self) -> u64 {
        self.words(section::SUMMARY)[0]
    }
}

impl NamedFiles for Folder {
    fn root(&self) -> &Path {
        &self.root
    }

    fn file_name<'a>(&'a self, record: u64, _: &'a Scratch) -> Result<&'a [u8]> {
        Ok(self.name(record))
    }
}

impl SourceHooks for Folder {
    fn field_stamp(&self, field: usize) -> Option<u64> {
        (field > 0).then(|| self.index.checksum())
    }

    fn root_of(&self, _: u64) -> Option<&Path> {
        Some(&self.root)
    }

    fn file_of<'a>(&'a self, record: u64, field: usize, _: &'a Scratch) -> Option<FileName<'a>> {
        let (files, root, name) = (&self.files, &self.root, self.name(record));
        (field == 0).then_some(FileName { files, root, name, suffix: "" })
    }

    fn stamp(&self, record: u64, field: usize, scratch: &Scratch) -> Option<u64> {
        if Location::is_url(self.root.as_os_str().as_bytes()) {
            // The listing has told every file's version, which spares a request for each.
            return (field == 0).then(|| keyed(self.index.words(section::STAMPS)[0], record));
        }
        (field == 0).then(|| self.files.stamp(&self.root, self.name(record), "", scratch).ok())?
    }
}
