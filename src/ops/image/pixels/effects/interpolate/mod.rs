//! Bilinear and bicubic warps. The arithmetic is Pillow's, in float64.
//!
//! Each row's points are found first, once for all channels. Those of a shear or a shift lie between
//! pixels along one axis only, and need no taps along the other.

mod kernel;

use super::super::geometry::Interpolation;
use crate::Sample;
use crate::codec::pixels::alpha;
use crate::codec::pixels::planes::{Extents, Planes, PlanesMut};
use crate::sys::Simd;
use crate::sys::simd::with_vectors;
use crate::types::Result;

/// How far a filter's taps reach beyond the image.
const MARGIN: usize = 2;
/// In place of a fraction across, it marks a point that shows the fill.
const OUTSIDE: f64 = -1.0;

/// Fills `to` from `from`, which has 8 bits a sample. `source` gives the point of `from` that a
/// point of `to` shows, and must be `#[inline(always)]`. It must also own its terms: behind a
/// reference they are read again for each point, and the loop is not vectorised.
pub(super) fn warp(
    mut from: PlanesMut<'_>,
    to: &mut PlanesMut<'_>,
    source: impl Fn((f64, f64)) -> (f64, f64) + Copy,
    interpolation: Interpolation,
    fill: [u16; 4],
    sample: &Sample<'_>,
) -> Result<()> {
    alpha::premultiply(&mut from);
    let Extents { height, width, .. } = from.extents;
    let extents =
        Extents { height: height + 2 * MARGIN, width: width + 2 * MARGIN, ..from.extents };
    let mut loan = sample.scratch.lend(extents.padded_bytes())?;
    let mut padded = PlanesMut::padded(extents, loan.bytes());
    add_margin(from.view(), &mut padded);
    let (from, fill) = (padded.view(), fill.map(|fill| fill as u8));
    let (scratch, simd, len) = (sample.scratch, sample.simd, to.extents.width);
    let (offsets, across, down) =
        (scratch.zeroed(len)?, scratch.zeroed(len)?, scratch.zeroed(len)?);
    for y in 0..to.extents.height {
        let between = simd.vectorised(
            #[inline(always)]
            || find_points(from, source, y, offsets, across, down),
        );
        let row = Row { from, fill, y, offsets, across, down };
        match (interpolation == Interpolation::Bicubic, between) {
            (_, [false, false]) => row.filter::<1, 1>(to, simd),
            (false, [true, false]) => row.filter::<2, 1>(to, simd),
            (false, [false, true]) => row.filter::<1, 2>(to, simd),
            (false, [true, true]) => row.filter::<2, 2>(to, simd),
            (true, [true, false]) => row.filter::<4, 1>(to, simd),
            (true, [false, true]) => row.filter::<1, 4>(to, simd),
            (true, [true, true]) => row.filter::<4, 4>(to, simd),
        }
    }
    alpha::unpremultiply(to);
    Ok(())
}

/// Copies `from`, repeating its edges on all sides.
fn add_margin(from: Planes<'_>, planes: &mut PlanesMut<'_>) {
    let Extents { channels, height, width, .. } = from.extents;
    for channel in 0..channels {
        for y in 0..planes.extents.height {
            let row = from.row(channel, y.saturating_sub(MARGIN).min(height - 1));
            let to = planes.row(channel, y);
            to[..MARGIN].fill(row[0]);
            to[MARGIN..][..width].copy_from_slice(row);
            to[MARGIN + width..][..MARGIN].fill(row[width - 1]);
        }
    }
}

/// Fills in the points of a [`Row`], and says whether any lies between pixels: across, and down.
#[inline(always)]
fn find_points(
    from: Planes<'_>,
    source: impl Fn((f64, f64)) -> (f64, f64),
    y: usize,
    offsets: &mut [usize],
    across: &mut [f64],
    down: &mut [f64],
) -> [bool; 2] {
    let [right, bottom] =
        [from.extents.width, from.extents.height].map(|side| (side - 2 * MARGIN) as f64);
    let (stride, first) = (from.stride as f64, (MARGIN * from.stride + MARGIN) as f64);
    for (x, (across, down)) in across.iter_mut().zip(down.iter_mut()).enumerate() {
        (*across, *down) = source((f64::from(x as i32) + 0.5, y as f64 + 0.5));
    }
    let (mut bits_across, mut bits_down) = (0, 0);
    for ((offset, across), down) in offsets.iter_mut().zip(across).zip(down) {
        let (u, v) = (*across, *down);
        let inside = (u >= 0.0) & (u < right) & (v >= 0.0) & (v < bottom);
        let (u, v) = if inside { (u - 0.5, v - 0.5) } else { (0.0, 0.0) };
        let (left, top) = (u.floor(), v.floor());
        *offset = to_index(top * stride + left + first);
        (*across, *down) = (if inside { u - left } else { OUTSIDE }, v - top);
        bits_across |= (u - left).to_bits();
        bits_down |= (v - top).to_bits();
    }
    [bits_across != 0, bits_down != 0]
}

/// One row of the result, and the points of the source that it shows.
struct Row<'r> {
    from: Planes<'r>,
    fill: [u8; 4],
    y: usize,
    /// The pixel whose centre is next above and to the left of each point.
    offsets: &'r [usize],
    /// How far the point lies beyond that centre.
    across: &'r [f64],
    down: &'r [f64],
}

impl Row<'_> {
    /// Computes the row from `COLUMNS` by `ROWS` taps: 1, 2 or 4 each.
    fn filter<const COLUMNS: usize, const ROWS: usize>(&self, to: &mut PlanesMut<'_>, simd: Simd) {
        if let Some(vectors) = simd.vectors().filter(|_| self.offsets.len() >= kernel::MAX_LANES) {
            return with_vectors!(vectors, |v| kernel::filter::<_, COLUMNS, ROWS>(v, self, to));
        }
        for channel in 0..to.extents.channels {
            for (x, to) in to.row(channel, self.y).iter_mut().enumerate() {
                *to = self.level::<COLUMNS, ROWS>(channel, x);
            }
        }
    }

    /// How far the first tap lies before a point's offset.
    #[inline(always)]
    fn lead(&self, columns: usize, rows: usize) -> usize {
        rows / 4 * self.from.stride + columns / 4
    }

    #[inline(always)]
    fn level<const COLUMNS: usize, const ROWS: usize>(&self, channel: usize, x: usize) -> u8 {
        if self.across[x] == OUTSIDE {
            return self.fill[channel];
        }
        let taps = &self.from.data[channel][self.offsets[x] - self.lead(COLUMNS, ROWS)..];
        let column: [f64; ROWS] = std::array::from_fn(|row| {
            let taps = &taps[row * self.from.stride..][..COLUMNS];
            filter::<COLUMNS>(std::array::from_fn(|tap| taps[tap].into()), self.across[x])
        });
        filter(column, self.down[x]) as u8
    }
}

/// A line through two levels, or a cubic through four. That has a = -1, unlike a resize's.
#[inline(always)]
fn filter<const TAPS: usize>(levels: [f64; TAPS], t: f64) -> f64 {
    match levels[..] {
        [a, b] => a + (b - a) * t,
        [a, b, c, d] => b + t * (c - a + t * (2.0 * (a - b) + c - d + t * (b - a - c + d))),
        _ => levels[0],
    }
}

/// A whole number that is not negative, as an integer. Unlike `as`, this vectorises.
#[inline(always)]
pub(super) fn to_index(number: f64) -> usize {
    ((number + (1u64 << 52) as f64).to_bits() & ((1 << 52) - 1)) as usize
}
