//! Replaces `mod.rs` in a build without the feature `arrow`.

mod format;

pub(super) use format::FORMAT;

use crate::source::dataset::Opened;
use crate::source::open::Request;
use crate::types::{Error, Result};

fn open(_: &Request) -> Result<Opened> {
    Err(Error::spec("this build of flatbatch does not read Arrow")
        .remedy("Build it with the cargo feature \"arrow\"."))
}
