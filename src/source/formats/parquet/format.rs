//! How Parquet is detected, also in a build that cannot read it.

use crate::source::formats::Format;
use crate::source::open::{Evidence, ends_in};

pub(super) const ENDINGS: [&str; 3] = [".parquet", ".pq", ".parq"];

pub(crate) const FORMAT: Format = Format {
    #[cfg(feature = "parquet")]
    list_files: |request| Some(super::listing::files(request).ok()?.0),
    matches_name: |name| ends_in(name, &ENDINGS),
    matches_content: |head| head.bytes.starts_with(b"PAR1").then_some(Evidence::Magic),
    ..Format::new("parquet", super::open)
};
