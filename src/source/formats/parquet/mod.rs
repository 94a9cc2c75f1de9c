//! Parquet: its footers and its pages. The rest is in [`columnar`].

mod codec;
mod decode;
mod footer;
mod format;
mod lakehouse;
mod listing;
mod nodes;
mod page;
mod thrift;

use format::ENDINGS;
pub(super) use format::FORMAT;
use serde::Deserialize;

use super::shared::columnar::{self, encoding::Encoding};
use crate::source::dataset::Opened;
use crate::source::open::Request;
use crate::types::Result;

const ENCODING: Encoding = Encoding {
    name: "Parquet",
    group_name: "row group",
    read_footer: footer::read,
    open_group: decode::open_group,
    direct: None,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    columns: Option<Vec<String>>,
    #[serde(default)]
    as_json: Vec<String>,
}

fn open(request: &Request) -> Result<Opened> {
    let Options { columns, as_json } = request.options()?;
    let options = columnar::Options { columns, as_json, ..Default::default() };
    columnar::open(request, &ENCODING, options, listing::files(request)?)
}
