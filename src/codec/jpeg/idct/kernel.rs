//! The SIMD kernel of the transform. It takes one block for each 128 bits of a vector.
//!
//! A pass multiplies pairs of frequencies, so its input is four vectors, one for each pair,
//! which hold that pair for four lines.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u16x8, u32x4};

use super::{
    BlockRow, FIRST_BIAS, FIRST_SHIFT, Quantiser, SECOND_BIAS, SECOND_SHIFT, ZIGZAG, basis,
};
use crate::codec::jpeg::Block;
use crate::sys::simd::{Vectors, arrange_pairs};

/// The pairs of a full block and of a smooth one. In the first, mirrored samples share the products
/// of the even pairs. The second has low with low, so that it needs the first two pairs alone.
const PAIRS: [[[usize; 2]; 4]; 2] =
    [[[0, 4], [1, 3], [2, 6], [5, 7]], [[0, 2], [1, 3], [4, 6], [5, 7]]];
const GATHERS: [Gathers; 2] = [gathers(PAIRS[0]), gathers(PAIRS[1])];

/// For the left and right four columns, each pair of rows, and each eighth of a block in zigzag
/// order: the shuffle that takes from that eighth what the first pass needs, if it has any.
/// The columns are in the order of the pairs, which is how the second pass wants them.
type Gathers = [[[Option<[u8; 16]>; 8]; 4]; 2];

const fn gathers(pairs: [[usize; 2]; 4]) -> Gathers {
    let mut gathers = [[[None; 8]; 4]; 2];
    let mut i = 0;
    while i < 64 {
        let (half, pair, line, member) = (i / 32, i / 8 % 4, i / 2 % 4, i % 2);
        let k = ZIGZAG[pairs[pair][member]][pairs[2 * half + line / 2][line % 2]];
        let mut shuffle = match gathers[half][pair][k / 8] {
            Some(shuffle) => shuffle,
            None => [0x80; 16],
        };
        let (to, from) = (2 * (i % 8), 2 * (k % 8) as u8);
        (shuffle[to], shuffle[to + 1]) = (from, from + 1);
        gathers[half][pair][k / 8] = Some(shuffle);
        i += 1;
    }
    while i > 0 {
        i -= 1;
        if let Some(shuffle) = &mut gathers[i / 32][i / 8 % 4][i % 8] {
            arrange_pairs::<2>(shuffle);
        }
    }
    gathers
}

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

#[inline(always)]
pub fn squares<V: Vectors, const SIDE: usize>(
    v: V,
    row: BlockRow<'_>,
    quantiser: &Quantiser,
    out: &mut [u8],
    stride: usize,
) {
    let factors =
        each!(i in [0, 1, 2, 3, 4, 5, 6, 7] => v.repeat(eighth(&quantiser.0, i)).bitcast());
    // This has the compiler align the stack, so that no vector that it keeps there spans two lines.
    let factors = std::hint::black_box(&factors);
    let width = row.count * SIDE;
    assert!(
        stride >= width
            && stride.checked_mul(SIDE).is_some_and(|_| out.len() >= (SIDE - 1) * stride + width)
    );
    let (mut blocks, mut x) = (row.iter(), 0);
    while let Some(left) = blocks.next() {
        let right = if V::BLOCKS == 2 { blocks.next() } else { None };
        let both = [left, right.unwrap_or(left)];
        let rows = match is_smooth(v, both) {
            true => transform::<V, SIDE, true>(v, both, factors),
            false => transform::<V, SIDE, false>(v, both, factors),
        };
        each!(y in [0, 1, 2, 3, 4, 5, 6, 7] => if y < SIDE {
            let (from, to) = (rows[y].as_ptr(), y * stride + x);
            // SAFETY: a row has 16 bytes. They go to within `width` of the start of one of the
            // first `SIDE` rows of `out`, which the assertion found there.
            unsafe {
                match right {
                    Some(_) => from.copy_to_nonoverlapping(out.as_mut_ptr().add(to), 2 * SIDE),
                    None => from.copy_to_nonoverlapping(out.as_mut_ptr().add(to), SIDE),
                }
            }
        });
        x += V::BLOCKS * SIDE;
    }
}

#[inline(always)]
fn eighth(block: &Block, index: usize) -> &[u8; 16] {
    &bytemuck::cast_ref::<_, [[u8; 16]; 8]>(block)[index]
}

/// Whether the blocks have no [`HIGH`] coefficient, which saves two thirds of the work.
#[inline(always)]
fn is_smooth<V: Vectors>(v: V, [left, right]: [&Block; 2]) -> bool {
    let mut high: V::i32s = v.splat(0);
    each!(i in [0, 1, 2, 3, 4, 5, 6, 7] => if i.is_multiple_of(V::BLOCKS) {
        let either = v.load::<V::i32s>(&left[8 * i..]) | v.load::<V::i32s>(&right[8 * i..]);
        high |= either & v.load::<V::i32s>(&HIGH[8 * i..]);
    });
    high.simd_eq(0).all_true()
}

/// The rows of samples, each of which begins with `SIDE` of each block.
#[inline(always)]
fn transform<V: Vectors, const SIDE: usize, const SMOOTH: bool>(
    v: V,
    blocks: [&Block; 2],
    factors: &[V::i16s; 8],
) -> [u8x16<V>; 8] {
    let eighths = each!(i in [0, 1, 2, 3, 4, 5, 6, 7] => {
        (v.load_blocks(|block| eighth(blocks[block], i)).bitcast::<V::i16s>() * factors[i]).to_bytes()
    });
    // For each half, the columns of two rows at a time.
    let halves = each!(half in [0, 1] => {
        let pairs = each!(pair in [0, 1, 2, 3] => {
            let mut all: V::u8s = v.splat(0);
            each!(i in [0, 1, 2, 3, 4, 5, 6, 7] => if let Some(shuffle) = &GATHERS[SMOOTH as usize][half][pair][i] {
                all |= v.shuffle(eighths[i], v.repeat(shuffle));
            });
            all.bitcast()
        });
        let rows = pass::<V, SIDE, SMOOTH>(v, pairs, FIRST_BIAS, FIRST_SHIFT);
        each!(y in [0, 2, 4, 6] => v.pack_i16(rows[y], rows[y + 1]).bitcast())
    });
    let [upper, lower] = each!(y in [0, 2] => {
        let [[a, b], [c, d]] = each!(half in [0, 1] => v.unzip(halves[half][y], halves[half][y + 1]));
        let pairs = [v.pair_halves(a), v.pair_halves(b), v.pair_halves(c), v.pair_halves(d)];
        four_rows::<V, SIDE>(v, pass::<V, SIDE, SMOOTH>(v, pairs, SECOND_BIAS, SECOND_SHIFT))
    });
    each!(y in [0, 1, 2, 3, 4, 5, 6, 7] => if y < 4 { upper[y % 4] } else { lower[y % 4] })
}

/// Transforms four lines of each block. Returns a vector for each sample.
#[inline(always)]
fn pass<V: Vectors, const SIDE: usize, const SMOOTH: bool>(
    v: V,
    pairs: [V::i16s; 4],
    bias: i32,
    shift: i32,
) -> [V::i32s; 8] {
    let mut samples = [v.splat(0); 8];
    macro_rules! add_dot {
        ($sums:expr, $sample:expr, $pair:expr) => {{
            let frequencies = PAIRS[SMOOTH as usize][$pair];
            let weights = each!(i in [0, 1] => const { basis(SIDE) }[$sample][frequencies[i]]);
            v.add_dot($sums, pairs[$pair], v.splat_pair_i16(weights))
        }};
    }
    each!(sample in [0, 1, 2, 3] => if sample < SIDE / 2 {
        let (zero, bias): (V::i32s, V::i32s) = (v.splat(0), v.splat(bias));
        let even = match (SMOOTH, sample) {
            (true, _) => add_dot!(bias, sample, 0),
            (false, 0 | 1) => add_dot!(bias, sample, 0) + add_dot!(zero, sample, 2),
            (false, _) => add_dot!(bias, 3 - sample, 0) - add_dot!(zero, 3 - sample, 2),
        };
        let odd = add_dot!(zero, sample, 1);
        let odd = if SMOOTH { odd } else { add_dot!(odd, sample, 3) };
        samples[sample] = (even + odd) >> shift as u32;
        samples[SIDE - 1 - sample] = (even - odd) >> shift as u32;
    });
    samples
}

/// Clamps the columns of four rows to bytes, and turns them into those rows.
#[inline(always)]
fn four_rows<V: Vectors, const SIDE: usize>(v: V, columns: [V::i32s; 8]) -> [u8x16<V>; 4] {
    let turn = v.repeat(&[0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]);
    let [left, right] = each!(x in [0, 4] => {
        let words = each!(i in [0, 2] => v.pack_i16(columns[x + i], columns[x + i + 1]));
        v.shuffle(v.pack_u8(words[0], words[1]), turn)
    });
    // Two rows in each of these, unless they are whole rows of two blocks.
    let (upper, lower) = if SIDE == 8 {
        let [upper, lower] = v.zip::<4>(left, right);
        if V::BLOCKS == 2 {
            let (upper, lower) = (v.in_order(upper), v.in_order(lower));
            return [v.block(upper, 0), v.block(upper, 1), v.block(lower, 0), v.block(lower, 1)];
        }
        (v.block(upper, 0), v.block(lower, 0))
    } else {
        let (first, second) = (v.block(left, 0), v.block(left, V::BLOCKS - 1));
        if SIDE == 4 {
            let (upper, lower) =
                first.bitcast::<u32x4<V>>().interleave(second.bitcast::<u32x4<V>>());
            (upper.to_bytes(), lower.to_bytes())
        } else {
            (first.bitcast::<u16x8<V>>().zip_low(second.bitcast::<u16x8<V>>()).to_bytes(), first)
        }
    };
    [upper, upper.slide::<8>(upper), lower, lower.slide::<8>(lower)]
}
