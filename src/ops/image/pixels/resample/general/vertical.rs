//! The kernel of the pass down each column.

use std::ops::Range;

use super::super::Taps;
use super::{Sum, levels, split};
use crate::sys::simd::{AnyVectors, Vectors, with_vectors};
use crate::sys::{OutOfMemory, Scratch, Simd};

/// The pass down each column, a vector of pixels at a time.
pub(in super::super) struct Vertical<'a> {
    vectors: AnyVectors,
    first: &'a [u32],
    count: &'a [u32],
    /// Split weights, `steps` pairs for each output. An odd first tap is paired with a zero.
    weights: &'a [[i32; 2]],
    steps: usize,
}

impl<'a> Vertical<'a> {
    pub fn new(
        taps: &Taps<'a>,
        simd: Simd,
        scratch: &'a Scratch,
    ) -> Result<Option<Self>, OutOfMemory> {
        let Some(vectors) = simd.vectors() else { return Ok(None) };
        let Taps { first, count, .. } = *taps;
        let steps = taps.weights.len() / first.len() / 2;
        let weights = scratch.zeroed::<[i32; 2]>(first.len() * steps)?;
        for (output, weights) in weights.chunks_exact_mut(steps).enumerate() {
            let (count, tap) =
                (count[output] as usize, |tap| taps.weights[tap * first.len() + output]);
            weights[0] = split(tap(0), if count % 2 == 0 { tap(1) } else { 0 }).into();
            for (weights, even) in weights[1..].iter_mut().zip((2 - count % 2..count).step_by(2)) {
                *weights = split(tap(even), tap(even + 1)).into();
            }
        }
        Ok(Some(Self { vectors, first, count, weights, steps }))
    }

    /// Fills a row of `to` for each of `outputs`. Its rows are `len` long, a multiple of 32.
    pub fn run(
        &self,
        outputs: Range<usize>,
        from: &[u8],
        stride: usize,
        to: &mut [u8],
        len: usize,
    ) {
        with_vectors!(self.vectors, |v| self.sum(v, outputs, from, stride, to, len));
    }

    #[inline(always)]
    fn sum<V: Vectors>(
        &self,
        v: V,
        outputs: Range<usize>,
        from: &[u8],
        stride: usize,
        to: &mut [u8],
        len: usize,
    ) {
        for (y, output) in outputs.enumerate() {
            let (first, count) = (self.first[output] as usize, self.count[output] as usize);
            let weights = &self.weights[output * self.steps..][..count.div_ceil(2)];
            let rows = &from[first * stride..][..(count - 1) * stride + len];
            let (second, to) = (if count % 2 == 0 { stride } else { 0 }, &mut to[y * len..][..len]);
            // SAFETY: `rows` has `count` rows, which are two for each weight but an odd first one.
            unsafe {
                match weights.len() {
                    1 => sum_rows(v, &weights[..1], rows, [second, stride], to),
                    2 => sum_rows(v, &weights[..2], rows, [second, stride], to),
                    _ => sum_rows(v, weights, rows, [second, stride], to),
                }
            }
        }
    }
}

/// The first weights are for the rows at 0 and at `second`, and all others for the next two.
///
/// # Safety
/// Each of those rows must have as many bytes as `to`.
#[inline(always)]
unsafe fn sum_rows<V: Vectors>(
    v: V,
    weights: &[[i32; 2]],
    rows: &[u8],
    [second, stride]: [usize; 2],
    to: &mut [u8],
) {
    for (index, to) in to.chunks_exact_mut(V::BYTES).enumerate() {
        let at = |row: usize| {
            let start = row + V::BYTES * index;
            // SAFETY: the caller's promise.
            unsafe { rows.get_unchecked(start..start + V::BYTES) }
        };
        let (mut sums, mut row) = ([Sum::zero(v); 4], second);
        add_rows(v, &mut sums, [at(0), at(second)], &weights[0]);
        for weights in &weights[1..] {
            add_rows(v, &mut sums, [at(row + stride), at(row + 2 * stride)], weights);
            row += 2 * stride;
        }
        v.store(levels(v, sums), to);
    }
}

#[inline(always)]
fn add_rows<V: Vectors>(
    v: V,
    sums: &mut [Sum<V>; 4],
    [even, odd]: [&[u8]; 2],
    [upper, low]: &[i32; 2],
) {
    let pixels = v.pair_widened(v.load(even), v.load(odd));
    let weights = [v.pair_halves(v.splat(*upper)), v.pair_halves(v.splat(*low))];
    for quarter in 0..4 {
        sums[quarter].add(v, pixels[quarter], weights);
    }
}
