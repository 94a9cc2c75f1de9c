//! Replaces `mod.rs` in a build without the feature `parquet`.

mod format;

pub(super) use format::FORMAT;

use crate::source::dataset::Opened;
use crate::source::open::Request;
use crate::types::{Error, Result};

fn open(_: &Request) -> Result<Opened> {
    Err(Error::spec("this build of flatbatch does not read Parquet")
        .remedy("Build it with the cargo feature \"parquet\"."))
}
