//! Arrow's IPC files and streams, which Feather files and Hugging Face's datasets are.
//!
//! The `arrow` crates read the schema and each record batch's header. They would decode whole
//! batches onto the heap, so the buffers are followed here, from a [`layout`] that the index keeps.
//! That reads one row of an uncompressed file in place, or one leaf of a batch. The rest is in
//! [`columnar`].

mod buffers;
mod decode;
mod footer;
mod format;
mod layer;
mod layout;
mod listing;
mod messages;
mod nodes;

use std::collections::BTreeMap;
use std::path::PathBuf;

use format::ENDINGS;
pub(super) use format::FORMAT;
use serde::Deserialize;

use super::shared::columnar;
use super::shared::columnar::encoding::{Direct, Encoding};
use crate::source::dataset::Opened;
use crate::source::open::{Request, expand_home};
use crate::types::{DType, Result};

const ENCODING: Encoding = Encoding {
    name: "Arrow",
    group_name: "record batch",
    read_footer: footer::read,
    open_group: decode::open_group,
    direct: Some(Direct { read: decode::read_row, locate_list: decode::locate_list }),
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    split: Option<String>,
    columns: Option<Vec<String>>,
    rename: BTreeMap<String, String>,
    as_json: Vec<String>,
    dtypes: BTreeMap<String, DType>,
    classes: Option<BTreeMap<String, Vec<String>>>,
    root: Option<PathBuf>,
}

fn open(request: &Request) -> Result<Opened> {
    let Options { split, columns, rename, as_json, dtypes, classes, root } = request.options()?;
    let root =
        root.map(|root| expand_home(&root)).map(|root| std::path::absolute(&root).unwrap_or(root));
    let options = columnar::Options { columns, rename, as_json, dtypes, classes, root };
    columnar::open(request, &ENCODING, options, listing::files(request, split.as_deref())?)
}
