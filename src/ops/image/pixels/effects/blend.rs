//! Brightness, contrast, saturation and sharpness. As in Pillow, each blends the image with a
//! *base*: black, its mean, its luma, or a smoothed copy.
//!
//! The loops work in 16 bits, so that they vectorise well.

use crate::Sample;
use crate::codec::pixels::luma;
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::sys::Simd;
use crate::sys::simd::{Vectors, with_vectors};
use crate::types::Result;

/// Pixels that are worked on at once.
const RUN: usize = 2048;

/// `base + factor * (level - base)` in float32, clamped and rounded down.
#[derive(Clone, Copy, Debug)]
pub(super) enum Blend {
    /// The factor in 16.16 fixed point, where that gives the same levels. It takes half the time.
    Fixed(i16, i16),
    Float(f32),
}

/// One level for all pixels, or one for each.
trait Base: Copy {
    fn part(self, start: usize, len: usize) -> Self;
    fn levels(self, len: usize) -> impl Iterator<Item = u8>;
    fn vector<V: Vectors>(self, v: V) -> V::u8s;
}

impl Base for u8 {
    #[inline(always)]
    fn part(self, _: usize, _: usize) -> Self {
        self
    }

    #[inline(always)]
    fn levels(self, len: usize) -> impl Iterator<Item = u8> {
        (0..len).map(move |_| self)
    }

    #[inline(always)]
    fn vector<V: Vectors>(self, v: V) -> V::u8s {
        v.splat(self)
    }
}

impl Base for &[u8] {
    #[inline(always)]
    fn part(self, start: usize, len: usize) -> Self {
        &self[start..][..len]
    }

    #[inline(always)]
    fn levels(self, len: usize) -> impl Iterator<Item = u8> {
        self[..len].iter().copied()
    }

    #[inline(always)]
    fn vector<V: Vectors>(self, v: V) -> V::u8s {
        v.load(self)
    }
}

impl Blend {
    #[inline(always)]
    pub fn new(factor: f32) -> Self {
        // A bound on float32's total rounding error, in units of 2^-24.
        const ERROR: i32 = 1 << 10;
        let whole = factor.round();
        let fraction = ((factor - whole) * (1 << 24) as f32) as i32;
        // Products are rounded down, so any fraction will do whose products lie between the same
        // whole numbers as the true ones.
        let agrees = |short: i32| {
            let differing = (1..256).fold(0, |bits, difference| {
                let (exact, near) = (fraction * difference, (short << 8) * difference);
                bits | ((exact - ERROR) ^ near) | ((exact + ERROR) ^ near) | ((near - 1) ^ near)
            });
            differing >> 24 == 0
        };
        for short in [fraction >> 8, (fraction >> 8) + 1] {
            if whole < 100.0 && short < 1 << 15 && agrees(short) {
                return Self::Fixed(whole as i16, short as i16);
            }
        }
        Self::Float(factor.min(256.0))
    }

    fn run(self, levels: &mut [u8], base: impl Base, simd: Simd) {
        match simd.vectors() {
            Some(vectors) => with_vectors!(vectors, |v| self.run_simd(v, levels, base)),
            None => self.run_plain(levels, base),
        }
    }

    #[inline(always)]
    fn run_simd<V: Vectors>(self, v: V, levels: &mut [u8], base: impl Base) {
        let Self::Fixed(whole, fraction) = self else { return self.run_plain(levels, base) };
        let (levels, rest) = levels.split_at_mut(levels.len() / V::BYTES * V::BYTES);
        self.run_plain(rest, base.part(levels.len(), rest.len()));
        let base = base.part(0, levels.len());
        for (index, levels) in levels.chunks_exact_mut(V::BYTES).enumerate() {
            let bases = v.widen(base.part(index * V::BYTES, V::BYTES).vector(v));
            let mut halves = v.widen(v.load(levels));
            for (half, base) in halves.iter_mut().zip(bases) {
                let difference = *half - base;
                *half = base + difference * whole + v.mul_high(difference, v.splat(fraction));
            }
            v.store(v.pack_u8(halves[0], halves[1]), levels);
        }
    }

    #[inline(always)]
    fn run_plain(self, levels: &mut [u8], base: impl Base) {
        let base = base.levels(levels.len());
        match self {
            Self::Fixed(whole, fraction) => {
                for (level, base) in levels.iter_mut().zip(base) {
                    let difference = i16::from(*level) - i16::from(base);
                    let part = ((i32::from(difference) * i32::from(fraction)) >> 16) as i16;
                    *level = (i16::from(base) + difference * whole + part).clamp(0, 255) as u8;
                }
            }
            Self::Float(factor) => {
                for (level, base) in levels.iter_mut().zip(base) {
                    let exact = f32::from(base) + factor * (f32::from(*level) - f32::from(base));
                    // The sum holds the whole number in its low bits. Unlike `as`, this vectorises.
                    *level = (exact.clamp(0.0, 255.0).floor() + (1 << 23) as f32).to_bits() as u8;
                }
            }
        }
    }

    /// Blends with one level everywhere.
    #[inline(always)]
    pub fn with_level(self, planes: &mut PlanesMut<'_>, level: u8, simd: Simd) {
        self.run(planes.colours(), level, simd);
    }

    #[inline(always)]
    pub fn with_luma(self, planes: &mut PlanesMut<'_>, simd: Simd) {
        let Some([red, green, blue]) = planes.rgb() else { return };
        let mut base = [0; RUN];
        let runs = red.chunks_mut(RUN).zip(green.chunks_mut(RUN)).zip(blue.chunks_mut(RUN));
        for ((red, green), blue) in runs {
            lumas([red, green, blue], &mut base);
            for levels in [red, green, blue] {
                self.run(levels, &base[..], simd);
            }
        }
    }

    /// Blends with a mean of 3 by 3 pixels in which the middle counts five times. The edge stays.
    #[inline(always)]
    pub fn with_smoothed(self, planes: &mut PlanesMut<'_>, sample: &Sample<'_>) -> Result<()> {
        let Extents { height, width, .. } = planes.extents;
        if height < 3 || width < 3 {
            return Ok(());
        }
        let len = (height - 2) * width - 2;
        let base = sample.scratch.zeroed::<u8>(len)?;
        for plane in planes.colours().chunks_exact_mut(height * width) {
            for (run, base) in base.chunks_mut(RUN).enumerate() {
                smooth(&plane[run * RUN..], width, base);
            }
            let inner = &mut plane[width + 1..][..len];
            for edge in (width - 2..len).step_by(width) {
                base[edge..edge + 2].copy_from_slice(&inner[edge..edge + 2]);
            }
            self.run(inner, &*base, sample.simd);
        }
        Ok(())
    }
}

/// The smoothed levels from `plane[width + 1]` on, for up to [`RUN`] pixels. The loops index
/// nothing, since a bounds check would keep them from being vectorised.
#[inline(always)]
fn smooth(plane: &[u8], width: usize, to: &mut [u8]) {
    let columns = &mut [0u16; RUN + 2][..to.len() + 2];
    let rows = plane.iter().zip(&plane[width..]).zip(&plane[2 * width..]);
    for (sum, ((&above, &middle), &below)) in columns.iter_mut().zip(rows) {
        *sum = u16::from(above) + u16::from(middle) + u16::from(below);
    }
    let sums = columns.iter().zip(&columns[1..]).zip(&columns[2..]);
    for ((to, &own), ((left, middle), right)) in to.iter_mut().zip(&plane[width + 1..]).zip(sums) {
        *to = ((left + middle + right + 4 * u16::from(own) + 6) / 13) as u8;
    }
}

#[inline(always)]
fn lumas([red, green, blue]: [&[u8]; 3], to: &mut [u8]) {
    for (to, ((&red, &green), &blue)) in to.iter_mut().zip(red.iter().zip(green).zip(blue)) {
        *to = luma(red, green, blue);
    }
}

/// The mean luma, rounded.
#[inline(always)]
pub(super) fn mean(planes: &mut PlanesMut<'_>) -> u8 {
    let (pixels, mut sum) = (planes.extents.height * planes.extents.width, 0);
    let mut run = [0; RUN];
    for start in (0..pixels).step_by(RUN) {
        let len = RUN.min(pixels - start);
        let levels = match planes.rgb() {
            Some([red, green, blue]) => {
                lumas([&red[start..], &green[start..], &blue[start..]], &mut run);
                &run[..len]
            }
            None => &planes.bytes[start..][..len],
        };
        for levels in levels.chunks(256) {
            sum += usize::from(levels.iter().map(|&level| u16::from(level)).sum::<u16>());
        }
    }
    ((2 * sum + pixels) / (2 * pixels)) as u8
}

/// Replaces the first plane with the luma.
#[inline(always)]
pub(super) fn to_luma(planes: &mut PlanesMut<'_>) {
    let Some([red, green, blue]) = planes.rgb() else { return };
    for (red, (&green, &blue)) in red.iter_mut().zip(green.iter().zip(&*blue)) {
        *red = luma(*red, green, blue);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Rng;

    #[test]
    fn a_fixed_factor_gives_the_levels_of_its_float() {
        let (mut rng, mut fixed) = (Rng::new(1), 0);
        let levels: Vec<u8> = (0..=255).collect();
        for _ in 0..2000 {
            let factor = rng.uniform(0.0, 3.0) as f32;
            fixed += usize::from(matches!(Blend::new(factor), Blend::Fixed(..)));
            for base in [0, 255, rng.bits() as u8] {
                let [chosen, float] = [Blend::new(factor), Blend::Float(factor)].map(|blend| {
                    let mut levels = levels.clone();
                    blend.run_plain(&mut levels, base);
                    levels
                });
                assert_eq!(chosen, float, "{factor}");
            }
        }
        assert!(fixed > 1800, "{fixed}");
    }
}
