//! A dataset's `data.yaml`, and the plain lists of classes that labelling tools write instead.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use yaml_serde::Value;

use super::{lines, paths};
use crate::source::formats::shared::label_files::{files_in, split_folders};
use crate::source::open::ends_in;
use crate::types::{ByteSize, Error, Result};

/// The parser's time grows with the square of how deep brackets nest, so this bounds that too.
const MAX_BYTES: u64 = 1 << 20;
const MAX_OPEN_BRACKETS: usize = 128;
const MAX_CLASSES: u64 = 1 << 20;
const SPLITS: [&str; 6] = ["train", "val", "valid", "validation", "test", "minival"];
const CLASS_LISTS: [&str; 3] = ["classes.txt", "obj.names", "labels/classes.txt"];

pub(super) struct Config {
    pub file: PathBuf,
    /// The dataset's folder, as it is written.
    pub path: Option<String>,
    /// Each split's name, and its folders or lists as they are written.
    pub splits: Vec<(String, Vec<String>)>,
    pub classes: Option<Vec<String>>,
    pub kpt_shape: Option<[u64; 2]>,
}

pub(super) fn is_yaml(name: &[u8]) -> bool {
    ends_in(name, &[".yaml", ".yml"])
}

fn read_text(file: &Path) -> Result<String> {
    let failed = |why| Error::io(format!("cannot read {}", file.display()), &why);
    if fs::metadata(file)
        .map(|found| !found.is_file() || found.len() > MAX_BYTES)
        .map_err(failed)?
    {
        return Err(Error::data(format!("it is no file of up to {}", ByteSize(MAX_BYTES))));
    }
    match encoding_rs::UTF_8.decode(&fs::read(file).map_err(failed)?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error::data("its text is not UTF-8").remedy("Save it as UTF-8.")),
    }
}

/// A name or a path, which YAML may have taken for a number.
fn word(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(truth) => Some(truth.to_string()),
        _ => None,
    }
}

fn whole(value: &Value) -> Option<u64> {
    word(value)?.trim_end_matches(".0").parse().ok()
}

/// `names`: a list, or a name for each number from 0.
fn names(value: &Value) -> Option<Vec<String>> {
    let Value::Mapping(by_number) = value else {
        return value.as_sequence()?.iter().map(word).collect();
    };
    let mut names = Vec::new();
    for (number, name) in by_number {
        let number = whole(number).filter(|&number| number < MAX_CLASSES)? as usize;
        names.resize(names.len().max(number + 1), String::new());
        names[number] = word(name)?;
    }
    Some(names)
}

impl Config {
    pub fn read(file: &Path) -> Result<Self> {
        Self::parse(file).map_err(|error| error.naming(file.display()))
    }

    fn parse(file: &Path) -> Result<Self> {
        let text = read_text(file)?;
        let mut depths = text.bytes().scan(0usize, |depth, byte| {
            *depth = (*depth + usize::from(b"[{".contains(&byte)))
                .saturating_sub(b"]}".contains(&byte).into());
            Some(*depth)
        });
        if depths.any(|depth| depth > MAX_OPEN_BRACKETS) {
            return Err(Error::data(format!("it nests more than {MAX_OPEN_BRACKETS} deep")));
        }
        let yaml: Value = yaml_serde::from_str(&text)
            .map_err(|why| Error::data(format!("it is not valid YAML: {why}")))?;
        fn typed<T>(
            yaml: &Value,
            key: &str,
            kind: &str,
            read: fn(&Value) -> Option<T>,
        ) -> Result<Option<T>> {
            let given =
                yaml.get(key).filter(|value| !value.is_null() && value.as_str() != Some(""));
            let wrong = || Error::data(format!("{key:?} is not {kind}"));
            given.map(|value| read(value).ok_or_else(wrong)).transpose()
        }
        let mut splits = Vec::new();
        for split in SPLITS {
            let places = typed(&yaml, split, "a path or a list of them", |value| match value {
                Value::Sequence(places) => places.iter().map(word).collect(),
                place => Some(vec![word(place)?]),
            })?;
            splits.extend(places.map(|places| (split.to_owned(), places)));
        }
        let count = typed(&yaml, "nc", "a number of classes", |value| {
            whole(value).filter(|&count| count <= MAX_CLASSES)
        })?;
        let classes =
            match (typed(&yaml, "names", "a list of names, or one for each number", names)?, count)
            {
                (Some(names), Some(count)) if names.len() as u64 != count => {
                    let cause = format!("it has {} names, but \"nc\" is {count}", names.len());
                    return Err(Error::data(cause).remedy("Correct one, or leave \"nc\" out."));
                }
                (None, Some(count)) => {
                    Some((0..count).map(|label| format!("class_{label}")).collect())
                }
                (names, _) => names,
            };
        if splits.is_empty() && classes.is_none() {
            return Err(Error::data(
                "it has neither \"names\" nor \"train\", so it is no YOLO dataset",
            )
            .remedy("Name a dataset's data.yaml, or its folder."));
        }
        let kpt_shape = typed(&yaml, "kpt_shape", "two numbers, such as [17, 3]", |value| {
            value.as_sequence()?.iter().map(whole).collect::<Option<Vec<_>>>()?.try_into().ok()
        })?;
        let path = typed(&yaml, "path", "a path", word)?;
        Ok(Self { file: file.to_owned(), path, splits, classes, kpt_shape })
    }

    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// The `data.yaml` of a folder, or else its one YAML file that describes a dataset.
    pub fn in_folder(folder: &Path) -> Result<Option<Self>> {
        let usual = ["data.yaml", "dataset.yaml"].map(|name| folder.join(name));
        if let Some(file) = usual.iter().find(|file| file.is_file()) {
            return Self::read(file).map(Some);
        }
        // A model's own file has `nc` too, but neither of these.
        let is_dataset = |file: &PathBuf| {
            let text = read_text(file).unwrap_or_default();
            let has = |key| text.lines().any(|line| line.starts_with(key));
            has("names:") || (has("nc:") && has("train:"))
        };
        let files = files_in(folder).filter(|entry| is_yaml(entry.file_name().as_bytes()));
        let mut found: Vec<_> = files.map(|entry| entry.path()).filter(is_dataset).collect();
        found.sort_unstable();
        if let [one, other, ..] = &found[..] {
            let cause =
                format!("both {} and {} describe a dataset", one.display(), other.display());
            return Err(Error::spec(cause).remedy("Name one."));
        }
        found.first().map(|file| Self::read(file)).transpose()
    }

    /// The configuration, in a folder above, of the dataset that `place` is a part of.
    pub fn above(place: &Path, warnings: &mut Vec<String>) -> Option<Self> {
        let covers = |config: &Self| {
            let written = config.splits.iter().flat_map(|(_, places)| places);
            let listed = written.filter_map(|written| Some(paths::of_place(config, written)?.0));
            let folders = split_folders(config.folder()).into_iter().map(|(_, folder)| folder);
            let mut own = listed.chain(folders).chain([config.folder().join("images")]);
            own.any(|own| own.starts_with(place) || place.starts_with(own))
        };
        let mut read = |folder| {
            let unread =
                |why: Error| warnings.push(format!("A YAML file above is not read: {why}"));
            Self::in_folder(folder).map_err(unread).ok()?
        };
        place.ancestors().skip(1).take(3).filter_map(&mut read).find(covers)
    }
}

/// The classes in a text file that lies in or just above `place`, with one on each line.
pub(super) fn listed_classes(place: &Path) -> Result<Vec<String>> {
    let mut files =
        place.ancestors().take(2).flat_map(|folder| CLASS_LISTS.map(|name| folder.join(name)));
    let Some(file) = files.find(|file| file.is_file()) else { return Ok(Vec::new()) };
    let text = read_text(&file).map_err(|error| error.naming(file.display()))?;
    let mut classes = Vec::new();
    for (number, name) in lines::numbered(&text) {
        classes.resize(number - 1, String::new());
        classes.push(name.to_owned());
    }
    Ok(classes)
}
