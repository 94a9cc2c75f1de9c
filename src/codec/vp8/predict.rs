//! Predicts each block from the samples above it and to its left, and adds its residual (section 12).
//!
//! In every mode, a sample is made from three samples of the block's *edge*, which a table names.
//! So no branch depends on the mode. A macroblock that is predicted whole is made in blocks too, each
//! with the macroblock's edge in place of its own.

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

use super::modes::{Mode, Modes};
use super::plane::Plane;
use super::residuals::Residuals;
use crate::codec::pixels::tiles::Plain;
use crate::sys::simd::Vectors;

/// An edge has the samples to the left from the top, the corner, the mean, two bytes of nothing,
/// and the eight samples above. The tables call them by the letters of this text.
const EDGE: &[u8; 16] = b"IJKLXM..ABCDEFGH";

/// For each sample, three places in the edge.
pub struct Recipe {
    places: [[u8; 16]; 3],
    /// All ones if it is the first plus the last less the middle one. Else they weigh 1, 2 and 1.
    is_gradient: [u8; 16],
}

/// From three letters and a space for each sample, row by row.
const fn recipe(text: &[u8; 63], is_gradient: bool) -> Recipe {
    let (mut places, mut i) = ([[0; 16]; 3], 0);
    while i < 48 {
        while EDGE[places[i % 3][i / 3] as usize] != text[i / 3 * 4 + i % 3] {
            places[i % 3][i / 3] += 1;
        }
        i += 1;
    }
    Recipe { places, is_gradient: [255 * is_gradient as u8; 16] }
}

const MEAN: &[u8; 63] = b"MMM MMM MMM MMM MMM MMM MMM MMM MMM MMM MMM MMM MMM MMM MMM MMM";
const TRUE_MOTION: &[u8; 63] = b"IXA IXB IXC IXD JXA JXB JXC JXD KXA KXB KXC KXD LXA LXB LXC LXD";

/// For a block with a mode of its own, in the order of [`Mode`].
static OWN: [Recipe; 10] = [
    recipe(MEAN, false),
    recipe(TRUE_MOTION, true),
    recipe(b"XAB ABC BCD CDE XAB ABC BCD CDE XAB ABC BCD CDE XAB ABC BCD CDE", false),
    recipe(b"XIJ XIJ XIJ XIJ IJK IJK IJK IJK JKL JKL JKL JKL KLL KLL KLL KLL", false),
    recipe(b"AXI BAX CBA DCB XIJ AXI BAX CBA IJK XIJ AXI BAX JKL IJK XIJ AXI", false),
    recipe(b"XAX ABA BCB CDC IXA XAB ABC BCD JIX XAX ABA BCB KJI IXA XAB ABC", false),
    recipe(b"ABC BCD CDE DEF BCD CDE DEF EFG CDE DEF EFG FGH DEF EFG FGH GHH", false),
    recipe(b"ABA BCB CDC DED ABC BCD CDE DEF BCB CDC DED EFG BCD CDE DEF FGH", false),
    recipe(b"IXI IXA XAB ABC JIJ JIX IXI IXA KJK KJI JIJ JIX LKL LKJ KJK KJI", false),
    recipe(b"IJI IJK JKJ JKL JKJ JKL KLK KLL KLK KLL LLL LLL LLL LLL LLL LLL", false),
];
/// For the blocks of a macroblock that is predicted whole.
static SHARED: [Recipe; 4] = [
    recipe(MEAN, false),
    recipe(TRUE_MOTION, true),
    recipe(b"AAA BBB CCC DDD AAA BBB CCC DDD AAA BBB CCC DDD AAA BBB CCC DDD", false),
    recipe(b"III III III III JJJ JJJ JJJ JJJ KKK KKK KKK KKK LLL LLL LLL LLL", false),
];

pub trait Predictor: Copy {
    /// A block's samples. `edge` is in two little-endian words.
    fn block(self, edge: [u64; 2], recipe: &Recipe, residual: [&[u8; 16]; 2]) -> [u8; 16];
}

impl Predictor for Plain {
    fn block(self, edge: [u64; 2], recipe: &Recipe, [plus, minus]: [&[u8; 16]; 2]) -> [u8; 16] {
        let edge: [u8; 16] = bytemuck::cast(edge.map(u64::to_le_bytes));
        std::array::from_fn(|i| {
            let sample = |n: usize| i16::from(edge[usize::from(recipe.places[n][i] % 16)]);
            let predicted = match recipe.is_gradient[0] {
                0 => (sample(0) + 2 * sample(1) + sample(2) + 2) >> 2,
                _ => (sample(0) - sample(1) + sample(2)).clamp(0, 255),
            };
            (predicted as u8).saturating_add(plus[i]).saturating_sub(minus[i])
        })
    }
}

impl<V: Vectors> Predictor for V {
    #[inline(always)]
    fn block(self, edge: [u64; 2], recipe: &Recipe, [plus, minus]: [&[u8; 16]; 2]) -> [u8; 16] {
        let edge = u8x16::load_array(self, bytemuck::cast([edge[0].to_le(), edge[1].to_le()]));
        let a = edge.swizzle_dyn_within_blocks(u8x16::load_array_ref(self, &recipe.places[0]));
        let b = edge.swizzle_dyn_within_blocks(u8x16::load_array_ref(self, &recipe.places[1]));
        let c = edge.swizzle_dyn_within_blocks(u8x16::load_array_ref(self, &recipe.places[2]));
        // The first mean is rounded down, and the second up.
        let outer = (a & c) + ((a ^ c) >> 1);
        let mean = (outer | b) - ((outer ^ b) >> 1);
        let gradient = a.saturating_add(c.saturating_sub(b)).saturating_sub(b.saturating_sub(c));
        let is_gradient = u8x16::load_array_ref(self, &recipe.is_gradient);
        let predicted = (gradient & is_gradient) | (mean & !is_gradient);
        let added = predicted.saturating_add(u8x16::load_array_ref(self, plus));
        added.saturating_sub(u8x16::load_array_ref(self, minus)).into()
    }
}

/// Writes the samples of the macroblock in column `x` and row `y`.
#[inline(always)]
pub fn rebuild(
    v: impl Predictor,
    [luma, chroma @ ..]: &mut [Plane<'_>; 3],
    (x, y): (usize, usize),
    modes: &Modes,
    residuals: &[Residuals; 2],
) {
    match modes.is_split {
        true => split(v, luma, (x, y), &modes.luma, &residuals[0]),
        false => whole::<4>(v, luma, (x, y), modes.luma[0][0], &residuals[0], 0),
    }
    for (i, plane) in chroma.iter_mut().enumerate() {
        whole::<2>(v, plane, (x, y), modes.chroma, &residuals[1], 4 * i);
    }
}

/// The samples beside a macroblock of `N` by `N` blocks, four to a little-endian word.
struct Border<const N: usize> {
    above: [u32; N],
    left: [u32; N],
    corner: u8,
}

impl<const N: usize> Border<N> {
    #[inline(always)]
    fn of(plane: &Plane<'_>, start: usize) -> Self {
        let (above, stride) = (start - plane.stride, plane.stride);
        let mut border = Self { above: [0; N], left: [0; N], corner: plane.samples[above - 1] };
        for i in 0..N {
            border.above[i] = u32::from_le_bytes(plane.load(above + 4 * i));
            for row in 0..4 {
                let sample = plane.samples[start + (4 * i + row) * stride - 1];
                border.left[i] |= u32::from(sample) << (8 * row);
            }
        }
        border
    }
}

#[inline(always)]
fn edge(left: u32, corner: u8, mean: u32, above: u32, beyond: u32) -> [u64; 2] {
    let first = u64::from(left) | u64::from(corner) << 32 | u64::from(mean) << 40;
    [first, u64::from(above) | u64::from(beyond) << 32]
}

/// The sum of the bytes of both words.
#[inline(always)]
fn sum(first: u32, second: u32) -> u32 {
    let pairs = |word: u32| (word & 0x00FF_00FF) + (word >> 8 & 0x00FF_00FF);
    (pairs(first) + pairs(second)).wrapping_mul(0x0001_0001) >> 16
}

#[inline(always)]
fn store_block(plane: &mut Plane<'_>, start: usize, block: &[u8; 16]) {
    for (y, row) in block.as_chunks::<4>().0.iter().enumerate() {
        plane.store(start + y * plane.stride, row);
    }
}

/// Its residuals begin with block number `first`.
#[inline(always)]
fn whole<const N: usize>(
    v: impl Predictor,
    plane: &mut Plane<'_>,
    (x, y): (usize, usize),
    mode: Mode,
    Residuals { plus, minus }: &Residuals,
    first: usize,
) {
    let start = plane.offset(4 * N * x, 4 * N * y);
    let Border::<N> { above, left, corner } = Border::of(plane, start);
    // The mean is of those sides that are in the frame.
    let (sides, mut total) =
        ([if y > 0 { above } else { left }, if x > 0 { left } else { above }], 0);
    for (&first, &second) in sides[0].iter().zip(&sides[1]) {
        total += sum(first, second);
    }
    let mean = if x + y == 0 { 128 } else { (total + 4 * N as u32) / (8 * N as u32) };
    for i in 0..N * N {
        let (edge, own) = (edge(left[i / N], corner, mean, above[i % N], 0), first + i);
        let block = v.block(edge, &SHARED[mode as usize], [&plus[own], &minus[own]]);
        store_block(plane, start + 4 * (i / N * plane.stride + i % N), &block);
    }
}

#[inline(always)]
fn split(
    v: impl Predictor,
    plane: &mut Plane<'_>,
    (x, y): (usize, usize),
    modes: &[[Mode; 4]; 4],
    Residuals { plus, minus }: &Residuals,
) {
    let start = plane.offset(16 * x, 16 * y);
    let border = Border::<4>::of(plane, start);
    // All blocks of the last column look to the row above the macroblock.
    let beyond = match 16 * (x + 1) < plane.width {
        true => u32::from_le_bytes(plane.load(start - plane.stride + 16)),
        false => (border.above[3] >> 24) * 0x0101_0101,
    };
    let [a, b, c, d] = border.above;
    let (mut above, mut next_corner) = ([a, b, c, d, beyond], border.corner);
    for row in 0..4 {
        let (mut left, mut corner) = (border.left[row], next_corner);
        next_corner = (left >> 24) as u8;
        for column in 0..4 {
            let (own, mean) = (4 * row + column, (sum(left, above[column]) + 4) >> 3);
            let edge = edge(left, corner, mean, above[column], above[column + 1]);
            let block = v.block(edge, &OWN[modes[row][column] as usize], [&plus[own], &minus[own]]);
            store_block(plane, start + 4 * (row * plane.stride + column), &block);
            corner = (above[column] >> 24) as u8;
            left = u32::from_le_bytes([block[3], block[7], block[11], block[15]]);
            above[column] = u32::from_le_bytes([block[12], block[13], block[14], block[15]]);
        }
    }
}
