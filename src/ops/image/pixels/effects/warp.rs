//! Affine warps. The arithmetic is exactly Pillow's, since rounding decides which pixel is taken.

use super::super::geometry::Interpolation;
use super::super::lazy::Image;
use super::Effect;
use crate::Sample;
use crate::codec::pixels::planes::{Extents, Planes, PlanesMut};
use crate::codec::pixels::sample_value::{encode, prefix};
use crate::codec::pixels::{LONGEST_SIDE, alpha, by_depth};
use crate::types::{DType, Error, Result};

/// The offset of a pixel that shows the fill.
const OUTSIDE: usize = usize::MAX;
/// How far a filter's taps reach beyond the image.
const MARGIN: usize = 2;

/// Where each pixel of a result comes from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Warp {
    /// The result's point `(x, y)` shows the source's `(ax + by + c, dx + ey + f)`. Pixels have
    /// their corners at whole numbers.
    pub matrix: [f64; 6],
    /// The result's height and width.
    pub size: (u32, u32),
    pub interpolation: Interpolation,
    pub fill: [u16; 4],
}

impl Warp {
    /// Shears, scales and turns clockwise about `center`, and then shifts. Angles are in degrees,
    /// and pairs are `(x, y)`.
    pub fn affine(
        size: (u32, u32),
        center: Option<(f64, f64)>,
        angle: f64,
        shift: (f64, f64),
        scale: f64,
        shear: (f64, f64),
    ) -> Self {
        let center = center.unwrap_or(centre_of(size));
        let (angle, shear_y) = (angle.to_radians(), shear.1.to_radians());
        let (slant, squeeze) = (libm::tan(shear.0.to_radians()), libm::cos(shear_y));
        let (sin, cos) = libm::sincos(angle - shear_y);
        let (a, c) = (cos / squeeze, sin / squeeze);
        let (b, d) = (a * slant + libm::sin(angle), libm::cos(angle) - c * slant);
        let [a, b, d, e] = [d, b, -c, a].map(|term| term / scale);
        let (x, y) = (center.0 + shift.0, center.1 + shift.1);
        Self::new([a, b, center.0 - a * x - b * y, d, e, center.1 - d * x - e * y], size)
    }

    /// Turns anticlockwise by `angle` degrees. With `expand`, the result holds the whole image.
    pub fn rotation(
        size: (u32, u32),
        center: Option<(f64, f64)>,
        angle: f64,
        expand: bool,
        interpolation: Interpolation,
    ) -> Self {
        let angle = angle.rem_euclid(360.0);
        let (sin, cos) = libm::sincos(-angle.to_radians());
        let (sin, cos) = (to_15_decimals(sin), to_15_decimals(cos));
        let (x, y) = center.unwrap_or(centre_of(size));
        let matrix = [cos, sin, x - (cos * x + sin * y), -sin, cos, y - (cos * y - sin * x)];
        let mut warp = Self::new(matrix, size);
        let (height, width) = (f64::from(size.0), f64::from(size.1));

        let upright = angle % 180.0 == 0.0;
        let on_its_side = angle % 180.0 == 90.0 && (expand || size.0 == size.1);
        if center.is_none() && (upright || on_its_side) {
            // This only moves whole pixels, so nothing is interpolated.
            warp.size = if upright { size } else { (size.1, size.0) };
        } else {
            warp.interpolation = interpolation;
            if expand {
                let corners = [(0.0, 0.0), (width, 0.0), (width, height), (0.0, height)];
                let corners = corners.map(|corner| warp.source(corner));
                warp.size = (span(corners.map(|(_, y)| y)), span(corners.map(|(x, _)| x)));
            }
        }
        if expand {
            let growth = (f64::from(warp.size.1) - width, f64::from(warp.size.0) - height);
            (warp.matrix[2], warp.matrix[5]) = warp.source((-growth.0 / 2.0, -growth.1 / 2.0));
        }
        warp
    }

    /// The warped image. A raw one is never blended.
    pub fn apply<'a>(mut self, image: Image<'a>, sample: &Sample<'a>) -> Result<Image<'a>> {
        let (height, width) = self.size;
        if !(1..=LONGEST_SIDE).contains(&height) || !(1..=LONGEST_SIDE).contains(&width) {
            return Err(Error::data(format!("it would give an image of {width}x{height}")));
        }
        image.check_fill(&self.fill)?;
        if image.raw {
            self.interpolation = Interpolation::Nearest;
        }
        image.with_effect(Effect::Warp(self), sample)
    }

    fn new(matrix: [f64; 6], size: (u32, u32)) -> Self {
        Self { matrix, size, interpolation: Interpolation::Nearest, fill: [0; 4] }
    }

    #[inline(always)]
    fn source(&self, (x, y): (f64, f64)) -> (f64, f64) {
        let [a, b, c, d, e, f] = self.matrix;
        (a * x + b * y + c, d * x + e * y + f)
    }

    /// Where a point of the source ends up.
    pub fn destination(&self, (x, y): (f64, f64)) -> (f64, f64) {
        let [a, b, c, d, e, f] = self.matrix;
        let (x, y, determinant) = (x - c, y - f, a * e - b * d);
        ((e * x - b * y) / determinant, (a * y - d * x) / determinant)
    }

    pub(super) fn run<'a>(
        &self,
        mut from: PlanesMut<'a>,
        dtype: DType,
        sample: &Sample<'a>,
    ) -> Result<PlanesMut<'a>> {
        let mut to =
            PlanesMut::uncleared(Effect::Warp(*self).extents(from.extents), sample.scratch)?;
        if self.interpolation == Interpolation::Nearest {
            self.nearest(from.view(), &mut to, dtype, sample)?;
            return Ok(to);
        }
        alpha::premultiply(&mut from);
        let from = with_margin(from.view(), sample)?;
        sample.simd.vectorised(
            #[inline(always)]
            || match self.interpolation {
                Interpolation::Bicubic => self.interpolate(from, &mut to, cubic, sample),
                _ => self.interpolate(from, &mut to, linear, sample),
            },
        )?;
        alpha::unpremultiply(&mut to);
        Ok(to)
    }

    /// Pillow finds the nearest pixel in one of three ways, which break ties differently.
    fn nearest(
        &self,
        from: Planes<'_>,
        to: &mut PlanesMut<'_>,
        dtype: DType,
        sample: &Sample<'_>,
    ) -> Result<()> {
        let ([a, b, c, d, e, f], Extents { channels, height, width, depth }) =
            (self.matrix, to.extents);
        let offset = |x: i32, y: i32| {
            let (x, y) = (x as usize, y as usize);
            let inside = (x < from.extents.width) & (y < from.extents.height);
            if inside { y * from.extents.width + x } else { OUTSIDE }
        };
        let offset_at = |(x, y): (f64, f64)| match x >= 0.0 && y >= 0.0 {
            true => offset(x as i32, y as i32),
            false => OUTSIDE,
        };
        let (right, bottom) = (width as f64, height as f64);
        let corners = [(0.0, 0.0), (right, 0.0), (right, bottom), (0.0, bottom)];
        let small =
            corners.map(|at| self.source(at)).iter().all(|(x, y)| x.abs().max(y.abs()) < 32768.0);
        let fixed = |term: f64| (term * 65536.0 + 0.5).floor() as i32;

        let offsets = sample.scratch.zeroed::<usize>(width)?;
        let first = (c + a * 0.5 + b * 0.5, f + d * 0.5 + e * 0.5);
        let (mut row_start, fills) = (first, self.fill.map(|fill| encode(fill.into(), dtype)));
        for y in 0..height {
            if dtype != DType::U16 && b == 0.0 && d == 0.0 {
                let steps = std::iter::successors(Some(row_start), |&(x, y)| Some((x + a, y)));
                offsets.iter_mut().zip(steps).for_each(|(to, at)| *to = offset_at(at));
                row_start.1 += e;
            } else if dtype != DType::U16 && small {
                let start =
                    |first, down| fixed(first).wrapping_add(fixed(down).wrapping_mul(y as i32));
                let (mut at, step) = ((start(first.0, b), start(first.1, e)), (fixed(a), fixed(d)));
                for to in offsets.iter_mut() {
                    *to = offset(at.0 >> 16, at.1 >> 16);
                    at = (at.0.wrapping_add(step.0), at.1.wrapping_add(step.1));
                }
            } else {
                for (x, to) in offsets.iter_mut().enumerate() {
                    *to = offset_at(self.source((x as f64 + 0.5, y as f64 + 0.5)));
                }
            }
            for (channel, &fill) in fills.iter().enumerate().take(channels) {
                let (from, to) = (from.data[channel], to.row(channel, y));
                by_depth!(depth, gather(from, offsets, fill, to));
            }
        }
        Ok(())
    }

    /// Filters `TAPS` by `TAPS` pixels. They are fetched a row at a time, so that the rest vectorises.
    #[inline(always)]
    fn interpolate<const TAPS: usize>(
        &self,
        from: Planes<'_>,
        to: &mut PlanesMut<'_>,
        filter: impl Fn([f64; TAPS], f64) -> f64,
        sample: &Sample<'_>,
    ) -> Result<()> {
        let (Extents { channels, height, width, .. }, scratch) = (to.extents, sample.scratch);
        let [right, bottom] =
            [from.extents.width, from.extents.height].map(|side| (side - 2 * MARGIN) as f64);
        let (across, down) = (scratch.zeroed::<f64>(width)?, scratch.zeroed::<f64>(width)?);
        let offsets = scratch.zeroed::<usize>(width)?;
        let fetched = scratch.zeroed::<u32>(width * TAPS)?;
        let lead = (MARGIN + 1 - TAPS / 2) as f64;
        for y in 0..height {
            for x in 0..width {
                let (u, v) = self.source((f64::from(x as i32) + 0.5, y as f64 + 0.5));
                let inside = (u >= 0.0) & (u < right) & (v >= 0.0) & (v < bottom);
                let (left, top) = ((u - 0.5).floor(), (v - 0.5).floor());
                (across[x], down[x]) = (u - 0.5 - left, v - 0.5 - top);
                let offset = to_index((top + lead) * from.stride as f64 + left + lead);
                offsets[x] = if inside { offset } else { OUTSIDE };
            }
            for (channel, &fill) in self.fill.iter().enumerate().take(channels) {
                // A filter leaves a uniform area as it is, so the fill needs no path of its own.
                let flat = u32::from_ne_bytes([fill as u8; 4]);
                for (tap, fetched) in fetched.chunks_exact_mut(width).enumerate() {
                    let rows = &from.data[channel][tap * from.stride..];
                    for (to, &offset) in fetched.iter_mut().zip(&*offsets) {
                        let four = rows.get(offset..).and_then(<[u8]>::first_chunk);
                        *to = four.map_or(flat, |&four| u32::from_le_bytes(four));
                    }
                }
                let mut rows = [&fetched[..width]; TAPS];
                for (tap, row) in rows.iter_mut().enumerate() {
                    *row = &fetched[tap * width..][..width];
                }
                let to = &mut to.row(channel, y)[..width];
                for x in 0..width {
                    let (mut row, mut column) = ([0.0; TAPS], [0.0; TAPS]);
                    for tap in 0..TAPS {
                        for (byte, level) in row.iter_mut().enumerate() {
                            *level = f64::from((rows[tap][x] >> (8 * byte) & 255) as i32);
                        }
                        column[tap] = filter(row, across[x]);
                    }
                    to[x] = to_index(filter(column, down[x]).clamp(0.0, 255.0).floor()) as u8;
                }
            }
        }
        Ok(())
    }
}

fn centre_of((height, width): (u32, u32)) -> (f64, f64) {
    (f64::from(width) / 2.0, f64::from(height) / 2.0)
}

fn to_15_decimals(number: f64) -> f64 {
    // The product is rounded itself, which may carry it past a half.
    let near = (number * 1e15).round();
    (near + libm::fma(number, 1e15, -near).round()) / 1e15
}

/// How many pixels it takes to cover these coordinates.
fn span(coordinates: [f64; 4]) -> u32 {
    let least = coordinates.into_iter().fold(f64::INFINITY, f64::min);
    (coordinates.into_iter().fold(least, f64::max).ceil() - least.floor()) as u32
}

fn gather<const DEPTH: usize>(from: &[u8], offsets: &[usize], fill: [u8; 8], to: &mut [u8]) {
    let (from, fill) = (from.as_chunks::<DEPTH>().0, prefix(fill));
    for (to, &offset) in to.as_chunks_mut().0.iter_mut().zip(offsets) {
        *to = *from.get(offset).unwrap_or(&fill);
    }
}

/// A copy with its edges repeated on all sides.
fn with_margin<'a>(from: Planes<'_>, sample: &Sample<'a>) -> Result<Planes<'a>> {
    let Extents { channels, height, width, .. } = from.extents;
    let extents =
        Extents { height: height + 2 * MARGIN, width: width + 2 * MARGIN, ..from.extents };
    let mut planes = PlanesMut::uncleared(extents, sample.scratch)?;
    for channel in 0..channels {
        for y in 0..extents.height {
            let row = from.row(channel, y.saturating_sub(MARGIN).min(height - 1));
            let to = planes.row(channel, y);
            to[..MARGIN].fill(row[0]);
            to[MARGIN..][..width].copy_from_slice(row);
            to[MARGIN + width..].fill(row[width - 1]);
        }
    }
    Ok(planes.freeze())
}

/// A whole number that is not negative, as an integer. Unlike `as`, this vectorises.
#[inline(always)]
fn to_index(number: f64) -> usize {
    ((number + (1u64 << 52) as f64).to_bits() & ((1 << 52) - 1)) as usize
}

#[inline(always)]
fn linear([a, b]: [f64; 2], t: f64) -> f64 {
    a + (b - a) * t
}

/// The cubic filter with a = -1, which is not the one that a resize uses.
#[inline(always)]
fn cubic([a, b, c, d]: [f64; 4], t: f64) -> f64 {
    b + t * (c - a + t * (2.0 * (a - b) + c - d + t * (b - a - c + d)))
}
