//! Undoes the rows' filters, a strip at a time.
//!
//! A byte is predicted from those to its left, above, and above that one, so a row alone is slow.
//! The kernel gives each of 16 rows a lane instead, and runs each a pixel behind the one above it.

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

use crate::codec::pixels::tiles::transposed;
use crate::sys::simd::{Vectors, with_vectors};
use crate::sys::{OutOfMemory, Scratch, Simd};

/// The rows of a strip, and the bytes that the kernel takes from each at once.
pub(super) const ROWS: usize = 16;
/// Room on both sides of a row, for the lanes that have not begun or have ended. That on the left
/// holds zeros, which is what filters find beside an image.
const MARGIN: usize = 8 * ROWS + ROWS;
/// With fewer rows whose filter looks left, the plain code is faster.
const MIN_SERIAL_ROWS: usize = 3;

const NONE: u8 = 0;
const SUB: u8 = 1;
const UP: u8 = 2;
const AVERAGE: u8 = 3;
/// The last of the filters.
pub(super) const PAETH: u8 = 4;

/// The first bytes of some rows, below the row that came before them.
pub(super) struct Strip<'a> {
    bytes: &'a mut [u8],
    stride: usize,
    len: usize,
    /// The bytes of a pixel: from 1 to 8.
    step: usize,
    filters: [u8; ROWS],
    count: usize,
}

impl<'a> Strip<'a> {
    /// For the first `len` bytes of the rows of an image that has `height` of them.
    pub fn new(
        len: usize,
        step: usize,
        height: usize,
        scratch: &'a Scratch,
    ) -> Result<Self, OutOfMemory> {
        let rows = if height < MIN_SERIAL_ROWS { height } else { ROWS };
        let stride = len + 2 * MARGIN;
        let bytes = scratch.zeroed((1 + rows) * stride)?;
        Ok(Self { bytes, stride, len, step, filters: [NONE; ROWS], count: 0 })
    }

    fn start(&self, row: usize) -> usize {
        (1 + row) * self.stride + MARGIN
    }

    pub fn row(&self, row: usize) -> &[u8] {
        &self.bytes[self.start(row)..][..self.len]
    }

    /// Begins the strip that follows this one.
    pub fn clear(&mut self) {
        let last = self.count * self.stride + MARGIN;
        self.bytes.copy_within(last..last + self.len, MARGIN);
        (self.filters, self.count) = ([NONE; ROWS], 0);
    }

    pub fn push(&mut self, filter: u8, row: &[u8]) {
        let start = self.start(self.count);
        self.bytes[start..][..self.len].copy_from_slice(&row[..self.len]);
        self.filters[self.count] = filter;
        self.count += 1;
    }

    pub fn unfilter(&mut self, simd: Simd) {
        let serial = self.filters.iter().filter(|filter| !matches!(**filter, NONE | UP)).count();
        match simd.vectors().filter(|_| serial >= MIN_SERIAL_ROWS) {
            Some(vectors) => with_vectors!(vectors, |v| self.unfilter_simd(v)),
            None => self.unfilter_plain(),
        }
    }

    fn unfilter_plain(&mut self) {
        let (len, step) = (self.len, self.step);
        for (row, filter) in self.filters.into_iter().enumerate().take(self.count) {
            let start = self.start(row) - step;
            let (earlier, row) = self.bytes.split_at_mut(start);
            let (above, row) =
                (&earlier[start - self.stride..][..step + len], &mut row[..step + len]);
            match filter {
                SUB => add_predictions(row, above, step, |left, _, _| left),
                UP => row.iter_mut().zip(above).for_each(|(to, up)| *to = to.wrapping_add(*up)),
                AVERAGE => add_predictions(row, above, step, |left, up, _| left.midpoint(up)),
                PAETH => add_predictions(row, above, step, paeth),
                _ => {}
            }
        }
    }

    #[inline(always)]
    fn unfilter_simd<V: Vectors>(&mut self, v: V) {
        let (zero, step) = (u8x16::splat(v, 0), self.step);
        // With some neighbours taken as zero, Paeth's prediction is that of the simpler filters.
        let uses = |filters: &[u8]| self.filters.map(|own| 255 * u8::from(filters.contains(&own)));
        let uses_left = u8x16::load_array(v, uses(&[SUB, PAETH]));
        let uses_up = u8x16::load_array(v, uses(&[UP, PAETH]));
        let uses_corner = u8x16::load_array(v, uses(&[PAETH]));
        let averages = u8x16::load_array(v, uses(&[AVERAGE]));

        // Rings of the last 16 results, and of the bytes above them.
        let (mut done, mut ups) = ([zero; ROWS], [zero; ROWS]);
        let (first, lane_stride) = (self.start(0), self.stride - step);
        for x in (0..self.len + (ROWS - 1) * step).step_by(ROWS) {
            let mut tile = [zero; ROWS];
            for (lane, to) in tile.iter_mut().enumerate() {
                *to = u8x16::from_slice(v, &self.bytes[first + lane * lane_stride + x..][..ROWS]);
            }
            let tile = transposed(tile);
            let above = &self.bytes[MARGIN + x + 1 - ROWS..][..2 * ROWS];
            for (i, &filtered) in tile.iter().enumerate() {
                let before = i.wrapping_sub(step) % ROWS;
                let (left, corner) = (done[before], ups[before]);
                let up = u8x16::from_slice(v, &above[i..][..ROWS]).slide::<15>(left);
                let average = (left & up) + ((left ^ up) >> 1);
                let predicted = paeth_simd(left & uses_left, up & uses_up, corner & uses_corner);
                (done[i], ups[i]) = (filtered + (predicted | (average & averages)), up);
            }
            for (lane, from) in transposed(done).iter().enumerate() {
                from.store_slice(&mut self.bytes[first + lane * lane_stride + x..][..ROWS]);
            }
        }
    }
}

/// Both rows begin with `step` zeros.
#[inline(always)]
fn add_predictions(row: &mut [u8], above: &[u8], step: usize, predict: impl Fn(u8, u8, u8) -> u8) {
    for x in step..row.len() {
        row[x] = row[x].wrapping_add(predict(row[x - step], above[x], above[x - step]));
    }
}

/// The neighbour that is nearest to `left + up - corner`, and of equal ones the first.
fn paeth(left: u8, up: u8, corner: u8) -> u8 {
    let (low, high) = (left.min(up), left.max(up));
    let (rise, fall) = (high.saturating_sub(corner), corner.saturating_sub(low));
    let other = std::hint::select_unpredictable(rise <= fall / 2, low, corner);
    std::hint::select_unpredictable(fall <= rise / 2, high, other)
}

#[inline(always)]
fn paeth_simd<V: Vectors>(left: u8x16<V>, up: u8x16<V>, corner: u8x16<V>) -> u8x16<V> {
    let (low, high) = (left.min(up), left.max(up));
    let (rise, fall) = (high.saturating_sub(corner), corner.saturating_sub(low));
    let other = rise.simd_le(fall.saturating_sub(rise)).select(low, corner);
    fall.simd_le(rise.saturating_sub(fall)).select(high, other)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::simd::assert_levels_agree;

    #[test]
    fn paeth_is_the_standards_for_all_neighbours() {
        for [left, up, corner, _] in (0..1u32 << 24).map(u32::to_le_bytes) {
            let estimate = i32::from(left) + i32::from(up) - i32::from(corner);
            let nearest =
                [left, up, corner].into_iter().min_by_key(|&n| estimate.abs_diff(n.into()));
            assert_eq!(Some(paeth(left, up, corner)), nearest);
        }
    }

    #[test]
    fn kernel_equals_its_twin_for_any_filters_and_pixel_size() {
        for (step, pixels) in
            [1, 2, 3, 4, 6, 8].into_iter().flat_map(|s| [1, 5, 99].map(|p| (s, p)))
        {
            assert_levels_agree((step, pixels), |simd| {
                let (scratch, mut state, mut all) = (Scratch::default(), 1u32, Vec::new());
                let mut random = || {
                    state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                    (state >> 24) as u8
                };
                let mut strip = Strip::new(step * pixels, step, 99, &scratch).unwrap();
                for count in [ROWS, ROWS, 9, ROWS] {
                    strip.clear();
                    for _ in 0..count {
                        let row: Vec<_> = (0..step * pixels).map(|_| random()).collect();
                        strip.push(random() % 5, &row);
                    }
                    strip.unfilter(simd);
                    (0..count).for_each(|row| all.extend_from_slice(strip.row(row)));
                }
                all
            });
        }
    }
}
