//! How Arrow is detected, also in a build that cannot read it.

use crate::source::formats::Format;
use crate::source::open::{Evidence, ends_in};

pub(super) const ENDINGS: [&str; 4] = [".arrow", ".arrows", ".feather", ".ipc"];
pub(super) const FILE_MAGIC: &[u8] = b"ARROW1";
pub(super) const FEATHER_1_MAGIC: &[u8] = b"FEA1";

pub(crate) const FORMAT: Format = Format {
    #[cfg(feature = "arrow")]
    list_files: |request| Some(super::listing::files(request, None).ok()?.0),
    matches_name: |name| ends_in(name, &ENDINGS),
    matches_content: |head| is_arrow(&head.bytes).then_some(Evidence::Magic),
    ..Format::new("arrow", super::open)
};

fn is_arrow(head: &[u8]) -> bool {
    // A stream begins with a marker, the padded length of its schema, and a small offset into that.
    let is_stream = matches!(head, [0xff, 0xff, 0xff, 0xff, length, _, _, 0, 4..=64, 0, 0, 0, ..] if length % 8 == 0);
    is_stream || head.starts_with(FILE_MAGIC) || head.starts_with(FEATHER_1_MAGIC)
}
