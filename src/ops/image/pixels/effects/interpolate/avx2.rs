//! The filters in float32, eight pixels at a time.
//!
//! A level is rounded down, so float32 gives float64's unless the sum is very near a whole number.
//! Where all taps are alike, it is that number. The few others are computed again by the plain code.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::Row;
use crate::codec::pixels::planes::PlanesMut;

pub(super) const LANES: usize = 8;

/// A bound on a sum's error. In units of 2^-24, an axis's weights are off by under 10 in all, and
/// add up to at most 1.5 without their signs. That makes 2 * 10 * 1.5 * 255, and the eight additions
/// make 3,600 more.
const ERROR: f32 = 1.0 / 1024.0;

/// The row must have at least [`LANES`] pixels.
#[target_feature(enable = "avx2,fma")]
pub(super) fn filter<const COLUMNS: usize, const ROWS: usize>(
    row: &Row<'_>,
    to: &mut PlanesMut<'_>,
) {
    let (width, stride, lead) = (row.offsets.len(), row.from.stride, row.lead(COLUMNS, ROWS));
    let (channels, plane_len) = (to.extents.channels, to.extents.height * to.stride);
    let to = to.rows_from(0, row.y);
    let shortest = row.from.data[..channels].iter().map(|plane| plane.len()).min();
    let last = shortest.and_then(|len| len.checked_sub((ROWS - 1) * stride + 4));
    let last = last.expect("planes have a margin, and slack");
    for x in (0..width).step_by(LANES) {
        let x = x.min(width - LANES);
        let (across, down) = (narrow(&row.across[x..]), narrow(&row.down[x..]));
        let outside = _mm256_movemask_ps(across);
        if outside == 0xff {
            for channel in 0..channels {
                to[channel * plane_len + x..][..LANES].fill(row.fill[channel]);
            }
            continue;
        }
        let offsets = &row.offsets[x..][..LANES];
        let offsets: [_; LANES] = std::array::from_fn(|lane| (offsets[lane] - lead).min(last));
        let gaps = (1..LANES).fold(0, |gaps, lane| gaps | (offsets[lane] ^ (offsets[0] + lane)));
        let are_neighbours = gaps == 0 && offsets[0] + 12 <= last;
        let weights = (weights::<COLUMNS>(across), weights::<ROWS>(down));
        for channel in 0..channels {
            let mut taps = [_mm256_setzero_si256(); ROWS];
            for (number, taps) in taps.iter_mut().enumerate() {
                // SAFETY: no offset is over `last`, which leaves four bytes in the last row. The
                // first of neighbours leaves twelve more.
                *taps = unsafe {
                    let from = row.from.data[channel].as_ptr().add(number * stride);
                    match are_neighbours {
                        true => fetch_neighbours(from.add(offsets[0])),
                        false => fetch(from, offsets),
                    }
                };
            }
            let (levels, doubtful) = levels(taps, weights);
            let fill = _mm256_castsi256_ps(_mm256_set1_epi32(row.fill[channel].into()));
            let levels = _mm256_blendv_ps(_mm256_castsi256_ps(levels), fill, across);
            let to = &mut to[channel * plane_len + x..][..LANES];
            to.copy_from_slice(&to_bytes(_mm256_castps_si256(levels)));
            if doubtful & !outside != 0 {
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
    mut lanes: i32,
    to: &mut [u8],
) {
    while lanes != 0 {
        let lane = lanes.trailing_zeros() as usize;
        to[lane] = row.level::<COLUMNS, ROWS>(channel, x + lane);
        lanes &= lanes - 1;
    }
}

/// The levels before they are clamped, and a bit for each that may be wrong.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn levels<const COLUMNS: usize, const ROWS: usize>(
    taps: [__m256i; ROWS],
    (across, down): ([__m256; COLUMNS], [__m256; ROWS]),
) -> (__m256i, i32) {
    // Each lane's bytes, rearranged.
    let pick = |from, bytes: u32| {
        let lanes = [0, 4, 8, 12, 0, 4, 8, 12].map(|first: u32| bytes + first * 0x0101_0101);
        _mm256_shuffle_epi8(from, cast(lanes))
    };
    let first = pick(taps[0], 0);
    let (mut sum, mut unlike) = (_mm256_setzero_ps(), _mm256_setzero_si256());
    for row in 0..ROWS {
        let level = |tap: usize| _mm256_cvtepi32_ps(pick(taps[row], 0x8080_8000 + tap as u32));
        let mut line = if COLUMNS == 1 { level(0) } else { _mm256_mul_ps(level(0), across[0]) };
        for (tap, &weight) in across.iter().enumerate().skip(1) {
            line = _mm256_fmadd_ps(level(tap), weight, line);
        }
        sum = if ROWS == 1 { line } else { _mm256_fmadd_ps(line, down[row], sum) };
        unlike = _mm256_or_si256(unlike, _mm256_xor_si256(taps[row], first));
    }
    let used = _mm256_set1_epi32((u32::MAX >> (32 - 8 * COLUMNS)) as i32);
    let flat = _mm256_cmpeq_epi32(_mm256_and_si256(unlike, used), _mm256_setzero_si256());
    let rounded = |error| _mm256_cvttps_epi32(_mm256_add_ps(sum, _mm256_set1_ps(error)));
    let (most, least) = (rounded(ERROR), rounded(-ERROR));
    let sure = _mm256_or_si256(flat, _mm256_cmpeq_epi32(most, least));
    (most, _mm256_movemask_ps(_mm256_castsi256_ps(sure)) ^ 0xff)
}

/// The weights of the taps, for points that lie `t` beyond a pixel's centre.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn weights<const TAPS: usize>(t: __m256) -> [__m256; TAPS] {
    let rest = _mm256_sub_ps(_mm256_set1_ps(1.0), t);
    let dip = _mm256_fnmadd_ps(t, rest, _mm256_setzero_ps());
    let (first, last) = (_mm256_mul_ps(dip, rest), _mm256_mul_ps(dip, t));
    let cubic = [first, _mm256_sub_ps(rest, first), _mm256_sub_ps(t, last), last];
    let mut weights = [rest; TAPS];
    weights.copy_from_slice(&if TAPS == 4 { cubic } else { [rest, t, t, t] }[..TAPS]);
    weights
}

/// Four bytes from each offset. A gather would be slower on most processors.
///
/// # Safety
///
/// Those bytes must be readable.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn fetch(from: *const u8, offsets: [usize; LANES]) -> __m256i {
    // SAFETY: the caller's promise.
    let four = |lane: usize| unsafe { from.add(offsets[lane]).cast::<i32>().read_unaligned() };
    let pair = |lane| {
        _mm256_blend_epi32::<0xaa>(_mm256_set1_epi32(four(lane)), _mm256_set1_epi32(four(lane + 1)))
    };
    let half = |lane| _mm256_blend_epi32::<0xcc>(pair(lane), pair(lane + 2));
    _mm256_blend_epi32::<0xf0>(half(0), half(4))
}

/// Four bytes from each of eight offsets in a row, as a shift or a shear across has them.
///
/// # Safety
///
/// Sixteen bytes must be readable.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn fetch_neighbours(from: *const u8) -> __m256i {
    const BYTES: [u8; 32] = {
        let (mut bytes, mut at) = ([0; 32], 0);
        while at < 32 {
            bytes[at] = (at / 4 + at % 4) as u8;
            at += 1;
        }
        bytes
    };
    // SAFETY: the caller's promise.
    let bytes = unsafe { _mm_loadu_si128(from.cast()) };
    _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bytes), cast(BYTES))
}

#[inline]
#[target_feature(enable = "avx2")]
fn narrow(numbers: &[f64]) -> __m256 {
    let [low, high]: [__m256d; 2] = cast::<[f64; LANES], _>(numbers[..LANES].try_into().unwrap());
    _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low))
}

/// Clamps each level to a byte.
#[inline]
#[target_feature(enable = "avx2")]
fn to_bytes(levels: __m256i) -> [u8; LANES] {
    let words =
        _mm_packs_epi32(_mm256_castsi256_si128(levels), _mm256_extracti128_si256::<1>(levels));
    _mm_cvtsi128_si64(_mm_packus_epi16(words, words)).to_ne_bytes()
}
