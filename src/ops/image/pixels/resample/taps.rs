//! Which pixels each output of a pass is made from, and with what weights.
//!
//! The arithmetic is exactly Pillow's, since one different rounding changes pixels.

use std::ops::Range;

use super::super::geometry::{Axis, Interpolation, Span};
use super::PRECISION;
use crate::sys::{OutOfMemory, Scratch, Simd};

/// One axis of a filtered resize, in the pixels of the reduced picture.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scaling {
    source: Span,
    size: u32,
    visible: Span,
    filter: Interpolation,
    reduction: u32,
    /// Where the crop begins inside the first pixel of `source`.
    origin: f64,
    scale: f64,
}

impl Scaling {
    /// `None` if the axis is not filtered.
    pub fn new(axis: Axis, interpolation: Interpolation, reduction: u32) -> Option<Self> {
        let (size, visible) = axis.resized.filter(|_| interpolation != Interpolation::Nearest)?;
        let Span { start, len, reversed } = axis.source;
        let (first, end) = (start / reduction, (start + len).div_ceil(reduction));
        let margin = if reversed { end * reduction - (start + len) } else { start % reduction };
        Some(Self {
            source: Span { start: first, len: end - first, reversed },
            size,
            visible,
            filter: interpolation,
            reduction,
            origin: f64::from(margin) / f64::from(reduction),
            scale: f64::from(len) / f64::from(reduction) / f64::from(size),
        })
    }

    pub fn reduction(&self) -> usize {
        self.reduction as usize
    }

    /// How many pixels the axis loses.
    pub fn shrinkage(&self) -> i64 {
        i64::from(self.source.len) - i64::from(self.size)
    }

    /// The pixels of the picture that any tap reads.
    pub fn reach(&self) -> Range<usize> {
        let (first, _) = self.bounds(self.centre(self.visible.start));
        let (_, end) = self.bounds(self.centre(self.visible.start + self.visible.len - 1));
        let ends = [first as u32, end as u32 - 1].map(|index| self.source.at(index) as usize);
        ends[0].min(ends[1])..ends[0].max(ends[1]) + 1
    }

    #[inline(always)]
    fn centre(&self, index: u32) -> f64 {
        self.origin + (f64::from(index as i32) + 0.5) * self.scale
    }

    /// The first tap and the one after the last, counted along the source span.
    #[inline(always)]
    fn bounds(&self, centre: f64) -> (f64, f64) {
        let radius = match self.filter {
            Interpolation::Box | Interpolation::Nearest => 0.5,
            Interpolation::Bilinear => 1.0,
            Interpolation::Bicubic => 2.0,
            Interpolation::Lanczos => 3.0,
        };
        let support = self.scale.max(1.0) * radius;
        let (first, end) = ((centre - support + 0.5).trunc(), (centre + support + 0.5).trunc());
        let len = f64::from(self.source.len);
        (if first > 0.0 { first } else { 0.0 }, if end < len { end } else { len })
    }
}

/// The taps of each output of a pass. The outputs are padded to a multiple of eight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Taps<'a> {
    /// Each output's first pixel, counted from the start of [`Scaling::reach`].
    pub(super) first: &'a [u32],
    pub(super) count: &'a [u32],
    /// Every output's first weight, then every second one, and so on. Past an output's count they
    /// are zero, up to an even number for all.
    pub(super) weights: &'a [i32],
}

impl<'a> Taps<'a> {
    pub fn new(scaling: &Scaling, simd: Simd, scratch: &'a Scratch) -> Result<Self, OutOfMemory> {
        simd.vectorised(
            #[inline(always)]
            || match scaling.filter {
                Interpolation::Box | Interpolation::Nearest => {
                    Self::compute(scaling, rectangle, scratch)
                }
                Interpolation::Bilinear => Self::compute(scaling, triangle, scratch),
                Interpolation::Bicubic => Self::compute(scaling, keys_cubic, scratch),
                Interpolation::Lanczos => Self::compute(scaling, lanczos, scratch),
            },
        )
    }

    /// The weights of one output.
    pub(super) fn of(&self, output: usize) -> impl Iterator<Item = i32> {
        let weights = self.weights[output..].iter().step_by(self.first.len());
        weights.copied().take(self.count[output] as usize)
    }

    /// Each loop runs over the outputs, so that it vectorises.
    #[inline(always)]
    fn compute(
        scaling: &Scaling,
        filter: impl Fn(f64) -> f64,
        scratch: &'a Scratch,
    ) -> Result<Self, OutOfMemory> {
        let (visible, source) = (scaling.visible, scaling.source);
        let n = (visible.len as usize).next_multiple_of(8);
        let floats = || scratch.zeroed::<f64>(n);
        let (centres, firsts, ends, sums) = (floats()?, floats()?, floats()?, floats()?);
        let (first, count) = (scratch.zeroed::<u32>(n)?, scratch.zeroed::<u32>(n)?);
        for i in 0..n {
            centres[i] = scaling.centre(visible.at((i as u32).min(visible.len - 1)));
            (firsts[i], ends[i]) = scaling.bounds(centres[i]);
            (first[i], count[i]) = (to_int(firsts[i]) as u32, to_int(ends[i] - firsts[i]) as u32);
        }

        let most = count.iter().copied().max().unwrap_or(0) as usize;
        let (exact, step) = (scratch.zeroed::<f64>(most * n)?, 1.0 / scaling.scale.max(1.0));
        for (tap, weights) in exact.chunks_exact_mut(n).enumerate() {
            for i in 0..n {
                let at = firsts[i] + tap as f64;
                let weight = filter((at - centres[i] + 0.5) * step);
                weights[i] = if at < ends[i] { weight } else { 0.0 };
                sums[i] += weights[i];
            }
        }
        // Rounding can leave an output of the box filter without any weight.
        sums.iter_mut().for_each(|sum| *sum = if *sum == 0.0 { 1.0 } else { *sum });
        let weights = scratch.zeroed::<i32>(most.next_multiple_of(2) * n)?;
        for (weights, exact) in weights.chunks_exact_mut(n).zip(exact.chunks_exact(n)) {
            for i in 0..n {
                let weight = exact[i] / sums[i] * f64::from(1 << PRECISION);
                weights[i] = to_int((weight + 0.5f64.copysign(weight)).trunc());
            }
        }

        if source.reversed {
            for i in 0..n {
                let taps = count[i] as usize;
                (0..taps / 2).for_each(|tap| weights.swap(tap * n + i, (taps - 1 - tap) * n + i));
                first[i] = source.len - first[i] - count[i];
            }
        }
        let reach = scaling.reach().start as u32 - source.start;
        first.iter_mut().for_each(|first| *first -= reach);
        Ok(Self { first, count, weights })
    }
}

/// Converts a float that holds an integer. Unlike `as`, this vectorises.
#[inline(always)]
fn to_int(number: f64) -> i32 {
    (number + (3u64 << 51) as f64).to_bits() as i32
}

#[inline(always)]
fn rectangle(x: f64) -> f64 {
    if x > -0.5 && x <= 0.5 { 1.0 } else { 0.0 }
}

#[inline(always)]
fn triangle(x: f64) -> f64 {
    let x = x.abs();
    if x < 1.0 { 1.0 - x } else { 0.0 }
}

#[inline(always)]
fn keys_cubic(x: f64) -> f64 {
    let x = x.abs();
    let (near, far) = ((1.5 * x - 2.5) * x * x + 1.0, (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5);
    if x < 1.0 {
        near
    } else if x < 2.0 {
        far
    } else {
        0.0
    }
}

/// `sinc(x) sinc(x / 3)`. The sine of the whole angle follows from that of its third, and that from
/// its series. This vectorises, and is within 1e-14 of the C library's, in weights of 22 bits.
#[inline(always)]
fn lanczos(x: f64) -> f64 {
    const TERMS: [f64; 14] = {
        let (mut terms, mut n) = ([1.0; 14], 1);
        while n < terms.len() {
            terms[n] = -terms[n - 1] / (2 * n * (2 * n + 1)) as f64;
            n += 1;
        }
        terms
    };
    let third = x * std::f64::consts::FRAC_PI_3;
    let (square, mut sinc) = (third * third, 0.0);
    for n in (0..TERMS.len()).rev() {
        sinc = sinc * square + TERMS[n];
    }
    let weight = sinc * sinc * (1.0 - sinc * sinc * square * (4.0 / 3.0));
    if x.abs() < 3.0 { weight } else { 0.0 }
}
