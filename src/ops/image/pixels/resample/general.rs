//! The SIMD kernels of both passes, for any filter.
//!
//! The instructions multiply 16-bit pairs, and a weight has 23 bits. So each weight is split into
//! its low byte and the rest, the two are summed apart, and the sums are joined at the end. That
//! costs a third more than 16-bit weights would, and gives exactly Pillow's bytes.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x2, i32x4, u32x4};

use super::{HALF, PRECISION, Taps};
use crate::codec::pixels::planes::SLACK;
use crate::sys::simd::{AnyVectors, Vectors, arrange_pairs, with_vectors};
use crate::sys::{OutOfMemory, Scratch, Simd, prefetch};

/// So few rows are a strip that a decoder has just made, and are in the cache.
const FRESH_ROWS: usize = 17;

/// Two neighbouring weights as 16-bit pairs: their upper parts, and their low bytes.
#[inline(always)]
fn split(even: i32, odd: i32) -> (i32, i32) {
    ((even >> 8) & 0xffff | (odd >> 8) << 16, even & 0xff | (odd & 0xff) << 16)
}

/// Two blocks of the weights' upper parts, and two of their low bytes.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(32))]
struct Weights([[[i16; 8]; 2]; 2]);

impl Weights {
    #[inline(always)]
    fn load<V: Vectors>(&self, v: V, part: usize) -> [V::i16s; 2] {
        [v.load(&self.0[0][part..]), v.load(&self.0[1][part..])]
    }
}

/// A running sum, in the two parts of the weights.
#[derive(Clone, Copy)]
struct Sum<V: Vectors>(V::i32s, V::i32s);

impl<V: Vectors> Sum<V> {
    #[inline(always)]
    fn zero(v: V) -> Self {
        Self(v.splat(0), v.splat(0))
    }

    #[inline(always)]
    fn add(&mut self, v: V, pixels: V::i16s, [upper, low]: [V::i16s; 2]) {
        *self = Self(v.add_dot(self.0, pixels, upper), v.add_dot(self.1, pixels, low));
    }

    #[inline(always)]
    fn joined(self) -> V::i32s {
        (self.0 << 8) + self.1
    }

    /// All but the last bit is shifted out first, and that one is rounded after packing.
    #[inline(always)]
    fn rounded_with(self, v: V, next: Self) -> V::i16s {
        let twice = v.pack_i16(self.joined() >> (PRECISION - 1), next.joined() >> (PRECISION - 1));
        v.mul_rounded(twice, v.splat(1 << 14))
    }
}

/// Rounds four vectors of sums to levels. Each block holds four from each vector in turn.
#[inline(always)]
fn levels<V: Vectors>(v: V, [a, b, c, d]: [Sum<V>; 4]) -> V::u8s {
    v.pack_u8(a.rounded_with(v, b), c.rounded_with(v, d))
}

/// Eight outputs, whose pixels are shuffled out of 16 bytes for each four.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C, align(32))]
struct Group {
    shuffle: [[u8; 16]; 2],
    starts: [usize; 2],
}

/// The pass along each row, four rows at a time.
pub(super) struct Horizontal<'a> {
    vectors: AnyVectors,
    kernel: Kernel<'a>,
    /// Split weights: one for each of the `steps` iterations of each group or output.
    weights: &'a [Weights],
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
        let Some(vectors) = simd.vectors() else { return Ok(None) };
        let within_a_load = |outputs: usize| {
            taps.first.chunks_exact(outputs).all(|first| first[0].abs_diff(first[outputs - 1]) < 15)
        };
        // Every output loads all the pairs of taps, which must end within the slack of a row.
        let short = taps.weights.len() / taps.first.len() <= SLACK - 14;
        if short && within_a_load(4) {
            let near = within_a_load(8);
            simd.vectorised(
                #[inline(always)]
                || Self::shuffled(taps, near, vectors, scratch).map(Some),
            )
        } else {
            Self::dot_product(taps, vectors, scratch).map(Some)
        }
    }

    #[inline(always)]
    fn shuffled(
        taps: &Taps<'a>,
        near: bool,
        vectors: AnyVectors,
        scratch: &'a Scratch,
    ) -> Result<Self, OutOfMemory> {
        let outputs = taps.first.len();
        let steps = taps.weights.len() / outputs / 2;
        let groups = scratch.zeroed::<Group>(outputs / 8)?;
        let weights = scratch.zeroed::<Weights>(groups.len() * steps)?;
        let mut reach = 0;
        for (index, (group, first)) in
            groups.iter_mut().zip(taps.first.as_chunks::<8>().0).enumerate()
        {
            let halves = [first[0].min(first[3]), first[4].min(first[7])];
            let starts = if near { [halves[0].min(halves[1]); 2] } else { halves };
            let pair = |i: usize| (first[i] - starts[i / 4]) * 0x0001_0001 + 0x8001_8000;
            let shuffle = bytemuck::cast(std::array::from_fn::<u32, 8, _>(pair));
            *group = Group { shuffle, starts: starts.map(|start| start as usize) };
            arrange_pairs::<2>(group.shuffle.as_flattened_mut());
            reach = reach.max(starts[0].max(starts[1]) as usize + 2 * (steps - 1) + 16);
            for step in 0..steps {
                let even = &taps.weights[2 * step * outputs + 8 * index..][..8];
                let odd = &taps.weights[(2 * step + 1) * outputs + 8 * index..][..8];
                let parts: [_; 8] = std::array::from_fn(|i| split(even[i], odd[i]));
                weights[index * steps + step] =
                    bytemuck::cast([parts.map(|p| p.0), parts.map(|p| p.1)]);
            }
        }
        arrange_pairs::<2>(bytemuck::cast_slice_mut(weights));
        let kernel = Kernel::Shuffled { groups, near };
        Ok(Self { vectors, kernel, weights, steps, reach, outputs })
    }

    fn dot_product(
        taps: &Taps<'a>,
        vectors: AnyVectors,
        scratch: &'a Scratch,
    ) -> Result<Self, OutOfMemory> {
        let Taps { first, count, .. } = *taps;
        let steps = (taps.weights.len() / first.len()).div_ceil(16);
        let weights = scratch.zeroed::<Weights>(first.len() * steps)?;
        let parts: &mut [[[i16; 16]; 2]] = bytemuck::cast_slice_mut(weights);
        for (output, parts) in parts.chunks_exact_mut(steps).enumerate() {
            for (tap, weight) in taps.of(output).enumerate() {
                let [upper, low] = &mut parts[tap / 16];
                (upper[tap % 16], low[tap % 16]) = ((weight >> 8) as i16, weight as i16 & 0xff);
            }
        }
        let ends = first.iter().zip(count).map(|(first, count)| first + count.next_multiple_of(16));
        let (reach, outputs) = (ends.max().unwrap_or(0) as usize, first.len());
        let kernel = Kernel::DotProduct { first, count };
        Ok(Self { vectors, kernel, weights, steps, reach, outputs })
    }

    pub fn run(&self, from: &[u8], stride: usize, rows: usize, to: &mut [u8], to_stride: usize) {
        with_vectors!(self.vectors, |v| self.sum(v, from, stride, rows, to, to_stride));
    }

    #[inline(always)]
    fn sum<V: Vectors>(
        &self,
        v: V,
        from: &[u8],
        stride: usize,
        rows: usize,
        to: &mut [u8],
        to_stride: usize,
    ) {
        assert!(rows > 0 && (rows - 1) * stride + self.reach <= from.len());
        assert!((rows - 1) * to_stride + self.outputs <= to.len());
        for y in (0..rows).step_by(4) {
            // The rows of a crop are too short for the hardware prefetcher.
            let ahead = if rows > FRESH_ROWS { y + 4..rows.min(y + 8) } else { 0..0 };
            for ahead in ahead.map(|y| &from[y * stride..][..self.reach]) {
                ahead.iter().step_by(64).chain(ahead.last()).for_each(prefetch);
            }
            // A short last block repeats its last row.
            let ys = [0, 1, 2, 3].map(|row| (y + row).min(rows - 1));
            let (from, to) = (from.as_ptr(), to.as_mut_ptr());
            let from = ys.map(|y| from.wrapping_add(y * stride));
            let to = ys.map(|y| to.wrapping_add(y * to_stride));
            // SAFETY: the assertions show that `reach` bytes can be read from each row, and
            // `outputs` written to each.
            unsafe {
                match self.kernel {
                    Kernel::Shuffled { groups, near: true } if V::BLOCKS > 1 => {
                        self.shuffle_unrolled::<V, true>(v, groups, from, to)
                    }
                    Kernel::Shuffled { groups, .. } => {
                        self.shuffle_unrolled::<V, false>(v, groups, from, to)
                    }
                    Kernel::DotProduct { first, count } => self.dot(v, first, count, from, to),
                }
            }
        }
    }

    /// # Safety
    /// Each of `from` must have `reach` bytes, and each of `to` `outputs`.
    #[inline(always)]
    unsafe fn shuffle_unrolled<V: Vectors, const NEAR: bool>(
        &self,
        v: V,
        groups: &[Group],
        from: [*const u8; 4],
        to: [*mut u8; 4],
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.steps {
                1 => self.shuffle::<V, NEAR>(v, groups, 1, from, to),
                2 => self.shuffle::<V, NEAR>(v, groups, 2, from, to),
                3 => self.shuffle::<V, NEAR>(v, groups, 3, from, to),
                steps => self.shuffle::<V, NEAR>(v, groups, steps, from, to),
            }
        }
    }

    /// # Safety
    /// Each of `from` must have `reach` bytes, and each of `to` `outputs`.
    #[inline(always)]
    unsafe fn shuffle<V: Vectors, const NEAR: bool>(
        &self,
        v: V,
        groups: &[Group],
        steps: usize,
        from: [*const u8; 4],
        to: [*mut u8; 4],
    ) {
        for (index, (group, weights)) in
            groups.iter().zip(self.weights.chunks_exact(steps)).enumerate()
        {
            // SAFETY: `reach` is the end of the last load of any group.
            let (left, right) = unsafe {
                let first = group.levels::<V, NEAR>(v, 0, weights, from);
                let last = match V::PARTS {
                    1 => first,
                    _ => group.levels::<V, NEAR>(v, 1, weights, from),
                };
                (v.block(first, 0), v.block(last, V::BLOCKS - 1))
            };
            let (upper, lower) = left.bitcast::<u32x4<V>>().interleave(right.bitcast::<u32x4<V>>());
            let (upper, lower): (f64x2<V>, f64x2<V>) = (upper.bitcast(), lower.bitcast());
            for (to, eight) in to.into_iter().zip([upper[0], upper[1], lower[0], lower[1]]) {
                // SAFETY: there is a group for each eight of the `outputs`.
                unsafe { to.add(8 * index).cast::<f64>().write_unaligned(eight) };
            }
        }
    }

    /// # Safety
    /// Each of `from` must have `reach` bytes, and each of `to` `outputs`.
    #[inline(always)]
    unsafe fn dot<V: Vectors>(
        &self,
        v: V,
        first: &[u32],
        count: &[u32],
        from: [*const u8; 4],
        to: [*mut u8; 4],
    ) {
        let outputs = first.iter().zip(count).zip(self.weights.chunks_exact(self.steps));
        for (output, ((&first, &count), weights)) in outputs.enumerate() {
            let mut sums = [Sum::zero(v); 4];
            for (step, weights) in weights[..count.div_ceil(16) as usize].iter().enumerate() {
                for (sum, row) in sums.iter_mut().zip(from) {
                    // SAFETY: `reach` is the end of the last of these loads.
                    let bytes = unsafe { &*row.add(first as usize + 16 * step).cast() };
                    // All the products are added up, so it does not matter which form a pair.
                    let (left, right) = v.repeat(bytes).widen();
                    for part in 0..V::PARTS {
                        sum.add(v, [left, right][part].bitcast(), weights.load(v, part));
                    }
                }
            }
            let [a, b] = v.unzip(sums[0].joined(), sums[1].joined());
            let [c, d] = v.unzip(sums[2].joined(), sums[3].joined());
            let [even, odd] = v.unzip(a + b, c + d);
            let mut all = i32x4::splat(v, HALF);
            for block in 0..V::BLOCKS {
                all += v.block((even + odd).to_bytes(), block).bitcast::<i32x4<V>>();
            }
            let all = V::i32s::block_splat(all) >> PRECISION;
            let words = v.pack_i16(all, all);
            let rows = v.pack_u8(words, words).bitcast::<V::u32s>()[0].to_le_bytes();
            for (to, level) in to.into_iter().zip(rows) {
                // SAFETY: `first` has `outputs` entries.
                unsafe { to.add(output).write(level) };
            }
        }
    }
}

impl Group {
    /// In each block of this part, four outputs of each row in turn.
    ///
    /// # Safety
    /// Each of `from` must have 16 bytes at each start, and two more for each further step.
    #[inline(always)]
    unsafe fn levels<V: Vectors, const NEAR: bool>(
        &self,
        v: V,
        part: usize,
        weights: &[Weights],
        from: [*const u8; 4],
    ) -> V::u8s {
        let (mut sums, shuffle) = ([Sum::zero(v); 4], v.load(&self.shuffle[part..]));
        let starts = self.starts;
        macro_rules! add {
            ($step:expr, $weights:expr) => {
                let (weights, skip) = ($weights.load(v, part), 2 * $step);
                for (sum, row) in sums.iter_mut().zip(from) {
                    // SAFETY: the caller's promise.
                    let at = |block: usize| unsafe { &*row.add(starts[block] + skip).cast() };
                    let bytes =
                        if NEAR { v.repeat(at(0)) } else { v.load_blocks(|n| at(part + n)) };
                    sum.add(v, v.shuffle(bytes, shuffle).bitcast(), weights);
                }
            };
        }
        // The first step stands apart, so that it need not add to the zeros.
        add!(0, weights[0]);
        for (before, weights) in weights[1..].iter().enumerate() {
            add!(before + 1, weights);
        }
        levels(v, sums)
    }
}

/// The pass down each column, a vector of pixels at a time.
pub(super) struct Vertical<'a> {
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
