//! A Gaussian blur. Each plane is copied with a mirrored margin, which makes both passes one flat
//! loop that runs in place.

use std::ops::Add;

use super::super::border::PaddingMode;
use crate::Sample;
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::sys::simd::{Vectors, with_vectors};
use crate::sys::{Scratch, Simd};
use crate::types::Result;

/// Samples that are summed at once, in registers.
const RUN: usize = 32;
/// No pass reaches further beyond the samples that it is asked for.
const OVERRUN: usize = 128;
/// Up to this radius, 16-bit rounding errors add up to less than a quarter of a level.
const MAX_U16_RADIUS: u32 = 15;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Blur {
    /// The taps on each side of the middle one, across and down.
    pub radii: [u32; 2],
    pub sigma: f64,
}

/// The number type that the passes compute in.
trait Level: PartialEq + Add<Output = Self> + bytemuck::Pod {
    fn from_level(level: u8) -> Self;
    fn to_level(self) -> u8;
    /// The weight that takes a running sum of weights from `before` to `after`.
    fn weight(before: f64, after: f64) -> Self;
    fn times(self, weight: Self) -> Self;
    /// What this many products lose by rounding, on average.
    fn rounding_bias(products: usize) -> Self;

    /// Replaces each of the first `len` samples with the sum of the taps that begin at it and lie
    /// `step` apart.
    #[inline(always)]
    fn pass(samples: &mut [Self], len: usize, step: usize, weights: &[Self], _: Simd) {
        plain_pass(samples, len, step, weights);
    }
}

/// Levels in 128ths, so that the sum of two fits, and weights in 65536ths.
impl Level for u16 {
    #[inline(always)]
    fn from_level(level: u8) -> Self {
        Self::from(level) << 7
    }

    #[inline(always)]
    fn to_level(self) -> u8 {
        ((self + 64) >> 7) as u8
    }

    fn weight(before: f64, after: f64) -> Self {
        ((after * 65536.0).round() - (before * 65536.0).round()) as Self
    }

    #[inline(always)]
    fn times(self, weight: Self) -> Self {
        ((u32::from(self) * u32::from(weight)) >> 16) as Self
    }

    fn rounding_bias(products: usize) -> Self {
        products as Self / 2
    }

    fn pass(samples: &mut [Self], len: usize, step: usize, weights: &[Self], simd: Simd) {
        match simd.vectors() {
            Some(vectors) => with_vectors!(vectors, |v| simd_pass(v, samples, len, step, weights)),
            None => plain_pass(samples, len, step, weights),
        }
    }
}

impl Level for f32 {
    #[inline(always)]
    fn from_level(level: u8) -> Self {
        level.into()
    }

    /// The addition rounds, and leaves the level in the low bits. Unlike `as`, it vectorises.
    #[inline(always)]
    fn to_level(self) -> u8 {
        (self + (1 << 23) as Self).to_bits() as u8
    }

    fn weight(before: f64, after: f64) -> Self {
        (after - before) as Self
    }

    #[inline(always)]
    fn times(self, weight: Self) -> Self {
        self * weight
    }

    fn rounding_bias(_: usize) -> Self {
        0.0
    }
}

impl Blur {
    #[inline(always)]
    pub(super) fn run(&self, planes: &mut PlanesMut<'_>, sample: &Sample<'_>) -> Result<()> {
        match self.radii[0].max(self.radii[1]) {
            ..=MAX_U16_RADIUS => self.run_in::<u16>(planes, sample),
            _ => self.run_in::<f32>(planes, sample),
        }
    }

    #[inline(always)]
    fn run_in<N: Level>(&self, planes: &mut PlanesMut<'_>, sample: &Sample<'_>) -> Result<()> {
        let (Extents { channels, height, width, .. }, scratch) = (planes.extents, sample.scratch);
        let across = self.weights::<N>(self.radii[0], scratch)?;
        let down = self.weights::<N>(self.radii[1], scratch)?;
        let (reach, lead) = (across.len() - 1, down.len() - 1);
        if reach + lead == 0 {
            return Ok(());
        }
        let (columns, rows) = (mirrored(width, reach, scratch)?, mirrored(height, lead, scratch)?);
        let stride = columns.len();
        // The last run of a pass reaches beyond the last row.
        let (len, beyond) = (stride * rows.len(), stride + OVERRUN);
        let mut loan = scratch.lend((len + beyond) * size_of::<N>())?;
        let samples: &mut [N] = bytemuck::cast_slice_mut(loan.bytes());
        samples[len..].fill(N::zeroed());
        for channel in 0..channels {
            for (to, &y) in samples.chunks_exact_mut(stride).zip(rows) {
                let row = &*planes.row(channel, y);
                to[reach..].iter_mut().zip(row).for_each(|(to, &level)| *to = N::from_level(level));
                for at in 0..reach {
                    for at in [at, stride - 1 - at] {
                        to[at] = N::from_level(row[columns[at]]);
                    }
                }
            }
            N::pass(samples, height * stride, stride, down, sample.simd);
            N::pass(samples, height * stride, 1, across, sample.simd);
            for (from, y) in samples.chunks_exact(stride).zip(0..height) {
                let row = planes.row(channel, y);
                row.iter_mut().zip(from).for_each(|(level, from)| *level = from.to_level());
            }
        }
        Ok(())
    }

    /// The weight of each pair of taps from the middle outwards, up to the last that is not zero.
    /// The middle tap is paired with itself.
    fn weights<'a, N: Level>(&self, radius: u32, scratch: &'a Scratch) -> Result<&'a [N]> {
        let sums = scratch.zeroed::<f64>(radius as usize + 2)?;
        sums[1] = 0.5;
        for tap in 1..=radius as usize {
            sums[tap + 1] =
                sums[tap] + libm::exp(-0.5 * (tap * tap) as f64 / (self.sigma * self.sigma));
        }
        let whole = 2.0 * sums[sums.len() - 1];
        let weights = scratch.zeroed::<N>(sums.len() - 1)?;
        for (weight, sums) in weights.iter_mut().zip(sums.windows(2)) {
            *weight = N::weight(sums[0] / whole, sums[1] / whole);
        }
        Ok(&weights[..=weights.iter().rposition(|&weight| weight != N::zeroed()).unwrap_or(0)])
    }
}

/// The pixel that each of `len + 2 * margin` positions shows.
fn mirrored(len: usize, margin: usize, scratch: &Scratch) -> Result<&[usize]> {
    let pixels = scratch.zeroed(len + 2 * margin)?;
    for (pixel, at) in pixels.iter_mut().zip(-(margin as i64)..) {
        *pixel = PaddingMode::Reflect.source(at, len as i64).unwrap_or(0) as usize;
    }
    Ok(pixels)
}

#[inline(always)]
fn plain_pass<N: Level>(samples: &mut [N], len: usize, step: usize, weights: &[N]) {
    let middle = (weights.len() - 1) * step;
    for start in (0..len).step_by(RUN) {
        let mut sums = [N::rounding_bias(weights.len()); RUN];
        for (tap, &weight) in weights.iter().enumerate() {
            let before = &samples[start + middle - tap * step..][..RUN];
            let after = &samples[start + middle + tap * step..][..RUN];
            for at in 0..RUN {
                sums[at] = sums[at] + (before[at] + after[at]).times(weight);
            }
        }
        samples[start..][..RUN].copy_from_slice(&sums);
    }
}

/// Eight vectors at a time.
#[inline(always)]
fn simd_pass<V: Vectors>(v: V, samples: &mut [u16], len: usize, step: usize, weights: &[u16]) {
    let (middle, lanes) = ((weights.len() - 1) * step, V::BYTES / 2);
    for start in (0..len).step_by(8 * lanes) {
        let mut sums: [V::u16s; 8] = [v.splat(u16::rounding_bias(weights.len())); 8];
        for (tap, &weight) in weights.iter().enumerate() {
            let before = &samples[start + middle - tap * step..][..8 * lanes];
            let after = &samples[start + middle + tap * step..][..8 * lanes];
            for (at, sum) in sums.iter_mut().enumerate() {
                let pair = v.load::<V::u16s>(&before[at * lanes..])
                    + v.load::<V::u16s>(&after[at * lanes..]);
                *sum += v.mul_high_u16(pair, v.splat(weight));
            }
        }
        let to = &mut samples[start..][..8 * lanes];
        for (at, &sum) in sums.iter().enumerate() {
            v.store(sum, &mut to[at * lanes..]);
        }
    }
}
