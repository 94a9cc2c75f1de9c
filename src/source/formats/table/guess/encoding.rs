//! The encoding of a file that has no byte-order mark and no `encoding` option. COCO files, which
//! share the text reader, get the same guesses.

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// UTF-16, if every other byte at the start of the file is zero.
pub(crate) fn utf16(start: &[u8]) -> Option<&'static Encoding> {
    match start {
        [1..=127, 0, _, 0, ..] => Some(UTF_16LE),
        [0, 1..=127, 0, ..] => Some(UTF_16BE),
        _ => None,
    }
}

/// Windows-1252, if the first block that is not ASCII has no valid multi-byte UTF-8 character.
pub(crate) fn legacy(block: &[u8]) -> Option<&'static Encoding> {
    block.utf8_chunks().all(|chunk| chunk.valid().is_ascii()).then_some(WINDOWS_1252)
}
