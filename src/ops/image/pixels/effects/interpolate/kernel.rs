//! The SIMD kernel of the filters, in float32.
//!
//! A level is rounded down, so float32 gives float64's unless the sum is very near a whole number.
//! Where all taps are alike, it is that number. The few others are computed again by the plain code.

use fearless_simd::i32x4;
use fearless_simd::prelude::*;

use super::Row;
use crate::codec::pixels::planes::PlanesMut;
use crate::sys::simd::Vectors;

/// The pixels in a vector, at the widest level.
pub(super) const MAX_LANES: usize = 8;

/// A bound on a sum's error. In units of 2^-24, an axis's weights are off by under 10 in all, and
/// add up to at most 1.5 without their signs. That makes 2 * 10 * 1.5 * 255. The eight additions
/// make 3,600 more, and products that are not fused 1,200.
const ERROR: f32 = 1.0 / 1024.0;

/// The shuffle for four bytes from each of the offsets in a row, as a shift or a shear across has.
const NEIGHBOURS: [u8; 4 * MAX_LANES] = {
    let (mut bytes, mut at) = ([0; 4 * MAX_LANES], 0);
    while at < bytes.len() {
        bytes[at] = (at / 4 + at % 4) as u8;
        at += 1;
    }
    bytes
};

/// The row must have at least [`MAX_LANES`] pixels.
#[inline(always)]
pub(super) fn filter<V: Vectors, const COLUMNS: usize, const ROWS: usize>(
    v: V,
    row: &Row<'_>,
    to: &mut PlanesMut<'_>,
) {
    let (width, stride, lead) = (row.offsets.len(), row.from.stride, row.lead(COLUMNS, ROWS));
    let (channels, plane_len) = (to.extents.channels, to.extents.height * to.stride);
    let (to, lanes) = (to.rows_from(0, row.y), V::BYTES / 4);
    let shortest = row.from.data[..channels].iter().map(|plane| plane.len()).min();
    let last = shortest.and_then(|len| len.checked_sub((ROWS - 1) * stride + 4));
    let last = last.expect("planes have a margin, and slack");
    // The top bit is set if any first tap lies before the plane, or beyond `last`.
    let beyond = row.offsets.iter().map(|offset| offset.wrapping_sub(lead));
    let beyond = beyond.fold(0, |bits, first| bits | first | last.wrapping_sub(first));
    assert!(beyond.cast_signed() >= 0, "the margin holds every tap");
    // This has the compiler align the stack, so that no vector that it keeps there spans two lines.
    let neighbours: V::u8s = std::hint::black_box(v.load(&NEIGHBOURS));
    for x in (0..width).step_by(lanes) {
        let x = x.min(width - lanes);
        let (across, down) = (narrow(v, &row.across[x..]), narrow(v, &row.down[x..]));
        let is_outside = across.bitcast::<V::i32s>().simd_lt(0);
        let inside = is_outside.to_bitmask() ^ ((1 << lanes) - 1);
        if inside == 0 {
            for channel in 0..channels {
                to[channel * plane_len + x..][..lanes].fill(row.fill[channel]);
            }
            continue;
        }
        let offsets = &row.offsets[x..][..lanes];
        let first = offsets[0];
        let gaps = (1..lanes).fold(0, |gaps, lane| gaps | (offsets[lane] ^ (first + lane)));
        let are_neighbours = gaps == 0 && first - lead + 12 <= last;
        let weights = (weights::<V, COLUMNS>(v, across), weights::<V, ROWS>(v, down));
        for channel in 0..channels {
            let mut taps: [V::u8s; ROWS] = [v.splat(0); ROWS];
            for (number, taps) in taps.iter_mut().enumerate() {
                // SAFETY: no first tap lies beyond `last`, which leaves four bytes in the last row.
                // That of the first of neighbours leaves twelve more.
                *taps = unsafe {
                    let from =
                        row.from.data[channel].as_ptr().add(number * stride).wrapping_sub(lead);
                    // A gather instruction would be slower on most processors.
                    let four = |lane: usize| {
                        from.wrapping_add(offsets[lane]).cast::<u32>().read_unaligned()
                    };
                    match are_neighbours {
                        true => v.shuffle(v.repeat(&*from.wrapping_add(first).cast()), neighbours),
                        false => V::u32s::from_fn(v, four).to_bytes(),
                    }
                };
            }
            let (levels, is_doubtful) = levels(v, taps, weights);
            let levels = is_outside.select(v.splat::<V::i32s>(row.fill[channel].into()), levels);
            let [left, right] =
                [v.block(levels.to_bytes(), 0), v.block(levels.to_bytes(), V::BLOCKS - 1)];
            let words =
                V::i16s::block_splat(left.bitcast::<i32x4<V>>().saturating_narrow(right.bitcast()));
            let to = &mut to[channel * plane_len + x..][..lanes];
            to.copy_from_slice(&v.pack_u8(words, words).as_slice()[..lanes]);
            let doubtful = inside & is_doubtful.to_bitmask();
            if doubtful != 0 {
                settle::<COLUMNS, ROWS>(row, channel, x, doubtful, to);
            }
        }
    }
}

/// Computes the levels that have a bit in `lanes` exactly.
#[cold]
#[inline(never)]
fn settle<const COLUMNS: usize, const ROWS: usize>(
    row: &Row<'_>,
    channel: usize,
    x: usize,
    mut lanes: u64,
    to: &mut [u8],
) {
    while lanes != 0 {
        let lane = lanes.trailing_zeros() as usize;
        to[lane] = row.level::<COLUMNS, ROWS>(channel, x + lane);
        lanes &= lanes - 1;
    }
}

/// The levels before they are clamped, and which of them may be wrong.
#[inline(always)]
fn levels<V: Vectors, const COLUMNS: usize, const ROWS: usize>(
    v: V,
    taps: [V::u8s; ROWS],
    (across, down): ([V::f32s; COLUMNS], [V::f32s; ROWS]),
) -> (V::i32s, V::mask32s) {
    let first = pick(v, taps[0], 0);
    let (mut sum, mut unlike): (V::f32s, V::i32s) = (v.splat(0.0), v.splat(0));
    for row in 0..ROWS {
        let mut line: V::f32s = pick(v, taps[row], 0x8080_8000).to_float();
        if COLUMNS > 1 {
            line *= across[0];
        }
        for (tap, &weight) in across.iter().enumerate().skip(1) {
            let level: V::f32s = pick(v, taps[row], 0x8080_8000 + tap as u32).to_float();
            line = level.mul_add(weight, line);
        }
        sum = match row {
            _ if ROWS == 1 => line,
            0 => line * down[0],
            _ => line.mul_add(down[row], sum),
        };
        unlike |= taps[row].bitcast::<V::i32s>() ^ first;
    }
    let unlike = unlike & (u32::MAX >> (32 - 8 * COLUMNS)) as i32;
    let (most, least): (V::i32s, V::i32s) = ((sum + ERROR).to_int(), (sum - ERROR).to_int());
    (most, ((least - most) & (unlike | -unlike)).simd_lt(0))
}

/// Shuffles the four bytes of each lane by these four indices.
#[inline(always)]
fn pick<V: Vectors>(v: V, from: V::u8s, indices: u32) -> V::i32s {
    let starts: V::u32s = v.load(&[[0u32, 0x0404_0404, 0x0808_0808, 0x0c0c_0c0c]; 2]);
    v.shuffle(from, (starts + indices).to_bytes()).bitcast()
}

/// The weights of the taps, for points that lie `t` beyond a pixel's centre.
#[inline(always)]
fn weights<V: Vectors, const TAPS: usize>(v: V, t: V::f32s) -> [V::f32s; TAPS] {
    let rest = v.splat::<V::f32s>(1.0) - t;
    let dip = t * (t - 1.0);
    let (first, last) = (dip * rest, dip * t);
    let cubic = [first, rest - first, t - last, last];
    let mut weights = [rest; TAPS];
    weights.copy_from_slice(&if TAPS == 4 { cubic } else { [rest, t, t, t] }[..TAPS]);
    weights
}

#[inline(always)]
fn narrow<V: Vectors>(v: V, numbers: &[f64]) -> V::f32s {
    let numbers = &numbers[..V::BYTES / 4];
    v.load::<V::f64s>(numbers).narrow(v.load(&numbers[V::BYTES / 8..]))
}
