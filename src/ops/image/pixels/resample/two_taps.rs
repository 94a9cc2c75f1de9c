//! The SIMD kernels for outputs that each lie between two pixels, as in a bilinear enlargement.
//!
//! Two weights that add up to one give `a + weight * (b - a)`. With the weight split at its 16th
//! bit, that is exact in 16-bit lanes, which takes half the work of the general kernels.

use std::ops::Range;

use super::{PRECISION, Taps};
use crate::sys::simd::{AnyVectors, Vectors, arrange_pairs, with_vectors};
use crate::sys::{OutOfMemory, Scratch, Simd, prefetch};

/// The bits of a weight's fraction above its low 16.
const COARSE: u32 = PRECISION - 16;

/// The second weight of each output, if the two always add up to one.
fn second_weights<'a>(taps: &Taps<'a>) -> Option<&'a [i32]> {
    let (firsts, seconds) = taps.weights.split_at_checked(taps.first.len())?;
    let is_blend = |(&a, &b): (&i32, &i32)| a >= 0 && b >= 0 && a + b == 1 << PRECISION;
    let suits = firsts.len() == seconds.len();
    (suits && firsts.iter().zip(seconds).all(is_blend)).then_some(seconds)
}

/// The coarse parts of both weights as two bytes, and the signed rest of the second.
#[inline(always)]
fn split(second: i32) -> [i16; 2] {
    let coarse = (second + (1 << 15)) >> 16;
    [(((1 << COARSE) - coarse) | coarse << 8) as i16, second as i16]
}

/// A level from each pair of pixels.
#[inline(always)]
fn blend<V: Vectors>(v: V, pairs: V::u8s, coarse: V::u8s, fine: V::i16s) -> V::i16s {
    let sums = v.dot_bytes(pairs, coarse) + v.mul_high(v.differences(pairs, 1), fine);
    v.mul_rounded(sums, v.splat(1 << (15 - COARSE)))
}

/// The coarse and the fine weights for a second weight that is the same everywhere.
#[inline(always)]
fn splat_weights<V: Vectors>(v: V, second: i32) -> (V::u8s, V::i16s) {
    let [coarse, fine] = split(second);
    (v.splat_pair_u8(coarse.to_le_bytes()), v.splat(fine))
}

/// Half of 32 outputs: every other eight of them, each shuffled out of 16 bytes.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C, align(16))]
struct Half {
    shuffle: [[u16; 8]; 2],
    coarse: [[i16; 8]; 2],
    fine: [[i16; 8]; 2],
    starts: [usize; 2],
}

impl Half {
    /// # Safety
    /// `from` must have 16 bytes at each start.
    #[inline(always)]
    unsafe fn levels<V: Vectors>(&self, v: V, part: usize, from: &[u8]) -> V::i16s {
        // SAFETY: the caller's promise.
        let at = |block: usize| unsafe { &*from.as_ptr().add(self.starts[part + block]).cast() };
        let pairs = v.shuffle(v.load_blocks(at), v.load(&self.shuffle[part..]));
        blend(v, pairs, v.load(&self.coarse[part..]), v.load(&self.fine[part..]))
    }
}

/// The pass along each row.
pub(super) struct Horizontal<'a> {
    vectors: AnyVectors,
    groups: &'a [[Half; 2]],
    /// No load in a row ends beyond this.
    reach: usize,
}

impl<'a> Horizontal<'a> {
    pub fn new(
        taps: &Taps<'a>,
        simd: Simd,
        scratch: &'a Scratch,
    ) -> Result<Option<Self>, OutOfMemory> {
        let Some(vectors) = simd.vectors() else { return Ok(None) };
        let eights = taps.first.as_chunks::<8>().0;
        let within_a_load = || eights.iter().all(|first| first[0].abs_diff(first[7]) < 15);
        let Some(seconds) = second_weights(taps).filter(|_| within_a_load()) else {
            return Ok(None);
        };
        let (groups, mut reach) = (scratch.zeroed::<[Half; 2]>(eights.len().div_ceil(4))?, 0);
        for (index, (first, seconds)) in eights.iter().zip(seconds.as_chunks::<8>().0).enumerate() {
            let (half, block) = (&mut groups[index / 4][index % 2], index % 4 / 2);
            let (start, weights) = (first[0].min(first[7]), seconds.map(split));
            half.shuffle[block] = first.map(|first| (first - start) as u16 * 0x0101 + 0x0100);
            half.coarse[block] = weights.map(|[coarse, _]| coarse);
            half.fine[block] = weights.map(|[_, fine]| fine);
            arrange_pairs::<1>(bytemuck::bytes_of_mut(&mut half.shuffle[block]));
            arrange_pairs::<1>(bytemuck::bytes_of_mut(&mut half.coarse[block]));
            half.starts[block] = start as usize;
            reach = reach.max(start as usize + 16);
        }
        Ok(Some(Self { vectors, groups, reach }))
    }

    /// The rows of `to` must be padded to a multiple of 32.
    pub fn run(&self, from: &[u8], stride: usize, rows: usize, to: &mut [u8], to_stride: usize) {
        with_vectors!(self.vectors, |v| self.blend_rows(v, from, stride, rows, to, to_stride));
    }

    #[inline(always)]
    fn blend_rows<V: Vectors>(
        &self,
        v: V,
        from: &[u8],
        stride: usize,
        rows: usize,
        to: &mut [u8],
        to_stride: usize,
    ) {
        let Self { groups, reach, .. } = *self;
        let row = |y: usize| &from[y * stride..][..reach];
        for y in 0..rows {
            // The rows of a crop are too short for the hardware prefetcher.
            row((y + 4).min(rows - 1)).iter().step_by(64).for_each(prefetch);
            let from = row(y);
            let to = to[y * to_stride..][..32 * groups.len()].as_chunks_mut::<32>().0;
            for (to, [even, odd]) in to.iter_mut().zip(groups) {
                for part in 0..V::PARTS {
                    // SAFETY: `from` has `reach` bytes, which is the end of the last of these loads.
                    let (even, odd) =
                        unsafe { (even.levels(v, part, from), odd.levels(v, part, from)) };
                    v.store(v.pack_u8(even, odd), &mut to[16 * part..]);
                }
            }
        }
    }
}

/// The pass down each column.
pub(super) struct Vertical<'a> {
    vectors: AnyVectors,
    taps: Taps<'a>,
    seconds: &'a [i32],
}

impl<'a> Vertical<'a> {
    pub fn new(taps: &Taps<'a>, simd: Simd) -> Option<Self> {
        Some(Self { vectors: simd.vectors()?, taps: *taps, seconds: second_weights(taps)? })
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
        with_vectors!(self.vectors, |v| self.blend_rows(v, outputs, from, stride, to, len));
    }

    #[inline(always)]
    fn blend_rows<V: Vectors>(
        &self,
        v: V,
        outputs: Range<usize>,
        from: &[u8],
        stride: usize,
        to: &mut [u8],
        len: usize,
    ) {
        let row = |y: u32| from[y as usize * stride..][..len].as_chunks::<32>().0;
        for (y, output) in outputs.enumerate() {
            let (first, count) = (self.taps.first[output], self.taps.count[output]);
            let (coarse, fine) = splat_weights(v, self.seconds[output]);
            let to = to[y * len..][..len].as_chunks_mut::<32>().0;
            for (to, (a, b)) in to.iter_mut().zip(row(first).iter().zip(row(first + count - 1))) {
                for at in (0..V::PARTS).map(|part| 16 * part) {
                    let [left, right] = v.pair_u8(v.load(&a[at..]), v.load(&b[at..]));
                    let levels =
                        v.pack_u8(blend(v, left, coarse, fine), blend(v, right, coarse, fine));
                    v.store(levels, &mut to[at..]);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{HALF, level};
    use super::*;
    use crate::types::Rng;

    #[test]
    fn every_pair_of_pixels_is_blended_as_in_32_bits() {
        let (one, mut rng) = (1 << PRECISION, Rng::new(1));
        let rows: Vec<_> =
            [0, 8].iter().flat_map(|by| (0..1 << 16).map(move |n| (n >> by) as u8)).collect();
        let (above, below) = rows.split_at(1 << 16);
        let drawn = std::iter::repeat_with(|| rng.below(1 << PRECISION) as i32).take(40);
        for second in [0, 1, 0x7fff, 0x8000, 0x8001, HALF, one - 1, one].into_iter().chain(drawn) {
            let exact =
                |(&a, &b)| level(i32::from(a) * (one - second) + i32::from(b) * second + HALF);
            let wanted: Vec<_> = above.iter().zip(below).map(exact).collect();
            let taps = Taps { first: &[0], count: &[2], weights: &[one - second, second] };
            for simd in Simd::levels().filter(|&simd| simd != Simd::PLAIN) {
                let mut blended = vec![0; 1 << 16];
                Vertical::new(&taps, simd).unwrap().run(
                    0..1,
                    &rows,
                    1 << 16,
                    &mut blended,
                    1 << 16,
                );
                assert!(blended == wanted, "{simd:?}: {second}");
            }
        }
    }
}
