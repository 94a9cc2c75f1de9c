//! A decompressed chunk's bytes to samples, in a plane for each band.

use super::super::stored::extract_channel;
use super::page::{Chunk, Page, Predictor};
use crate::codec::pixels::by_depth;
use crate::codec::pixels::planes::PlanesMut;
use crate::codec::pixels::sample_value::prefix;

/// Whether samples are stored in the other byte order. Those of odd sizes are a stream of bits.
pub fn needs_swapping(page: &Page<'_>) -> bool {
    matches!(page.bits, 16 | 32 | 64) && page.directory.big_endian
}

/// Puts a chunk's rows in native byte order, and undoes its predictor. `buffer` holds one row.
pub fn undo_prediction(page: &Page<'_>, bytes: &mut [u8], buffer: &mut [u8]) {
    by_depth!(page.dtype.size(), undo_in_rows(page, bytes, buffer));
}

fn undo_in_rows<const SIZE: usize>(page: &Page<'_>, bytes: &mut [u8], buffer: &mut [u8]) {
    let widen = |sample: [u8; SIZE]| {
        let mut wide = [0; 8];
        wide[..SIZE].copy_from_slice(&sample);
        u64::from_le_bytes(wide)
    };
    let add = |a, b| prefix(widen(a).wrapping_add(widen(b)).to_le_bytes());
    let bands = page.chunk_bands;
    for row in bytes.chunks_exact_mut(page.stride()) {
        if page.predictor == Predictor::FloatingPoint {
            buffer.copy_from_slice(row);
            (bands..buffer.len())
                .for_each(|at| buffer[at] = buffer[at].wrapping_add(buffer[at - bands]));
            let count = row.len() / SIZE;
            for (index, sample) in row.as_chunks_mut::<SIZE>().0.iter_mut().enumerate() {
                *sample = std::array::from_fn(|byte| buffer[(SIZE - 1 - byte) * count + index]);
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

/// Calls `write` for each row of each band of `chunk`, with its destination in the planes.
fn each_row(
    page: &Page<'_>,
    chunk: &Chunk<'_>,
    planes: &mut PlanesMut<'_>,
    write: impl Fn(usize, usize, &mut [u8]),
) {
    let size = page.dtype.size();
    for y in 0..chunk.height {
        for band in 0..page.chunk_bands {
            let row = planes.row(chunk.first_band + band, chunk.y + y);
            write(band, y, &mut row[chunk.x * size..][..chunk.width * size]);
        }
    }
}

/// Copies the samples of `chunk` into the planes of its bands.
pub fn paste(page: &Page<'_>, chunk: &Chunk<'_>, bytes: &[u8], planes: &mut PlanesMut<'_>) {
    let (Page { bits, chunk_bands: bands, subsampling: (across, down), .. }, stride) =
        (*page, page.stride());
    each_row(page, chunk, planes, |band, y, to| {
        let from = &bytes[y / down * stride..][..stride];
        if across * down == 1 {
            return extract_channel(from, band, bands, bits, to);
        }
        // A subsampled block is the Y of each of its pixels, and then their Cb and Cr.
        for (to, block) in to.chunks_mut(across).zip(from.chunks(across * down + 2)) {
            match band {
                0 => to.copy_from_slice(&block[y % down * across..][..to.len()]),
                _ => to.fill(block[across * down + band - 1]),
            }
        }
    });
}

/// Gives every sample of `chunk` the one `value`.
pub fn fill(page: &Page<'_>, chunk: &Chunk<'_>, value: &[u8], planes: &mut PlanesMut<'_>) {
    each_row(page, chunk, planes, |_, _, to| {
        to.chunks_exact_mut(value.len()).for_each(|to| to.copy_from_slice(value));
    });
}
