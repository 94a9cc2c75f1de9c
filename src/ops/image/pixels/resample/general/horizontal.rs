//! The kernels of the pass along each row.

use fearless_simd::prelude::*;
use fearless_simd::{f64x2, i32x4, u32x4};

use super::super::{HALF, PRECISION, Taps};
use super::{Sum, levels, split};
use crate::codec::pixels::planes::SLACK;
use crate::sys::simd::{AnyVectors, Vectors, arrange_pairs, with_vectors};
use crate::sys::{OutOfMemory, Scratch, Simd, prefetch};

/// So few rows are a strip that a decoder has just made, and are in the cache.
const FRESH_ROWS: usize = 17;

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

/// Eight outputs, whose pixels are shuffled out of 16 bytes for each four.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C, align(32))]
struct Group {
    shuffle: [[u8; 16]; 2],
    starts: [usize; 2],
}

/// The pass along each row, four rows at a time.
pub(in super::super) struct Horizontal<'a> {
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
