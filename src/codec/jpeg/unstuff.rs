//! Removes byte stuffing: the zero that follows each 0xFF in entropy-coded data.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use super::cursors::SLACK;
use super::header::Header;
use super::segments::{next_marker, restart_marker};
use crate::sys::simd::{Vectors, with_vectors};
use crate::sys::{OutOfMemory, Scratch, Simd};

/// Pillow reads this far ahead, so it notices a missing end marker only if fewer bytes follow.
const READ_AHEAD: usize = 8;

/// Whether a scan that has `unread` bytes left, and then `rest` of the file, ends as it should.
pub fn ends_properly(unread: usize, mut rest: &[u8]) -> bool {
    unread >= READ_AHEAD || next_marker(&mut rest).is_some()
}

/// Moves data from `rest` to `out` until a marker comes or either ends. Returns the bytes written.
/// The bytes of `out` after those may change too.
pub fn unstuff(rest: &mut &[u8], out: &mut [u8], simd: Simd) -> usize {
    let mut written = 0;
    loop {
        let (read, copied) = match simd.vectors() {
            Some(vectors) => with_vectors!(vectors, |v| bulk(v, rest, &mut out[written..])),
            None => (0, 0),
        };
        (*rest, written) = (&rest[read..], written + copied);

        let most = rest.len().min(out.len() - written);
        let plain = rest[..most].iter().position(|&byte| byte == 0xFF).unwrap_or(most);
        out[written..][..plain].copy_from_slice(&rest[..plain]);
        (*rest, written) = (&rest[plain..], written + plain);

        let fill = rest.iter().take_while(|&&byte| byte == 0xFF).count();
        if plain == most || rest.get(fill) != Some(&0) {
            return written;
        }
        out[written] = 0xFF;
        (*rest, written) = (&rest[fill + 1..], written + 1);
    }
}

/// Does the work up to a marker or near an end. Returns the bytes read and written.
#[inline(always)]
fn bulk<V: Vectors>(v: V, data: &[u8], out: &mut [u8]) -> (usize, usize) {
    let (mut read, mut written) = (0, 0);
    while let (Some(from), Some(to)) =
        (data.get(read..read + 65), out.get_mut(written..written + 64))
    {
        let bytes = u8x64::from_slice(v, &from[..64]);
        bytes.store_slice(to);
        let marks = bytes.simd_eq(0xFF).to_bitmask();
        if marks == 0 {
            (read, written) = (read + 64, written + 64);
            continue;
        }
        let plain = marks.trailing_zeros() as usize;
        if from[plain + 1] != 0 {
            return (read + plain, written + plain);
        }
        (read, written) = (read + plain + 2, written + plain + 1);
    }
    (read, written)
}

/// The 57 or more bits from `bit` on, at the top of a word. Zeros if `bytes` is too short.
#[inline(always)]
pub fn word_at(bytes: &[u8], bit: usize) -> u64 {
    let word = bytes.get(bit / 8..bit / 8 + 8).and_then(|eight| eight.try_into().ok());
    word.map_or(0, u64::from_be_bytes) << (bit % 8)
}

/// The data of a file's only scan, with its restart intervals laid end to end.
pub struct ScanData<'a> {
    /// `len` bytes of data, then [`SLACK`] zeros.
    pub bytes: &'a [u8],
    pub len: usize,
    /// Where each restart interval ends, if the stream is [`whole`](Self::whole).
    pub ends: &'a [u32],
    /// What follows in the file.
    pub rest: &'a [u8],
}

impl<'a> ScanData<'a> {
    /// All the data, or `None` if its restart markers are not all there and in order.
    pub fn whole(
        header: &Header<'a>,
        simd: Simd,
        scratch: &'a Scratch,
    ) -> Result<Option<Self>, OutOfMemory> {
        let (mut rest, intervals) = (header.data, header.frame.mcus().div_ceil(header.interval()));
        if intervals > rest.len() / 2 {
            return Ok(None);
        }
        let (bytes, ends) = (scratch.uncleared(rest.len() + SLACK)?, scratch.zeroed(intervals)?);
        let mut len = 0;
        for (i, end) in ends.iter_mut().enumerate() {
            if i > 0 && next_marker(&mut rest) != Some(restart_marker(i - 1)) {
                return Ok(None);
            }
            len += unstuff(&mut rest, &mut bytes[len..], simd);
            *end = len as u32;
        }
        bytes[len..][..SLACK].fill(0);
        Ok(Some(Self { bytes, len, ends, rest }))
    }

    /// The first `wanted` bytes of a scan that an earlier decode found undamaged.
    pub fn head(
        header: &Header<'a>,
        wanted: usize,
        simd: Simd,
        scratch: &'a Scratch,
    ) -> Result<Self, OutOfMemory> {
        let (mut rest, wanted) = (header.data, wanted.min(header.data.len()));
        let (bytes, mut len) = (scratch.uncleared(wanted + SLACK)?, 0);
        for i in 0.. {
            len += unstuff(&mut rest, &mut bytes[len..wanted], simd);
            if len == wanted || next_marker(&mut rest) != Some(restart_marker(i)) {
                break;
            }
        }
        bytes[len..][..SLACK].fill(0);
        Ok(Self { bytes, len, ends: &[], rest })
    }
}
