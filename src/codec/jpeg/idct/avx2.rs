//! The transform of two blocks at once, one in each half of a vector.
//!
//! A pass multiplies pairs of frequencies, so its input is four vectors, one for each of [`PAIRS`],
//! which hold that pair for four lines.

use std::arch::x86_64::*;

use super::{
    BlockRow, FIRST_BIAS, FIRST_SHIFT, Quantiser, SECOND_BIAS, SECOND_SHIFT, ZIGZAG, basis,
};
use crate::codec::jpeg::Block;

/// Low with low and high with high, so that a smooth block needs the first two alone.
const PAIRS: [[usize; 2]; 4] = [[0, 2], [1, 3], [4, 6], [5, 7]];

/// For the left and right four columns, each pair of rows, and each eighth of a block in zigzag
/// order: the shuffle that takes from that eighth what the first pass needs, if it has any.
/// The columns are in the order of [`PAIRS`], which is how the second pass wants them.
const GATHERS: [[[Option<[u8; 32]>; 8]; 4]; 2] = {
    let mut gathers = [[[None; 8]; 4]; 2];
    let mut i = 0;
    while i < 64 {
        let (half, pair, line, member) = (i / 32, i / 8 % 4, i / 2 % 4, i % 2);
        let k = ZIGZAG[PAIRS[pair][member]][PAIRS[2 * half + line / 2][line % 2]];
        let mut shuffle = match gathers[half][pair][k / 8] {
            Some(shuffle) => shuffle,
            None => [0x80; 32],
        };
        let (to, from) = (2 * (i % 8), 2 * (k % 8) as u8);
        (shuffle[to], shuffle[to + 1]) = (from, from + 1);
        (shuffle[to + 16], shuffle[to + 17]) = (from, from + 1);
        gathers[half][pair][k / 8] = Some(shuffle);
        i += 1;
    }
    gathers
};

/// All ones for each coefficient outside the first four rows and columns.
const HIGH: Block = {
    let (mut high, mut i) = ([-1; 64], 0);
    while i < 16 {
        high[ZIGZAG[i / 4][i % 4]] = 0;
        i += 1;
    }
    high
};

/// An array of the expression's values for each of the indices. Unlike a loop, it is sure to be
/// unrolled, so that the tables above become constants.
macro_rules! each {
    ($index:ident in [$($value:literal),*] => $body:expr) => {
        [$({ let $index: usize = $value; $body }),*]
    };
}

#[target_feature(enable = "avx2")]
pub fn squares<const SIDE: usize>(
    row: BlockRow<'_>,
    quantiser: &Quantiser,
    out: &mut [u8],
    stride: usize,
) {
    let factors: [__m128i; 8] = bytemuck::cast(quantiser.0);
    let factors = each!(i in [0, 1, 2, 3, 4, 5, 6, 7] => _mm256_broadcastsi128_si256(factors[i]));
    let width = row.count * SIDE;
    assert!(
        stride >= width
            && stride.checked_mul(SIDE).is_some_and(|_| out.len() >= (SIDE - 1) * stride + width)
    );
    let (mut blocks, mut x) = (row.iter(), 0);
    while let Some(left) = blocks.next() {
        let right = blocks.next();
        let rows = two_blocks::<SIDE>(left, right.unwrap_or(left), &factors);
        for (y, samples) in rows.iter().enumerate().take(SIDE) {
            let (from, to) = ((&raw const *samples).cast::<u8>(), y * stride + x);
            // SAFETY: a row has 16 bytes. They go to within `width` of the start of one of the
            // first `SIDE` rows of `out`, which the assertion found there.
            unsafe {
                match right {
                    Some(_) => from.copy_to_nonoverlapping(out.as_mut_ptr().add(to), 2 * SIDE),
                    None => from.copy_to_nonoverlapping(out.as_mut_ptr().add(to), SIDE),
                }
            }
        }
        x += 2 * SIDE;
    }
}

/// The rows of samples, each of which begins with `SIDE` of `left` and then `SIDE` of `right`.
#[inline]
#[target_feature(enable = "avx2")]
fn two_blocks<const SIDE: usize>(
    left: &Block,
    right: &Block,
    factors: &[__m256i; 8],
) -> [__m128i; 8] {
    let (a, b): ([__m256i; 4], [__m256i; 4]) = (bytemuck::cast(*left), bytemuck::cast(*right));
    let high = each!(i in [0, 1, 2, 3] => {
        _mm256_and_si256(_mm256_or_si256(a[i], b[i]), bytemuck::cast::<_, [__m256i; 4]>(HIGH)[i])
    });
    let high =
        _mm256_or_si256(_mm256_or_si256(high[0], high[1]), _mm256_or_si256(high[2], high[3]));
    match _mm256_testz_si256(high, high) {
        0 => transform::<SIDE, false>(left, right, factors),
        _ => transform::<SIDE, true>(left, right, factors),
    }
}

/// `SMOOTH` blocks have no [`HIGH`] coefficient, which saves two thirds of the work.
#[inline]
#[target_feature(enable = "avx2")]
fn transform<const SIDE: usize, const SMOOTH: bool>(
    left: &Block,
    right: &Block,
    factors: &[__m256i; 8],
) -> [__m128i; 8] {
    let (left, right): ([__m128i; 8], [__m128i; 8]) =
        (bytemuck::cast(*left), bytemuck::cast(*right));
    let eighths = each!(i in [0, 1, 2, 3, 4, 5, 6, 7] => {
        _mm256_mullo_epi16(_mm256_set_m128i(right[i], left[i]), factors[i])
    });
    let halves = each!(half in [0, 1] => {
        let pairs = each!(pair in [0, 1, 2, 3] => {
            let mut all = _mm256_setzero_si256();
            each!(i in [0, 1, 2, 3, 4, 5, 6, 7] => if let Some(shuffle) = GATHERS[half][pair][i] {
                all = _mm256_or_si256(all, _mm256_shuffle_epi8(eighths[i], bytemuck::cast(shuffle)));
            });
            all
        });
        pass::<SIDE, SMOOTH, FIRST_SHIFT>(pairs, FIRST_BIAS)
    });
    let [upper, lower] = each!(y in [0, 4] => {
        let [[a, b], [c, d]] = each!(half in [0, 1] => {
            let rows = each!(i in [0, 2] => {
                _mm256_castsi256_ps(_mm256_packs_epi32(halves[half][y + i], halves[half][y + i + 1]))
            });
            [
                _mm256_castps_si256(_mm256_shuffle_ps::<0b10_00_10_00>(rows[0], rows[1])),
                _mm256_castps_si256(_mm256_shuffle_ps::<0b11_01_11_01>(rows[0], rows[1])),
            ]
        });
        four_rows::<SIDE>(pass::<SIDE, SMOOTH, SECOND_SHIFT>([a, b, c, d], SECOND_BIAS))
    });
    each!(y in [0, 1, 2, 3, 4, 5, 6, 7] => if y < 4 { upper[y % 4] } else { lower[y % 4] })
}

/// Transforms four lines of each block. Returns a vector for each sample.
#[inline]
#[target_feature(enable = "avx2")]
fn pass<const SIDE: usize, const SMOOTH: bool, const SHIFT: i32>(
    pairs: [__m256i; 4],
    bias: i32,
) -> [__m256i; 8] {
    let mut samples = [_mm256_setzero_si256(); 8];
    each!(sample in [0, 1, 2, 3] => if sample < SIDE / 2 {
        let terms = each!(pair in [0, 1, 2, 3] => if SMOOTH && pair >= 2 {
            _mm256_setzero_si256()
        } else {
            let weights = each!(i in [0, 1] => const { basis(SIDE) }[sample][PAIRS[pair][i]]);
            _mm256_madd_epi16(pairs[pair], _mm256_set1_epi32(bytemuck::cast(weights)))
        });
        let even = _mm256_add_epi32(_mm256_add_epi32(terms[0], _mm256_set1_epi32(bias)), terms[2]);
        let odd = _mm256_add_epi32(terms[1], terms[3]);
        samples[sample] = _mm256_srai_epi32::<SHIFT>(_mm256_add_epi32(even, odd));
        samples[SIDE - 1 - sample] = _mm256_srai_epi32::<SHIFT>(_mm256_sub_epi32(even, odd));
    });
    samples
}

/// Clamps the columns of four rows to bytes, and turns them into those rows.
#[inline]
#[target_feature(enable = "avx2")]
fn four_rows<const SIDE: usize>(columns: [__m256i; 8]) -> [__m128i; 4] {
    let turn = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    let [left, right] = each!(x in [0, 4] => {
        let words = each!(i in [0, 2] => _mm256_packs_epi32(columns[x + i], columns[x + i + 1]));
        _mm256_shuffle_epi8(_mm256_packus_epi16(words[0], words[1]), _mm256_broadcastsi128_si256(turn))
    });
    let split = |both| [_mm256_castsi256_si128(both), _mm256_extracti128_si256::<1>(both)];
    if SIDE == 8 {
        let [a, b] =
            split(_mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_unpacklo_epi32(left, right)));
        let [c, d] =
            split(_mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_unpackhi_epi32(left, right)));
        return [a, b, c, d];
    }
    let [first, second] = split(left);
    let (a, c) = match SIDE {
        4 => (_mm_unpacklo_epi32(first, second), _mm_unpackhi_epi32(first, second)),
        _ => (_mm_unpacklo_epi16(first, second), _mm_setzero_si128()),
    };
    [a, _mm_srli_si128::<8>(a), c, _mm_srli_si128::<8>(c)]
}
