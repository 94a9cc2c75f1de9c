//! Decompressing a page. The `parquet` crate would allocate whatever size the page's header claims.

use std::io::Read;

use crate::storage::Codec;
use crate::types::{Error, Result};

// The codecs, by their numbers in a footer.
pub(super) const NONE: u64 = 0;
const SNAPPY: u64 = 1;
const GZIP: u64 = 2;
const LZO: u64 = 3;
const BROTLI: u64 = 4;
/// Some writers frame its blocks as Hadoop does, and some do not.
const LZ4: u64 = 5;
const ZSTD: u64 = 6;
const LZ4_RAW: u64 = 7;

/// The memory that a codec needs besides a page of `size` bytes. Brotli and zstd keep a copy of
/// their latest output, of 16 MiB at most with any usual setting.
pub(super) fn window(codec: u64, size: u64) -> u64 {
    if matches!(codec, BROTLI | ZSTD) { size.min(16 << 20) } else { 0 }
}

/// Appends the decompressed page, which must have `size` bytes. No more is allocated than the input
/// could expand to.
pub(super) fn decompress(
    codec: u64,
    compressed: &[u8],
    size: usize,
    page: &mut Vec<u8>,
) -> Result<()> {
    let (start, end) = (page.len(), page.len() + size);
    let mut stream = |codec: Codec| {
        page.reserve_exact(size.min(8 * compressed.len()) + 1);
        let read = codec.reader(compressed).ok()?.take(size as u64 + 1).read_to_end(page);
        read.ok().map(drop)
    };
    let done = match codec {
        _ if size == 0 => Some(()),
        // Snappy expands by a factor of 22 at most.
        SNAPPY if size / 22 > compressed.len() => None,
        SNAPPY => {
            page.resize(end, 0);
            let made = snap::raw::Decoder::new().decompress(compressed, &mut page[start..]);
            made.is_ok_and(|made| made == size).then_some(())
        }
        GZIP => stream(Codec::Gzip),
        BROTLI => stream(Codec::Brotli),
        LZ4 => hadoop_lz4(compressed, end, page).or_else(|| {
            page.truncate(start);
            lz4(compressed, end, page)
        }),
        ZSTD => stream(Codec::Zstd),
        LZ4_RAW => lz4(compressed, end, page),
        _ => {
            let name = if codec == LZO { "LZO".to_owned() } else { format!("codec {codec}") };
            return Err(Error::data(format!("it is compressed with {name}, which is not read"))
                .remedy("Write the file again with Snappy or zstd."));
        }
    };
    done.filter(|()| page.len() == end).ok_or_else(|| {
        Error::data(format!("it does not unpack to the {size} bytes that it claims"))
    })
}

/// Hadoop's framing: each block follows its decompressed and its compressed size.
fn hadoop_lz4(mut compressed: &[u8], end: usize, page: &mut Vec<u8>) -> Option<()> {
    while let Some((sizes, rest)) = compressed.split_first_chunk() {
        let (sizes, block) = (u64::from_be_bytes(*sizes), page.len());
        let (own, rest) = rest.split_at_checked(sizes as u32 as usize)?;
        lz4(own, end, page).filter(|()| page.len() - block == (sizes >> 32) as usize)?;
        compressed = rest;
    }
    (page.len() == end).then_some(())
}

/// One block, which may fill `page` up to `end`.
fn lz4(mut compressed: &[u8], end: usize, page: &mut Vec<u8>) -> Option<()> {
    fn length(nibble: u8, compressed: &mut &[u8]) -> Option<usize> {
        let (mut length, mut continues) = (usize::from(nibble), nibble == 15);
        while continues {
            let more = *compressed.split_off_first()?;
            (length, continues) = (length + usize::from(more), more == 255);
        }
        Some(length)
    }
    let start = page.len();
    loop {
        let token = *compressed.split_off_first()?;
        let literal = length(token >> 4, &mut compressed)?;
        page.extend_from_slice(compressed.split_off(..literal)?);
        let Some(&[low, high]) = compressed.split_off(..2) else { return Some(()) };
        let back = usize::from(u16::from_le_bytes([low, high]));
        let from = page.len().checked_sub(back).filter(|&from| back > 0 && from >= start)?;
        let to =
            Some(page.len() + 4 + length(token & 15, &mut compressed)?).filter(|&to| to <= end)?;
        // A copy may overlap itself, which repeats its bytes.
        while let wanted @ 1.. = to - page.len() {
            page.extend_from_within(from..(from + wanted).min(page.len()));
        }
    }
}
