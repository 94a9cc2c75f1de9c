//! Both passes in AVX2, where each output lies between two pixels, as in a bilinear enlargement.
//!
//! Two weights that add up to one give `a + weight * (b - a)`. With the weight split at its 16th
//! bit, that is exact in 16-bit lanes, which takes half the work of the general kernels.

use std::arch::x86_64::*;
use std::ops::Range;

use super::{PRECISION, Taps};
use crate::sys::{OutOfMemory, Scratch, Simd, prefetch};

/// The bits of a weight's fraction above its low 16.
const COARSE: u32 = PRECISION - 16;

/// The second weight of each output, if the two always add up to one.
fn second_weights<'a>(taps: &Taps<'a>, simd: Simd) -> Option<&'a [i32]> {
    let (firsts, seconds) = taps.weights.split_at_checked(taps.first.len())?;
    let is_blend = |(&a, &b): (&i32, &i32)| a >= 0 && b >= 0 && a + b == 1 << PRECISION;
    let suits = simd.avx2() && firsts.len() == seconds.len();
    (suits && firsts.iter().zip(seconds).all(is_blend)).then_some(seconds)
}

/// The coarse parts of both weights as two bytes, and the signed rest of the second.
#[inline(always)]
fn split(second: i32) -> [i16; 2] {
    let coarse = (second + (1 << 15)) >> 16;
    [(((1 << COARSE) - coarse) | coarse << 8) as i16, second as i16]
}

/// Sixteen levels, from as many pairs of pixels.
#[inline]
#[target_feature(enable = "avx2")]
fn blend(pairs: __m256i, [coarse, fine]: [__m256i; 2]) -> __m256i {
    let differences = _mm256_maddubs_epi16(pairs, _mm256_set1_epi16(i16::from_le_bytes([255, 1])));
    let sums = _mm256_add_epi16(
        _mm256_maddubs_epi16(pairs, coarse),
        _mm256_mulhi_epi16(differences, fine),
    );
    _mm256_mulhrs_epi16(sums, _mm256_set1_epi16(1 << (15 - COARSE)))
}

/// Half of 32 outputs: every other eight of them, each shuffled out of 16 bytes.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Half {
    shuffle: [[u16; 8]; 2],
    coarse: [[i16; 8]; 2],
    fine: [[i16; 8]; 2],
    starts: [usize; 2],
}

/// The pass along each row.
pub(super) struct Horizontal<'a> {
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
        let eights = taps.first.as_chunks::<8>().0;
        let within_a_load = || eights.iter().all(|first| first[0].abs_diff(first[7]) < 15);
        let Some(seconds) = second_weights(taps, simd).filter(|_| within_a_load()) else {
            return Ok(None);
        };
        let (groups, mut reach) = (scratch.zeroed::<[Half; 2]>(eights.len().div_ceil(4))?, 0);
        for (index, (first, seconds)) in eights.iter().zip(seconds.as_chunks::<8>().0).enumerate() {
            let (half, lane) = (&mut groups[index / 4][index % 2], index % 4 / 2);
            let (start, weights) = (first[0].min(first[7]), seconds.map(split));
            half.shuffle[lane] = first.map(|first| (first - start) as u16 * 0x0101 + 0x0100);
            half.coarse[lane] = weights.map(|[coarse, _]| coarse);
            half.fine[lane] = weights.map(|[_, fine]| fine);
            half.starts[lane] = start as usize;
            reach = reach.max(start as usize + 16);
        }
        Ok(Some(Self { groups, reach }))
    }

    /// The rows of `to` must be padded to a multiple of 32.
    pub fn run(&self, from: &[u8], stride: usize, rows: usize, to: &mut [u8], to_stride: usize) {
        // SAFETY: `new` saw AVX2.
        unsafe { self.blend_rows(from, stride, rows, to, to_stride) }
    }

    #[target_feature(enable = "avx2")]
    fn blend_rows(&self, from: &[u8], stride: usize, rows: usize, to: &mut [u8], to_stride: usize) {
        let row = |y: usize| &from[y * stride..][..self.reach];
        for y in 0..rows {
            // The rows of a crop are too short for the hardware prefetcher.
            row((y + 4).min(rows - 1)).iter().step_by(64).for_each(prefetch);
            let from = row(y);
            let levels = |half: &Half| {
                // SAFETY: `from` has `reach` bytes, which is the end of the last of these loads.
                let bytes = unsafe {
                    let at = |lane: usize| from.as_ptr().add(half.starts[lane]).cast();
                    _mm256_loadu2_m128i(at(1), at(0))
                };
                let pairs = _mm256_shuffle_epi8(bytes, bytemuck::cast(half.shuffle));
                blend(pairs, [bytemuck::cast(half.coarse), bytemuck::cast(half.fine)])
            };
            let to = to[y * to_stride..][..32 * self.groups.len()].as_chunks_mut::<32>().0;
            for (to, [even, odd]) in to.iter_mut().zip(self.groups) {
                *to = bytemuck::cast(_mm256_packus_epi16(levels(even), levels(odd)));
            }
        }
    }
}

/// The pass down each column.
pub(super) struct Vertical<'a> {
    taps: Taps<'a>,
    seconds: &'a [i32],
}

impl<'a> Vertical<'a> {
    pub fn new(taps: &Taps<'a>, simd: Simd) -> Option<Self> {
        second_weights(taps, simd).map(|seconds| Self { taps: *taps, seconds })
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
        // SAFETY: `new` saw AVX2.
        unsafe { self.blend_rows(outputs, from, stride, to, len) }
    }

    #[target_feature(enable = "avx2")]
    fn blend_rows(
        &self,
        outputs: Range<usize>,
        from: &[u8],
        stride: usize,
        to: &mut [u8],
        len: usize,
    ) {
        let row = |y: u32| from[y as usize * stride..][..len].as_chunks::<32>().0;
        for (y, output) in outputs.enumerate() {
            let (first, count) = (self.taps.first[output], self.taps.count[output]);
            let [coarse, fine] = split(self.seconds[output]);
            let weights = [_mm256_set1_epi16(coarse), _mm256_set1_epi16(fine)];
            let to = to[y * len..][..len].as_chunks_mut::<32>().0;
            for (to, (&a, &b)) in to.iter_mut().zip(row(first).iter().zip(row(first + count - 1))) {
                let (a, b) = (bytemuck::cast(a), bytemuck::cast(b));
                let (left, right) = (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b));
                *to = bytemuck::cast(_mm256_packus_epi16(
                    blend(left, weights),
                    blend(right, weights),
                ));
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
        #[target_feature(enable = "avx2")]
        fn blended(pairs: [[u8; 2]; 16], second: i32) -> [i16; 16] {
            let weights = split(second).map(|part| bytemuck::cast([part; 16]));
            bytemuck::cast(blend(bytemuck::cast(pairs), weights))
        }
        if !Simd::best().avx2() {
            return;
        }
        let (one, mut rng) = (1 << PRECISION, Rng::new(1));
        let drawn = std::iter::repeat_with(|| rng.below(1 << PRECISION) as i32).take(40);
        for second in [0, 1, 0x7fff, 0x8000, 0x8001, HALF, one - 1, one].into_iter().chain(drawn) {
            for start in (0..=u16::MAX).step_by(16) {
                let pairs = std::array::from_fn(|at| (start + at as u16).to_le_bytes());
                let exact = |[a, b]: [u8; 2]| i32::from(a) * (one - second) + i32::from(b) * second;
                let wanted = pairs.map(|pair| i16::from(level(exact(pair) + HALF)));
                // SAFETY: the processor has AVX2.
                assert_eq!(unsafe { blended(pairs, second) }, wanted, "{second}");
            }
        }
    }
}
