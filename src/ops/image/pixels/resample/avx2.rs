//! Both passes in AVX2.
//!
//! `vpmaddwd` multiplies 16-bit pairs, and a weight has 23 bits. So each weight is split into its
//! low byte and the rest, the two are summed apart, and the sums are joined at the end. That costs
//! a third more than 16-bit weights would, and gives exactly Pillow's bytes.

use std::arch::x86_64::*;
use std::ops::Range;

use super::{HALF, PRECISION, Taps};
use crate::codec::pixels::planes::SLACK;
use crate::sys::{OutOfMemory, Scratch, Simd, prefetch};

/// Two neighbouring weights as 16-bit pairs: their upper parts, and their low bytes.
#[inline(always)]
fn split(even: i32, odd: i32) -> (i32, i32) {
    ((even >> 8) & 0xffff | (odd >> 8) << 16, even & 0xff | (odd & 0xff) << 16)
}

/// A running sum, in the two parts of the weights.
#[derive(Clone, Copy)]
struct Sum(__m256i, __m256i);

impl Sum {
    #[inline]
    #[target_feature(enable = "avx2")]
    fn of(pixels: __m256i, [upper, low]: [__m256i; 2]) -> Self {
        Self(_mm256_madd_epi16(pixels, upper), _mm256_madd_epi16(pixels, low))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn add(&mut self, pixels: __m256i, weights: [__m256i; 2]) {
        let more = Self::of(pixels, weights);
        *self = Self(_mm256_add_epi32(self.0, more.0), _mm256_add_epi32(self.1, more.1));
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn joined(self) -> __m256i {
        _mm256_add_epi32(_mm256_slli_epi32::<8>(self.0), self.1)
    }
}

/// Rounds four vectors of sums to levels. Each lane holds four from each vector in turn.
#[inline]
#[target_feature(enable = "avx2")]
fn levels(sums: [Sum; 4]) -> __m256i {
    // All but the last bit is shifted out here, and that one is rounded after packing.
    let twice = |sum: Sum| _mm256_srai_epi32::<{ PRECISION as i32 - 1 }>(sum.joined());
    let halved = |a: Sum, b: Sum| {
        _mm256_mulhrs_epi16(_mm256_packs_epi32(twice(a), twice(b)), _mm256_set1_epi16(1 << 14))
    };
    _mm256_packus_epi16(halved(sums[0], sums[1]), halved(sums[2], sums[3]))
}

/// Eight outputs, whose pixels are shuffled out of 16 bytes for each four.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Group {
    shuffle: __m256i,
    starts: [usize; 2],
}

/// The pass along each row, four rows at a time.
pub(super) struct Horizontal<'a> {
    kernel: Kernel<'a>,
    /// Split weights: one for each of the `steps` iterations of each group or output.
    weights: &'a [[__m256i; 2]],
    steps: usize,
    /// No load in a row ends beyond this.
    reach: usize,
    outputs: usize,
}

enum Kernel<'a> {
    /// Each iteration takes two taps of eight outputs. `near` means that one load serves all eight.
    Shuffled { groups: &'a [Group], near: bool },
    /// Each iteration takes sixteen taps of one output, for outputs too far apart to share a load.
    DotProduct { first: &'a [u32], count: &'a [u32] },
}

impl<'a> Horizontal<'a> {
    pub fn new(
        taps: &Taps<'a>,
        simd: Simd,
        scratch: &'a Scratch,
    ) -> Result<Option<Self>, OutOfMemory> {
        if !simd.avx2() {
            return Ok(None);
        }
        let within_a_load = |outputs: usize| {
            taps.first.chunks_exact(outputs).all(|first| first[0].abs_diff(first[outputs - 1]) < 15)
        };
        // Every output loads all the pairs of taps, which must end within the slack of a row.
        let short = taps.weights.len() / taps.first.len() <= SLACK - 14;
        if short && within_a_load(4) {
            let near = within_a_load(8);
            simd.vectorised(
                #[inline(always)]
                || Self::shuffled(taps, near, scratch).map(Some),
            )
        } else {
            Self::dot_product(taps, scratch).map(Some)
        }
    }

    #[inline(always)]
    fn shuffled(taps: &Taps<'a>, near: bool, scratch: &'a Scratch) -> Result<Self, OutOfMemory> {
        let outputs = taps.first.len();
        let steps = taps.weights.len() / outputs / 2;
        let groups = scratch.zeroed::<Group>(outputs / 8)?;
        let weights = scratch.zeroed::<[__m256i; 2]>(groups.len() * steps)?;
        let mut reach = 0;
        for (index, (group, first)) in
            groups.iter_mut().zip(taps.first.as_chunks::<8>().0).enumerate()
        {
            let halves = [first[0].min(first[3]), first[4].min(first[7])];
            let starts = if near { [halves[0].min(halves[1]); 2] } else { halves };
            let pair = |i: usize| (first[i] - starts[i / 4]) * 0x0001_0001 + 0x8001_8000;
            let shuffle = bytemuck::cast(std::array::from_fn::<u32, 8, _>(pair));
            *group = Group { shuffle, starts: starts.map(|start| start as usize) };
            reach = reach.max(starts[0].max(starts[1]) as usize + 2 * (steps - 1) + 16);
            for step in 0..steps {
                let even = &taps.weights[2 * step * outputs + 8 * index..][..8];
                let odd = &taps.weights[(2 * step + 1) * outputs + 8 * index..][..8];
                let parts: [_; 8] = std::array::from_fn(|i| split(even[i], odd[i]));
                weights[index * steps + step] =
                    bytemuck::cast([parts.map(|p| p.0), parts.map(|p| p.1)]);
            }
        }
        Ok(Self { kernel: Kernel::Shuffled { groups, near }, weights, steps, reach, outputs })
    }

    fn dot_product(taps: &Taps<'a>, scratch: &'a Scratch) -> Result<Self, OutOfMemory> {
        let Taps { first, count, .. } = *taps;
        let steps = (taps.weights.len() / first.len()).div_ceil(16);
        let weights = scratch.zeroed::<[__m256i; 2]>(first.len() * steps)?;
        let parts: &mut [[[i16; 16]; 2]] = bytemuck::cast_slice_mut(weights);
        for (output, parts) in parts.chunks_exact_mut(steps).enumerate() {
            for (tap, weight) in taps.of(output).enumerate() {
                let [upper, low] = &mut parts[tap / 16];
                (upper[tap % 16], low[tap % 16]) = ((weight >> 8) as i16, weight as i16 & 0xff);
            }
        }
        let ends = first.iter().zip(count).map(|(first, count)| first + count.next_multiple_of(16));
        let (reach, outputs) = (ends.max().unwrap_or(0) as usize, first.len());
        Ok(Self { kernel: Kernel::DotProduct { first, count }, weights, steps, reach, outputs })
    }

    pub fn run(&self, from: &[u8], stride: usize, rows: usize, to: &mut [u8], to_stride: usize) {
        assert!(rows > 0 && (rows - 1) * stride + self.reach <= from.len());
        assert!((rows - 1) * to_stride + self.outputs <= to.len());
        for y in (0..rows).step_by(4) {
            // The rows of a crop are too short for the hardware prefetcher.
            for ahead in (y + 4..rows.min(y + 8)).map(|y| &from[y * stride..][..self.reach]) {
                ahead.iter().step_by(64).chain(ahead.last()).for_each(prefetch);
            }
            // A short last block repeats its last row.
            let ys = [0, 1, 2, 3].map(|row| (y + row).min(rows - 1));
            let (from, to) = (from.as_ptr(), to.as_mut_ptr());
            let from = ys.map(|y| from.wrapping_add(y * stride));
            let to = ys.map(|y| to.wrapping_add(y * to_stride));
            // SAFETY: `new` saw AVX2, and the assertions show that `reach` bytes can be read from
            // each row, and `outputs` written to each.
            unsafe {
                match (&self.kernel, self.steps) {
                    (&Kernel::Shuffled { groups, near: true }, 1) => {
                        self.shuffle::<true>(groups, 1, from, to)
                    }
                    (&Kernel::Shuffled { groups, near: true }, steps) => {
                        self.shuffle::<true>(groups, steps, from, to)
                    }
                    (&Kernel::Shuffled { groups, .. }, steps) => {
                        self.shuffle::<false>(groups, steps, from, to)
                    }
                    (&Kernel::DotProduct { first, count }, _) => self.dot(first, count, from, to),
                }
            }
        }
    }

    /// # Safety
    /// Each of `from` must have `reach` bytes, and each of `to` `outputs`.
    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn shuffle<const NEAR: bool>(
        &self,
        groups: &[Group],
        steps: usize,
        from: [*const u8; 4],
        to: [*mut u8; 4],
    ) {
        for (index, (group, weights)) in
            groups.iter().zip(self.weights.chunks_exact(steps)).enumerate()
        {
            let pixels = |row: usize, step: usize| {
                // SAFETY: `reach` is the end of the last of these loads.
                let bytes = unsafe {
                    let at = |half: usize| from[row].add(group.starts[half] + 2 * step).cast();
                    match NEAR {
                        true => _mm256_broadcastsi128_si256(_mm_loadu_si128(at(0))),
                        false => _mm256_loadu2_m128i(at(1), at(0)),
                    }
                };
                _mm256_shuffle_epi8(bytes, group.shuffle)
            };
            let start = |row| Sum::of(pixels(row, 0), weights[0]);
            let mut sums = [start(0), start(1), start(2), start(3)];
            for (step, &weights) in weights.iter().enumerate().skip(1) {
                for (row, sum) in sums.iter_mut().enumerate() {
                    sum.add(pixels(row, step), weights);
                }
            }
            let levels = levels(sums);
            let (left, right) =
                (_mm256_castsi256_si128(levels), _mm256_extracti128_si256::<1>(levels));
            let rows = [_mm_unpacklo_epi32(left, right), _mm_unpackhi_epi32(left, right)];
            let rows: [f64; 4] = bytemuck::cast(rows);
            for (to, eight) in to.into_iter().zip(rows) {
                // SAFETY: there is a group for each eight of the `outputs`.
                unsafe { to.add(8 * index).cast::<f64>().write_unaligned(eight) };
            }
        }
    }

    /// # Safety
    /// Each of `from` must have `reach` bytes, and each of `to` `outputs`.
    #[target_feature(enable = "avx2")]
    unsafe fn dot(&self, first: &[u32], count: &[u32], from: [*const u8; 4], to: [*mut u8; 4]) {
        let outputs = first.iter().zip(count).zip(self.weights.chunks_exact(self.steps));
        for (output, ((&first, &count), weights)) in outputs.enumerate() {
            let mut sums = [Sum(_mm256_setzero_si256(), _mm256_setzero_si256()); 4];
            for (step, &weights) in weights[..count.div_ceil(16) as usize].iter().enumerate() {
                for (sum, row) in sums.iter_mut().zip(from) {
                    // SAFETY: `reach` is the end of the last of these loads.
                    let bytes =
                        unsafe { _mm_loadu_si128(row.add(first as usize + 16 * step).cast()) };
                    sum.add(_mm256_cvtepu8_epi16(bytes), weights);
                }
            }
            let upper = _mm256_hadd_epi32(sums[0].joined(), sums[1].joined());
            let all =
                _mm256_hadd_epi32(upper, _mm256_hadd_epi32(sums[2].joined(), sums[3].joined()));
            let all =
                _mm_add_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256::<1>(all));
            let all =
                _mm_srai_epi32::<{ PRECISION as i32 }>(_mm_add_epi32(all, _mm_set1_epi32(HALF)));
            let words = _mm_packs_epi32(all, all);
            let rows = _mm_cvtsi128_si32(_mm_packus_epi16(words, words)).to_le_bytes();
            for (to, level) in to.into_iter().zip(rows) {
                // SAFETY: `first` has `outputs` entries.
                unsafe { to.add(output).write(level) };
            }
        }
    }
}

/// The pass down each column, 32 pixels at a time.
pub(super) struct Vertical<'a> {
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
        if !simd.avx2() {
            return Ok(None);
        }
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
        Ok(Some(Self { first, count, weights, steps }))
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
        unsafe { self.sum(outputs, from, stride, to, len) }
    }

    #[target_feature(enable = "avx2")]
    fn sum(&self, outputs: Range<usize>, from: &[u8], stride: usize, to: &mut [u8], len: usize) {
        let zero = _mm256_setzero_si256();
        for (y, output) in outputs.enumerate() {
            let (first, count) = (self.first[output] as usize, self.count[output] as usize);
            let weights = &self.weights[output * self.steps..][..count.div_ceil(2)];
            let rows = from[first * stride..][..(count - 1) * stride + len].as_ptr();
            let second = if count % 2 == 0 { stride } else { 0 };
            for (index, to) in to[y * len..][..len].as_chunks_mut::<32>().0.iter_mut().enumerate() {
                let step = |even: usize, odd: usize, [upper, low]: [i32; 2]| {
                    // SAFETY: each offset is that of one of the `count` rows, and these 32 bytes lie
                    // within its first `len`.
                    let load =
                        |row| unsafe { _mm256_loadu_si256(rows.add(row + 32 * index).cast()) };
                    let (even, odd) = (load(even), load(odd));
                    let (left, right) =
                        (_mm256_unpacklo_epi8(even, odd), _mm256_unpackhi_epi8(even, odd));
                    let pixels = [
                        _mm256_unpacklo_epi8(left, zero),
                        _mm256_unpackhi_epi8(left, zero),
                        _mm256_unpacklo_epi8(right, zero),
                        _mm256_unpackhi_epi8(right, zero),
                    ];
                    (pixels, [_mm256_set1_epi32(upper), _mm256_set1_epi32(low)])
                };
                let (pixels, first) = step(0, second, weights[0]);
                let start = |quarter: usize| Sum::of(pixels[quarter], first);
                let (mut sums, mut row) = ([start(0), start(1), start(2), start(3)], second);
                for &weights in &weights[1..] {
                    let (pixels, weights) = step(row + stride, row + 2 * stride, weights);
                    for (sum, pixels) in sums.iter_mut().zip(pixels) {
                        sum.add(pixels, weights);
                    }
                    row += 2 * stride;
                }
                *to = bytemuck::cast(levels(sums));
            }
        }
    }
}
