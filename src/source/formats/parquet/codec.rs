//! A page's compression. The library's own would expand a page whatever size its header gave.

use std::io::Read;

use crate::storage::Codec;
use crate::types::{Error, Result};

pub(super) const NONE: u64 = 0;

/// What a codec takes beside a page of `size` bytes. Brotli and zstd keep a copy of their latest
/// output, of 16 MiB at most with any usual setting.
pub(super) fn window(codec: u64, size: u64) -> u64 {
    if matches!(codec, 4 | 6) { size.min(16 << 20) } else { 0 }
}

/// Appends what `packed` holds, which must be `size` bytes. No more is allocated than it can hold.
pub(super) fn decompress(codec: u64, packed: &[u8], size: usize, page: &mut Vec<u8>) -> Result<()> {
    let (start, end) = (page.len(), page.len() + size);
    let mut stream = |codec: Codec| {
        page.reserve_exact(size.min(8 * packed.len()) + 1);
        let read = codec.reader(packed).ok()?.take(size as u64 + 1).read_to_end(page);
        read.ok().map(drop)
    };
    let done = match codec {
        _ if size == 0 => Some(()),
        // No element of Snappy makes over 22 times its size.
        1 if size / 22 > packed.len() => None,
        1 => {
            page.resize(end, 0);
            let made = snap::raw::Decoder::new().decompress(packed, &mut page[start..]);
            made.is_ok_and(|made| made == size).then_some(())
        }
        2 => stream(Codec::Gzip),
        4 => stream(Codec::Brotli),
        5 => hadoop_lz4(packed, end, page).or_else(|| {
            page.truncate(start);
            lz4(packed, end, page)
        }),
        6 => stream(Codec::Zstd),
        7 => lz4(packed, end, page),
        _ => {
            let name = if codec == 3 { "LZO".to_owned() } else { format!("codec {codec}") };
            return Err(Error::data(format!("it is compressed with {name}, which is not read"))
                .remedy("Write the file again with Snappy or zstd."));
        }
    };
    done.filter(|()| page.len() == end).ok_or_else(|| {
        Error::data(format!("it does not unpack to the {size} bytes that it claims"))
    })
}

/// Blocks, each after its size unpacked and packed.
fn hadoop_lz4(mut packed: &[u8], end: usize, page: &mut Vec<u8>) -> Option<()> {
    while let Some((sizes, rest)) = packed.split_first_chunk() {
        let (sizes, block) = (u64::from_be_bytes(*sizes), page.len());
        let (own, rest) = rest.split_at_checked(sizes as u32 as usize)?;
        lz4(own, end, page).filter(|()| page.len() - block == (sizes >> 32) as usize)?;
        packed = rest;
    }
    (page.len() == end).then_some(())
}

/// One block, which may fill `page` up to `end`.
fn lz4(mut packed: &[u8], end: usize, page: &mut Vec<u8>) -> Option<()> {
    fn length(nibble: u8, packed: &mut &[u8]) -> Option<usize> {
        let (mut length, mut goes_on) = (usize::from(nibble), nibble == 15);
        while goes_on {
            let more = *packed.split_off_first()?;
            (length, goes_on) = (length + usize::from(more), more == 255);
        }
        Some(length)
    }
    let start = page.len();
    loop {
        let token = *packed.split_off_first()?;
        let literal = length(token >> 4, &mut packed)?;
        page.extend_from_slice(packed.split_off(..literal)?);
        let Some(&[low, high]) = packed.split_off(..2) else { return Some(()) };
        let back = usize::from(u16::from_le_bytes([low, high]));
        let from = page.len().checked_sub(back).filter(|&from| back > 0 && from >= start)?;
        let to = Some(page.len() + 4 + length(token & 15, &mut packed)?).filter(|&to| to <= end)?;
        // A copy may overlap itself, which repeats its bytes.
        while let wanted @ 1.. = to - page.len() {
            page.extend_from_within(from..(from + wanted).min(page.len()));
        }
    }
}
