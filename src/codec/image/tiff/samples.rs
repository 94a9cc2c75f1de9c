//! An unpacked chunk's bytes to samples, in a plane for each band.

use super::page::{Chunk, Page, Predictor};
use crate::codec::pixels::planes::PlanesMut;

/// Whether samples are stored in the other byte order. Those of odd sizes are a stream of bits.
pub(super) fn needs_swapping(page: &Page<'_>) -> bool {
    matches!(page.bits, 16 | 32 | 64) && page.directory.big_endian != cfg!(target_endian = "big")
}

/// Puts a chunk's rows in native byte order, and undoes its predictor. `spare` holds one row.
pub(super) fn restore(page: &Page<'_>, bytes: &mut [u8], spare: &mut [u8]) {
    match page.dtype.size() {
        1 => restore_rows(page, bytes, spare, |[a], [b]| [a.wrapping_add(b)]),
        2 => restore_rows(page, bytes, spare, |a, b| {
            u16::from_ne_bytes(a).wrapping_add(u16::from_ne_bytes(b)).to_ne_bytes()
        }),
        4 => restore_rows(page, bytes, spare, |a, b| {
            u32::from_ne_bytes(a).wrapping_add(u32::from_ne_bytes(b)).to_ne_bytes()
        }),
        _ => restore_rows(page, bytes, spare, |a, b| {
            u64::from_ne_bytes(a).wrapping_add(u64::from_ne_bytes(b)).to_ne_bytes()
        }),
    }
}

fn restore_rows<const SIZE: usize>(
    page: &Page<'_>,
    bytes: &mut [u8],
    spare: &mut [u8],
    add: impl Fn([u8; SIZE], [u8; SIZE]) -> [u8; SIZE],
) {
    let bands = page.chunk_bands;
    for row in bytes.chunks_exact_mut(page.stride()) {
        if page.predictor == Predictor::FloatingPoint {
            spare.copy_from_slice(row);
            (bands..spare.len())
                .for_each(|at| spare[at] = spare[at].wrapping_add(spare[at - bands]));
            let count = row.len() / SIZE;
            for (index, sample) in row.as_chunks_mut::<SIZE>().0.iter_mut().enumerate() {
                *sample = std::array::from_fn(|byte| spare[byte * count + index]);
                if cfg!(target_endian = "little") {
                    sample.reverse();
                }
            }
            continue;
        }
        let samples = row.as_chunks_mut::<SIZE>().0;
        if needs_swapping(page) {
            samples.iter_mut().for_each(|sample| sample.reverse());
        }
        if page.predictor == Predictor::Horizontal {
            (bands..samples.len())
                .for_each(|at| samples[at] = add(samples[at], samples[at - bands]));
        }
    }
}

/// Calls `write` with each band of `chunk`, each of its rows, and that row's place in the planes.
fn each_row(
    page: &Page<'_>,
    chunk: &Chunk<'_>,
    planes: &mut PlanesMut<'_>,
    first_plane: usize,
    write: impl Fn(usize, usize, &mut [u8]),
) {
    let size = page.dtype.size();
    for y in 0..chunk.height {
        for band in 0..page.chunk_bands {
            let row = planes.row(first_plane + band, chunk.y + y);
            write(band, y, &mut row[chunk.x * size..][..chunk.width * size]);
        }
    }
}

/// Copies the samples of `chunk` into the planes from `first_plane` on.
pub(super) fn place(
    page: &Page<'_>,
    chunk: &Chunk<'_>,
    bytes: &[u8],
    planes: &mut PlanesMut<'_>,
    first_plane: usize,
) {
    let (Page { bits, chunk_bands: bands, subsampling: (across, down), .. }, stride) =
        (*page, page.stride());
    each_row(page, chunk, planes, first_plane, |band, y, to| {
        let from = &bytes[y / down * stride..][..stride];
        match (bits, bands) {
            // A block is the Y of each of its pixels, and then their Cb and Cr.
            _ if across * down > 1 => {
                for (to, block) in to.chunks_mut(across).zip(from.chunks(across * down + 2)) {
                    match band {
                        0 => to.copy_from_slice(&block[y % down * across..][..to.len()]),
                        _ => to.fill(block[across * down + band - 1]),
                    }
                }
            }
            (8 | 16 | 32 | 64, 1) => to.copy_from_slice(&from[..to.len()]),
            (8, 3) => pick::<1>(from, band, 3, to),
            (8, 4) => pick::<1>(from, band, 4, to),
            (8, _) => pick::<1>(from, band, bands, to),
            (16, _) => pick::<2>(from, band, bands, to),
            (32, _) => pick::<4>(from, band, bands, to),
            (64, _) => pick::<8>(from, band, bands, to),
            (1 | 2 | 4, _) => {
                for (x, to) in to.iter_mut().enumerate() {
                    let bit = (x * bands + band) * bits;
                    *to = (from[bit / 8] << (bit % 8)) >> (8 - bits);
                }
            }
            (..8, _) => {
                for (x, to) in to.iter_mut().enumerate() {
                    *to = packed(from, x * bands + band, bits) as u8;
                }
            }
            _ => {
                for (x, to) in to.as_chunks_mut().0.iter_mut().enumerate() {
                    *to = packed(from, x * bands + band, bits).to_ne_bytes();
                }
            }
        }
    });
}

/// Gives every sample of `chunk` the one `value`.
pub(super) fn fill(
    page: &Page<'_>,
    chunk: &Chunk<'_>,
    value: &[u8],
    planes: &mut PlanesMut<'_>,
    first_plane: usize,
) {
    each_row(page, chunk, planes, first_plane, |_, _, to| {
        to.chunks_exact_mut(value.len()).for_each(|to| to.copy_from_slice(value));
    });
}

#[inline(always)]
fn pick<const SIZE: usize>(from: &[u8], band: usize, bands: usize, to: &mut [u8]) {
    let pixels = from.as_chunks::<SIZE>().0.chunks_exact(bands);
    to.as_chunks_mut().0.iter_mut().zip(pixels).for_each(|(to, pixel)| *to = pixel[band]);
}

/// Sample number `index` of a row whose samples have under 16 `bits` each, highest bit first.
fn packed(row: &[u8], index: usize, bits: usize) -> u16 {
    let byte = |offset: usize| row.get(index * bits / 8 + offset).copied().unwrap_or(0);
    let word = u32::from_be_bytes([byte(0), byte(1), byte(2), 0]);
    (word << (index * bits % 8) >> (32 - bits)) as u16
}
