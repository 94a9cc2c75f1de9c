//! Ogg's pages and packets (RFC 3533). symphonia's reader would silently skip a damaged or missing
//! page.

use symphonia::core::checksum::Crc32;
use symphonia::core::io::Monitor;

use super::NAME;
use crate::codec::audio::list::{List, concatenated};
use crate::codec::audio::{damaged, little_endian, tags};
use crate::sys::Scratch;
use crate::types::{Error, Result};

const HEADER: usize = 27;
const MAGIC: &[u8] = b"OggS";

#[derive(Clone, Copy)]
pub(super) struct Page<'a> {
    /// Where it begins in the file.
    pub at: usize,
    pub serial: u32,
    /// Whether it begins its stream, and whether it ends it.
    pub is_first: bool,
    pub is_last: bool,
    pub body: &'a [u8],
    /// Whether it begins inside a packet.
    continues: bool,
    granule: i64,
    sequence: u32,
    /// The sizes of its segments. One under 255 ends a packet.
    segments: &'a [u8],
}

pub(super) fn broken_page(at: usize, why: &str) -> Error {
    damaged(NAME, format!("its page at byte {at} {why}"))
}

impl<'a> Page<'a> {
    fn parse(file: &'a [u8], at: usize) -> Result<Self> {
        let mut rest = &file[at..];
        let mut take = |len| rest.split_off(..len).ok_or_else(|| broken_page(at, "is incomplete"));
        let header = take(HEADER)?;
        let segments = take(header[HEADER - 1].into())?;
        let body = take(segments.iter().map(|&size| usize::from(size)).sum())?;
        let number = |at, len| little_endian(header, at, len).unwrap_or(0);
        let mut crc = Crc32::new(0);
        for part in [&header[..22], &[0; 4], &header[26..], segments, body] {
            crc.process_buf_bytes(part);
        }
        if number(22, 4) != u64::from(crc.crc()) {
            return Err(broken_page(at, "fails its checksum"));
        }
        let [continues, is_first, is_last] = [1, 2, 4].map(|flag| header[5] & flag != 0);
        let (granule, serial, sequence) =
            (number(6, 8) as i64, number(14, 4) as u32, number(18, 4) as u32);
        Ok(Self { at, serial, is_first, is_last, body, continues, granule, sequence, segments })
    }
}

/// All pages of a file that begins with one.
pub(super) fn pages<'a>(file: &'a [u8], scratch: &'a Scratch) -> Result<&'a [Page<'a>]> {
    let (mut pages, mut at) = (List::new(scratch), 0);
    loop {
        let page = Page::parse(file, at)?;
        pages.push(page)?;
        at += HEADER + page.segments.len() + page.body.len();
        let rest = &file[at..];
        if rest.is_empty() {
            return Ok(pages.finish());
        }
        if MAGIC.starts_with(&rest[..rest.len().min(MAGIC.len())]) {
            continue;
        }
        // These bytes may be a page whose start is damaged. Inside a stream, the next page's
        // sequence number will show that. At its end, only the last page's end-of-stream flag can.
        let next = memchr::memmem::find(rest, MAGIC);
        let goes_on = next.is_some_and(|next| rest.get(next + 5).is_some_and(|f| f & 2 == 0));
        let between = &rest[..next.unwrap_or(rest.len())];
        if !page.is_last && !goes_on && !tags::are_tags(between) {
            return Err(broken_page(at, "is invalid"));
        }
        let Some(next) = next else { return Ok(pages.finish()) };
        at += next;
    }
}

#[derive(Clone, Copy)]
pub(super) struct Packet<'a> {
    pub bytes: &'a [u8],
    /// The granule position. Only the last packet that ends on a page has one.
    pub granule: Option<i64>,
    /// If pages are missing just before it, the offset of the page after the gap.
    pub gap: Option<usize>,
}

/// The packets in one stream's pages.
pub(super) fn packets<'a, 'p>(
    pages: impl Iterator<Item = &'p Page<'p>> + Clone,
    scratch: &'a Scratch,
) -> Result<&'a [Packet<'a>]> {
    let mut rest = concatenated(pages.clone().map(|page| page.body), scratch)?;
    let (mut packets, mut expected) = (List::new(scratch), None);
    let (mut size, mut gap, mut lacks_start) = (0, None, false);
    for page in pages {
        let jumps = expected.is_some_and(|expected| expected != page.sequence);
        if jumps || (page.continues && size == 0 && !page.segments.is_empty()) {
            if size > 0 {
                return Err(broken_page(page.at, "follows a missing one"));
            }
            (gap, lacks_start) = (Some(page.at), page.continues);
        }
        expected = Some(page.sequence.wrapping_add(1));
        let last_end = page.segments.iter().rposition(|&segment| segment < 255);
        for (number, &segment) in page.segments.iter().enumerate() {
            size += usize::from(segment);
            if segment == 255 {
                continue;
            }
            let bytes;
            (bytes, rest) = rest.split_at(std::mem::take(&mut size));
            if !std::mem::take(&mut lacks_start) {
                let granule = Some(page.granule).filter(|&at| at != -1 && last_end == Some(number));
                packets.push(Packet { bytes, granule, gap: gap.take() })?;
            }
        }
    }
    match gap {
        Some(at) => Err(broken_page(at, "follows a missing one")),
        None if size > 0 => Err(damaged(NAME, "it ends inside a packet")),
        None => Ok(packets.finish()),
    }
}
