//! The formats, one folder each. To add one, give its folder a [`Format`] and list it in [`FORMATS`].

#[cfg_attr(not(feature = "arrow"), path = "arrow/disabled.rs")]
mod arrow;
mod coco;
mod folder;
mod mds;
mod numpy;
#[cfg_attr(not(feature = "parquet"), path = "parquet/disabled.rs")]
mod parquet;
mod shared;
mod table;
mod tokens;
mod voc;
mod webdataset;
mod yolo;

use std::path::Path;

use super::dataset::Opened;
use super::open::{Evidence, Files, Head, Request};
use crate::types::{Result, unknown};

pub(super) const FORMATS: &[Format] = &[
    folder::FORMAT,
    webdataset::FORMAT,
    mds::FORMAT,
    parquet::FORMAT,
    arrow::FORMAT,
    table::FORMAT,
    coco::FORMAT,
    yolo::FORMAT,
    voc::FORMAT,
    tokens::FORMAT,
    numpy::FORMAT,
];

/// How a format is opened and detected.
pub(crate) struct Format {
    /// The value of the option `format` that names it.
    pub name: &'static str,
    pub open: fn(&Request) -> Result<Opened>,
    /// Lists the dataset's files, if each can also be opened alone.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub list_files: fn(&Request) -> Option<Files>,
    /// Whether a file's name shows this format.
    pub matches_name: fn(&[u8]) -> bool,
    /// Whether a file's start shows it. This is asked only where the name shows no format.
    pub matches_content: fn(&Head) -> Option<Evidence>,
    /// Whether a file's name marks its folder as this format, whatever the file's own format is.
    pub marks_folder: fn(&[u8]) -> bool,
    /// Whether a local folder of images is laid out as this format, and is no `folder`.
    pub matches_layout: fn(&Path, &Request) -> bool,
    /// Whether its files often lie beside other datasets, so that they show a folder's format only
    /// if nothing else does.
    pub is_last_resort: bool,
    /// The file that lists a folder's shards. Its content must match too.
    pub manifest: Option<&'static [u8]>,
    /// An option that implies this format.
    pub implied_by: Option<&'static str>,
}

impl Format {
    /// A format that is never detected.
    const fn new(name: &'static str, open: fn(&Request) -> Result<Opened>) -> Self {
        Self {
            name,
            open,
            list_files: |_| None,
            matches_name: |_| false,
            matches_content: |_| None,
            marks_folder: |_| false,
            matches_layout: |_, _| false,
            is_last_resort: false,
            manifest: None,
            implied_by: None,
        }
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        let found = FORMATS.iter().find(|format| format.name == name);
        found.ok_or_else(|| unknown("format", name, FORMATS.iter().map(|format| format.name)))
    }
}
