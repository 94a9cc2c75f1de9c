//! The tags that players put before and after a file's audio.

use super::{damaged, little_endian};
use crate::types::Result;

pub(super) fn id3v2_size(bytes: &[u8]) -> Option<usize> {
    let [b'I', b'D', b'3', _, _, flags, a, b, c, d, ..] = *bytes else { return None };
    let size = [a, b, c, d].iter().fold(0, |size, &byte| size << 7 | usize::from(byte & 0x7f));
    let footer = if flags & 0x10 == 0 { 0 } else { 10 };
    Some(10 + size + footer)
}

/// What follows any ID3v2 tags.
pub(super) fn skip_id3(mut bytes: &[u8]) -> Result<&[u8]> {
    while let Some(size) = id3v2_size(bytes) {
        let rest = bytes.get(size..);
        bytes = rest.ok_or_else(|| damaged("audio file", "it ends inside its ID3 tag"))?;
    }
    Ok(bytes)
}

/// `bytes` without a trailing APE tag and ID3v1 tag.
pub(super) fn strip_trailing(mut bytes: &[u8]) -> &[u8] {
    if let Some((before, [b'T', b'A', b'G', ..])) = bytes.split_last_chunk::<128>() {
        bytes = before;
    }
    let Some(footer) = bytes.last_chunk::<32>().filter(|last| last.starts_with(b"APETAGEX")) else {
        return bytes;
    };
    let header = if footer[23] & 0x80 == 0 { 0 } else { 32 };
    let size = little_endian(footer, 12, 4).unwrap_or(0) as usize + header;
    &bytes[..bytes.len().checked_sub(size).unwrap_or(bytes.len())]
}

/// The size of the ID3v1, ID3v2 or APE tag that begins here.
pub(super) fn leading_size(bytes: &[u8]) -> Option<usize> {
    let size = match bytes {
        [b'T', b'A', b'G', ..] => 128,
        // An APE tag's header is like its footer but for a flag, and does not count itself.
        _ if bytes.starts_with(b"APETAGEX") && bytes.get(23)? & 0x20 != 0 => {
            32 + little_endian(bytes, 12, 4)? as usize
        }
        _ => id3v2_size(bytes)?,
    };
    (size <= bytes.len()).then_some(size)
}

/// Whether `bytes` are nothing but tags.
pub(super) fn are_tags(bytes: &[u8]) -> bool {
    let mut rest = strip_trailing(bytes);
    while let Some(size) = leading_size(rest) {
        rest = &rest[size..];
    }
    rest.is_empty()
}
