//! Where a file's samples end, when the size in its header may be wrong.
//!
//! A writer that cannot seek back, or is stopped, leaves a placeholder there. Any other size that
//! is too large means that the file is cut short.

use super::{FileBytes, damaged, joined_files, tags};
use crate::types::{Error, Result};

/// Sizes that stand for "unknown". Writers subtract their header from a round number, or round it
/// down to whole frames.
fn is_placeholder(size: u64) -> bool {
    const MARGIN: u64 = 1 << 16;
    // The first is SoX's, in AIFF.
    [0x7f00_0000, 1 << 31, 1 << 32].iter().any(|&round| size.abs_diff(round) <= MARGIN)
        || size >= 1 << 62
}

/// The samples that follow a header, and whatever comes after them.
pub(super) struct DataChunk<'a> {
    /// What messages call the file.
    pub format: &'static str,
    pub file: FileBytes<'a>,
    /// The start of the file, and the part of that from the first sample on.
    pub head: &'a [u8],
    pub rest: &'a [u8],
    /// The size that the header states.
    pub size: u64,
    /// Whether bytes begin with one of the format's chunks.
    pub is_chunk: fn(&[u8]) -> bool,
}

impl<'a> DataChunk<'a> {
    /// The samples. A file may lack less than `frame_size`, the bytes in a sample of all channels.
    pub fn samples(&self, frame_size: usize) -> Result<FileBytes<'a>> {
        let rest = self.file.skip(self.header_size());
        let (stated, frame_size, held) = (self.size, frame_size as u64, rest.len() as u64);
        // A size of 32 bits has wrapped round in a file of over 4 GiB.
        let wrapped = if stated < 1 << 32 { held.saturating_sub(stated) >> 32 << 32 } else { 0 };
        let size = stated + wrapped;
        let after = (size <= held).then(|| rest.skip(size as usize).read()).transpose()?;
        let is_repeat = after.is_some_and(|after| after.starts_with(&self.head[..4]));
        let is_exact = !is_repeat && after.is_some_and(|after| self.is_metadata(after));
        if (stated == 0 || is_placeholder(stated)) && !is_exact {
            return without_metadata(self.between_headers(rest)?);
        }
        if size / frame_size > held / frame_size {
            let why = format!("it claims {size} bytes of samples, but holds {held}");
            return Err(damaged(self.format, why));
        }
        let (samples, after) = (rest.part(0..size as usize), after.unwrap_or_default());
        if is_repeat {
            return Err(joined_files(self.format));
        }
        // A little trailing junk is common. This much is more likely audio that the header left
        // out.
        let is_much = after.len() > samples.len().clamp(16 << 10, 64 << 10);
        if is_much && !is_exact && after.iter().any(|&byte| byte != 0) {
            let (format, more) = (self.format, after.len());
            return Err(Error::data(format!(
                "the file's {format} header states {size} bytes of samples, but {more} more follow \
                 that may be audio too"
            ))
            .remedy("Correct the size in the header, or pass on_error=\"skip\"."));
        }
        Ok(samples)
    }

    fn header_size(&self) -> usize {
        self.head.len() - self.rest.len()
    }

    /// Strips repeated headers. On a pipe, libsndfile writes its header again whenever it would
    /// seek back to correct it.
    fn between_headers(&self, rest: FileBytes<'a>) -> Result<FileBytes<'a>> {
        let (size, magic) = (self.header_size(), &self.head[..4]);
        let is_header = |bytes: FileBytes<'_>| -> Result<bool> {
            Ok(bytes.len() >= size && bytes.part(0..4).read()? == magic)
        };
        if !is_header(rest)? {
            return Ok(rest);
        }
        let rest = rest.skip(size);
        Ok(if is_header(rest.last(size))? { rest.part(0..rest.len() - size) } else { rest })
    }

    /// Whether these bytes, which end the file, are nothing but chunks, tags and padding.
    fn is_metadata(&self, after: &[u8]) -> bool {
        let padding = after.iter().take(7).take_while(|&&byte| byte == 0).count();
        let unpadded = [0, 1, padding].map(|skipped| after.get(skipped..).unwrap_or_default());
        unpadded.into_iter().any(|rest| tags::are_tags(rest) || (self.is_chunk)(rest))
    }
}

/// Whether `bytes` begin with a name of four letters, and a size of `width` bytes that fits.
pub(super) fn is_chunk(
    bytes: &[u8],
    width: usize,
    read: fn(&[u8], usize, usize) -> Option<u64>,
) -> bool {
    read(bytes, 4, width).is_some_and(|size| size <= (bytes.len() - 4 - width) as u64)
        && is_name(&bytes[..4])
}

pub(super) fn is_name(name: &[u8]) -> bool {
    name.iter().all(|byte| (b' '..=b'~').contains(byte))
}

/// `bytes` without the tags and the LIST chunk that may end them.
fn without_metadata(bytes: FileBytes<'_>) -> Result<FileBytes<'_>> {
    let mut tail = bytes.last(8 << 10).read()?;
    // An APE tag can have any size.
    if memchr::memmem::find(tail, b"APETAGEX").is_some() {
        tail = bytes.read()?;
    }
    let dropped = tail.len() - before_list(tags::strip_trailing(tail)).len();
    Ok(bytes.part(0..bytes.len() - dropped))
}

/// What precedes a last LIST chunk. GStreamer ends a WAV stream of unknown size with one.
fn before_list(bytes: &[u8]) -> &[u8] {
    let from = bytes.len().saturating_sub(4096);
    let mut starts = memchr::memmem::find_iter(&bytes[from..], b"LIST").map(|at| from + at);
    let ends_file = |&at: &usize| {
        let size = super::little_endian(bytes, at + 4, 4);
        size.is_some_and(|size| size == (bytes.len() - at - 8) as u64)
    };
    &bytes[..starts.find(ends_file).unwrap_or(bytes.len())]
}

/// Takes the content of a RIFF or IFF chunk, and the byte that pads an odd size to an even one.
/// Some writers leave that byte out.
pub(super) fn take_padded<'a>(rest: &mut &'a [u8], size: u64) -> Option<&'a [u8]> {
    let content = rest.split_off(..size as usize)?;
    if size % 2 == 1 && !rest.get(..4).is_some_and(|name| name[0] != b' ' && is_name(name)) {
        rest.split_off_first();
    }
    Some(content)
}
