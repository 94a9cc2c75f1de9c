//! What the walk finds besides records: annotations that no field holds, masks that would be read
//! as images, and unsupported data. The index stores it, so every opening gives the same warnings.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::pairs::{self, Siblings};
use super::walk::joined;
use crate::source::open::unsupported::Unsupported;
use crate::source::open::{ends_in, head_of, last_part, media};
use crate::storage::Location;
use crate::types::Error;

/// Files that hold annotations wherever they lie.
#[rustfmt::skip]
const ANNOTATIONS: [&str; 14] = [
    ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xml", ".lab", ".textgrid", ".srt",
    ".vtt", ".rttm", ".stm", ".caption",
];
/// A text file holds annotations if its name has one of these, or there are many such files.
const ANNOTATION_WORDS: [&str; 10] =
    ["trans", "caption", "label", "annot", "prompt", "meta", "list", "train", "token", "text"];
/// Name prefixes of files about the dataset as a whole.
#[rustfmt::skip]
const NOTES: [&str; 10] = [
    "readme", "license", "licence", "notes", "citation", "dataset_info", "croissant", "thumbs.db",
    "desktop.ini", "_success",
];
/// Words in the name of a list of classes, which beside class folders tells nothing more.
#[rustfmt::skip]
const CLASS_LISTS: [&str; 8] = [
    "class_index", "class_name", "classnames", "classes.", "synset", "labels.txt", "label_map",
    "id2label",
];

/// A count of files, and the first of them by name.
#[derive(Default, Serialize, Deserialize)]
struct Tally {
    count: u64,
    example: String,
}

impl Tally {
    fn add(&mut self, folder: &[u8], name: &[u8]) {
        let path = joined(folder, name);
        let path = String::from_utf8_lossy(&path);
        if self.count == 0 || *path < *self.example {
            self.example = path.into_owned();
        }
        self.count += 1;
    }

    fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn any(&self) -> Option<&Self> {
        (self.count > 0).then_some(self)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Survey {
    /// Files with the name of an image or a clip, and another ending.
    sidecars: Tally,
    annotations: Tally,
    texts: Tally,
    /// By what a message calls their kind.
    #[serde(rename = "unread")]
    unsupported: BTreeMap<String, Tally>,
    others: Tally,
    /// Images that are named as the masks of others.
    masks: Tally,
    /// The first folders of records that lie side by side and are named like inputs and targets.
    paired_folders: Option<(String, String)>,
    class_lists: Tally,
    /// Whether the records lie in several folders at the top.
    has_classes: bool,
    /// Images and clips that are named as sidecars, but belong to no record.
    #[serde(skip_serializing_if = "Tally::is_empty")]
    strays: Tally,
    #[serde(skip)]
    last_folder: Vec<u8>,
    #[serde(skip)]
    siblings: Siblings,
}

impl Survey {
    /// Counts a file that is neither an image nor audio.
    pub fn other_file(&mut self, folder: &[u8], name: &[u8], is_named_like_media: bool) {
        let own = last_part(name);
        let lower = String::from_utf8_lossy(own).to_ascii_lowercase();
        let is_text = lower.ends_with(".txt") || lower == "text";
        let has_any = |words: &[&str]| words.iter().any(|word| lower.contains(word));
        let lists_classes = || (is_text || lower.ends_with(".json")) && has_any(&CLASS_LISTS);
        let tally = match () {
            () if is_named_like_media => &mut self.sidecars,
            () if NOTES.iter().any(|note| lower.starts_with(note)) => return,
            () if lists_classes() => &mut self.class_lists,
            () if ends_in(name, &ANNOTATIONS) => &mut self.annotations,
            () if is_text && has_any(&ANNOTATION_WORDS) => &mut self.annotations,
            () if is_text => &mut self.texts,
            () => match Unsupported::by_name(name) {
                Some(kind) => self.unsupported.entry(kind.noun.to_owned()).or_default(),
                None => &mut self.others,
            },
        };
        tally.add(folder, name);
    }

    /// Counts a file that is named as a sidecar, but belongs to no record.
    pub fn stray(&mut self, folder: &[u8], name: &[u8]) {
        match media::is_media(name) {
            true => self.strays.add(folder, name),
            false => self.other_file(folder, name, false),
        }
    }

    /// Notes an image. `has_media` says whether its folder has media with some stem.
    pub fn image(&mut self, folder: &[u8], name: &[u8], has_media: impl Fn(&[u8]) -> bool) {
        let stem = &name[..memchr::memrchr(b'.', name).unwrap_or(0)];
        if pairs::is_mask(stem, has_media) {
            self.masks.add(folder, name);
        }
    }

    /// Notes the folder that a record lies in.
    pub fn record_in(&mut self, folder: &[u8]) {
        if folder == self.last_folder {
            return;
        }
        let top = |path: &[u8]| memchr::memchr(b'/', path).unwrap_or(path.len());
        let last = &self.last_folder;
        self.has_classes |= !last.is_empty() && last[..top(last)] != folder[..top(folder)];
        folder.clone_into(&mut self.last_folder);
        if self.paired_folders.is_none() {
            self.paired_folders = self.siblings.enter(&String::from_utf8_lossy(folder));
        }
    }

    /// A warning, if some of the records seem to be the masks of the others.
    pub fn targets(&self, root: &Path) -> Option<String> {
        const OR_LIST: &str =
            "or list them in a metadata.csv with the columns file_name and mask_file_name.";
        let root = root.display();
        if let Some((inputs, targets)) = &self.paired_folders {
            let read_as = if inputs.contains('/') { "separate records" } else { "two classes" };
            let name = targets.rsplit('/').next().unwrap_or_default();
            return Some(format!(
                "In {root}, {inputs}/ and {targets}/ look like inputs and their targets, but are \
                 read as {read_as}. To pair them, open {inputs}/ with an option such as \
                 sidecars={{\"mask\": \"../{name}/*.png\"}}, {OR_LIST}"
            ));
        }
        let Tally { count, example } = self.masks.any()?;
        Some(format!(
            "{root} has {count} image(s) that look like the masks of others, such as {example}, but \
             are read as separate records. To pair them, pass an option such as \
             sidecars={{\"mask\": \"_mask.png\"}}, {OR_LIST}"
        ))
    }

    /// A warning, if images or clips are left out only for being named as sidecars.
    pub fn strays(&self, root: &Path) -> Option<String> {
        let (root, Tally { count, example }) = (root.display(), self.strays.any()?);
        Some(format!(
            "{root} has {count} file(s) that are named as sidecars but belong to no record, such as \
             {example}, which are left out."
        ))
    }

    /// A warning, if files that go with single images or clips are left out.
    pub fn sidecars(&self, root: &Path) -> Option<String> {
        let (root, Tally { count, example }) = (root.display(), self.sidecars.any()?);
        Some(format!(
            "{root} has {count} file(s) that look like captions, transcripts or labels, such as \
             {example}, which are left out. Pass an option such as sidecars={{\"caption\": \".txt\"}}, \
             or name them in a column of the metadata, such as caption_file_name. metadata=True \
             reads the folder without this warning."
        ))
    }

    /// A warning, if any files that seem to describe the `records` are left out.
    pub fn annotations(&self, root: &Path, records: u64) -> Option<String> {
        let texts = Some(&self.texts).filter(|texts| texts.count * 2 >= records);
        let lists = Some(&self.class_lists).filter(|_| !self.has_classes);
        let tallies = || [&self.sidecars, &self.annotations].into_iter().chain(texts).chain(lists);
        let first = tallies().find_map(Tally::any)?;
        let (root, example) = (root.display(), &first.example);
        let count: u64 = tallies().map(|tally| tally.count).sum();
        Some(format!(
            "{root} has {count} file(s) that look like captions, transcripts or labels, such as \
             {example}, which are left out. For a file beside each record, pass an option such as \
             sidecars={{\"caption\": \".txt\"}}, or format=\"yolo\" or \"voc\" if they hold boxes. \
             Otherwise open a table or a COCO file itself, or put the values in a metadata.csv with \
             a file_name column. metadata=False reads the folder without this warning."
        ))
    }

    /// A warning, if data that is not read lies among the records. An archive is mostly their copy.
    pub fn unsupported(&self, root: &Path) -> Option<String> {
        let (kind, Tally { count, example }) =
            self.commonest_unsupported(|kind| !kind.is_archive())?;
        let (root, noun) = (root.display(), kind.noun);
        Some(format!(
            "{root} also has {count} file(s) such as {example}, which are left out: that is {noun}, \
             which flatbatch does not read."
        ))
    }

    fn commonest_unsupported(
        &self,
        wanted: impl Fn(Unsupported) -> bool,
    ) -> Option<(Unsupported, &Tally)> {
        let tallies = self.unsupported.values();
        let kinds = tallies.filter_map(|t| Some((Unsupported::by_name(t.example.as_bytes())?, t)));
        kinds.filter(|&(kind, _)| wanted(kind)).max_by_key(|(_, tally)| tally.count)
    }

    /// The error for a folder with no image and no audio.
    pub fn refusal(&self, root: &Location) -> Error {
        if let Some(Tally { example, .. }) = self.strays.any() {
            let cause =
                format!("every image or clip in {root} is named as a sidecar, as {example} is");
            return Error::spec(cause).remedy(
                "Give a pattern that the records themselves do not match, such as \"_mask.png\" or \
                 \"../masks/*.png\".",
            );
        }
        let by_content = || {
            let head = head_of(&root.join(self.others.any()?.example.as_bytes())).ok()?;
            Some((Unsupported::by_content(&head)?, &self.others))
        };
        if let Some((kind, tally)) = self.commonest_unsupported(|_| true).or_else(by_content) {
            return kind.refuse(format_args!("the folder {root} holds {}. That is", tally.example));
        }
        let endings = [&media::IMAGES[..12], &media::AUDIO[..6]].concat().join(", .");
        let remedy =
            format!("Name a folder whose files, or whose class folders' files, end in .{endings}.");
        let tallies = [&self.annotations, &self.class_lists, &self.texts, &self.others];
        let Some(Tally { example, .. }) =
            tallies.into_iter().filter_map(Tally::any).max_by_key(|t| t.count)
        else {
            return Error::data(format!("the folder {root} is empty: it has no images or audio"))
                .remedy(remedy);
        };
        let cause =
            format!("the folder {root} has no images or audio, only files such as {example}");
        Error::data(cause).remedy(match () {
            () if ends_in(example.as_bytes(), &[".json"]) => {
                "Name a COCO file itself, or pass format=\"table\" to read JSON files as rows."
            }
            () if ends_in(example.as_bytes(), &[".txt"]) => {
                "Loose text is not read as a folder. List the files in a table and use read_file(), \
                 or write the text as JSON Lines."
            }
            () => &remedy,
        })
    }
}
