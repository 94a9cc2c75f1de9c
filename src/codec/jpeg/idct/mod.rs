//! From quantised coefficients to samples, at full or reduced size.
//!
//! Pillow's transform (Loeffler, Ligtenberg and Moschytz, with 13-bit constants) rounds only at the
//! end of each pass, so a pass is exactly a product with the integer matrix [`BASIS`]. Values that
//! no picture has wrap in a product or sum, and saturate after a pass, alike at every level.

mod kernel;

use super::Block;
use crate::sys::Simd;
use crate::sys::simd::with_vectors;

/// The weight of each frequency in the first four samples. The other four mirror them, with the
/// odd frequencies negated.
const BASIS: [[i16; 8]; 4] = [
    [8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260],
    [8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436],
    [8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633],
    [8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363],
];

/// The pass down the columns keeps two bits of fraction.
const FIRST_SHIFT: i32 = 11;
const FIRST_BIAS: i32 = 1 << (FIRST_SHIFT - 1);
/// The pass along the rows also adds the 128 that the writer took off.
const SECOND_SHIFT: i32 = 18;
const SECOND_BIAS: i32 = (1 << (SECOND_SHIFT - 1)) + (128 << SECOND_SHIFT);

/// The index in zigzag order of the coefficient at each row and column.
const ZIGZAG: [[usize; 8]; 8] = [
    [0, 1, 5, 6, 14, 15, 27, 28],
    [2, 4, 7, 13, 16, 26, 29, 42],
    [3, 8, 12, 17, 25, 30, 41, 43],
    [9, 11, 18, 24, 31, 40, 44, 53],
    [10, 19, 23, 32, 39, 45, 52, 54],
    [20, 22, 33, 38, 46, 51, 55, 60],
    [21, 34, 37, 47, 50, 56, 59, 61],
    [35, 36, 48, 49, 57, 58, 62, 63],
];

/// [`BASIS`] for `side` samples, each the mean of those that it replaces.
const fn basis(side: usize) -> [[i16; 8]; 4] {
    let (mut means, merged) = ([[0; 8]; 4], 8 / side);
    let mut i = 0;
    while i < side / 2 * 8 {
        let (sample, frequency) = (i / 8, i % 8);
        let (mut sum, mut j) = (0, 0);
        while j < merged {
            sum += BASIS[sample * merged + j][frequency] as i32;
            j += 1;
        }
        means[sample][frequency] = (sum / merged as i32) as i16;
        i += 1;
    }
    means
}

/// A quantisation table, in zigzag order.
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct Quantiser(Block);

impl Quantiser {
    pub fn new(zigzag: &[u16; 64]) -> Self {
        Self(zigzag.map(|factor| factor as i16))
    }
}

/// Blocks that lie side by side in the image, taken from a run of MCUs.
#[derive(Clone, Copy)]
pub struct BlockRow<'b> {
    /// Begins with the first of them.
    pub blocks: &'b [Block],
    /// How many are consecutive in each MCU, which has `mcu_len` blocks.
    pub per_mcu: usize,
    pub mcu_len: usize,
    pub count: usize,
}

impl<'b> BlockRow<'b> {
    #[inline(always)]
    fn iter(self) -> impl Iterator<Item = &'b Block> {
        let (mut offset, mut left) = (0, self.per_mcu);
        (0..self.count).map(move |_| {
            let block = &self.blocks[offset];
            (offset, left) = match left {
                1 => (offset + 1 + self.mcu_len - self.per_mcu, self.per_mcu),
                _ => (offset + 1, left - 1),
            };
            block
        })
    }
}

/// Writes each block as a square of `side` samples (8, 4, 2 or 1), from the start of `out` on.
pub fn transform(
    row: BlockRow<'_>,
    quantiser: &Quantiser,
    side: usize,
    out: &mut [u8],
    stride: usize,
    simd: Simd,
) {
    match side {
        8 => squares::<8>(row, quantiser, out, stride, simd),
        4 => squares::<4>(row, quantiser, out, stride, simd),
        2 => squares::<2>(row, quantiser, out, stride, simd),
        _ => {
            for (out, block) in out.iter_mut().zip(row.iter()) {
                let dc = i32::from(block[0].wrapping_mul(quantiser.0[0]));
                *out = (((dc + 4) >> 3) + 128).clamp(0, 255) as u8;
            }
        }
    }
}

fn squares<const SIDE: usize>(
    row: BlockRow<'_>,
    quantiser: &Quantiser,
    out: &mut [u8],
    stride: usize,
    simd: Simd,
) {
    match simd.vectors() {
        Some(vectors) => {
            with_vectors!(vectors, |v| kernel::squares::<_, SIDE>(v, row, quantiser, out, stride));
        }
        None => {
            for (i, block) in row.iter().enumerate() {
                square::<SIDE>(block, quantiser, &mut out[i * SIDE..], stride);
            }
        }
    }
}

fn square<const SIDE: usize>(block: &Block, quantiser: &Quantiser, out: &mut [u8], stride: usize) {
    let scaled: Block = std::array::from_fn(|k| block[k].wrapping_mul(quantiser.0[k]));
    let rows = pass::<SIDE>(&ZIGZAG.map(|row| row.map(|k| scaled[k])), FIRST_BIAS, FIRST_SHIFT);
    let turned = std::array::from_fn(|x| std::array::from_fn(|y| rows[y][x]));
    let columns = pass::<SIDE>(&turned, SECOND_BIAS, SECOND_SHIFT);
    for y in 0..SIDE {
        for (out, column) in out[y * stride..][..SIDE].iter_mut().zip(&columns) {
            *out = column[y].clamp(0, 255) as u8;
        }
    }
}

/// Transforms eight lines side by side: `input[frequency][line]` to `output[sample][line]`.
#[inline(always)]
fn pass<const SIDE: usize>(input: &[[i16; 8]; 8], bias: i32, shift: i32) -> [[i16; 8]; 8] {
    let mut output = [[0; 8]; 8];
    for (sample, weights) in const { basis(SIDE) }.iter().enumerate().take(SIDE / 2) {
        for line in 0..8 {
            let term = |f: usize| i32::from(input[f][line]) * i32::from(weights[f]);
            let sum = |f: usize| (term(f) + term(f + 2)).wrapping_add(term(f + 4) + term(f + 6));
            let (even, odd) = (sum(0).wrapping_add(bias), sum(1));
            let narrow = |sum: i32| (sum >> shift).clamp(i16::MIN.into(), i16::MAX.into()) as i16;
            output[sample][line] = narrow(even.wrapping_add(odd));
            output[SIDE - 1 - sample][line] = narrow(even.wrapping_sub(odd));
        }
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::simd::assert_levels_agree;

    #[test]
    fn kernel_equals_its_twin_even_on_overflow() {
        let mut state = 1u64;
        let mut draw = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 48) as i16
        };
        for round in 0..20_000 {
            // From tiny to overflowing, and from a lone DC to no zero at all.
            let (shift, filled) = (round % 16, round / 16 % 64);
            let mut value = |k| match k {
                _ if k > filled => 0,
                _ if round % 7 == 0 => [i16::MIN, i16::MAX][usize::from(draw() < 0)],
                _ => draw() >> shift,
            };
            let blocks: [Block; 3] = std::array::from_fn(|_| std::array::from_fn(&mut value));
            let quantiser =
                Quantiser(std::array::from_fn(|_| draw() >> [15, 12, 0][round % 3] | 1));
            for side in [8, 4, 2] {
                assert_levels_agree((round, side), |simd| {
                    let row = BlockRow { blocks: &blocks, per_mcu: 1, mcu_len: 1, count: 3 };
                    let mut out = [7; 8 * 32];
                    transform(row, &quantiser, side, &mut out, 32, simd);
                    out
                });
            }
        }
    }
}
