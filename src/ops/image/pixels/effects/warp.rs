//! Affine warps. The arithmetic is exactly Pillow's, since rounding decides which pixel is taken.

use super::super::geometry::Interpolation;
use super::super::lazy::Image;
use super::{Effect, interpolate, nearest};
use crate::Sample;
use crate::codec::pixels::LONGEST_SIDE;
use crate::codec::pixels::planes::PlanesMut;
use crate::types::{DType, Error, Result};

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

    /// Takes the nearest pixel, and fills with black.
    pub fn new(matrix: [f64; 6], size: (u32, u32)) -> Self {
        Self { matrix, size, interpolation: Interpolation::Nearest, fill: [0; 4] }
    }

    #[inline(always)]
    pub(super) fn source(&self, (x, y): (f64, f64)) -> (f64, f64) {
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
        from: PlanesMut<'a>,
        dtype: DType,
        sample: &Sample<'a>,
    ) -> Result<PlanesMut<'a>> {
        let mut to =
            PlanesMut::uncleared(Effect::Warp(*self).extents(from.extents), sample.scratch)?;
        // A filter leaves whole pixels as they are, but not their colours under an alpha.
        let [a, b, c, d, e, f] = self.matrix;
        let is_shift = [a, b, d, e] == [1.0, 0.0, 0.0, 1.0] && c.fract() == 0.0 && f.fract() == 0.0;
        let (only_copies, warp) = (is_shift && from.extents.channels % 2 == 1, *self);
        match if only_copies { Interpolation::Nearest } else { self.interpolation } {
            Interpolation::Nearest => sample.simd.vectorised(
                #[inline(always)]
                || nearest::warp(self, from.view(), &mut to, dtype, sample.scratch),
            )?,
            filter => interpolate::warp(
                from,
                &mut to,
                #[inline(always)]
                move |point| warp.source(point),
                filter,
                self.fill,
                sample,
            )?,
        }
        Ok(to)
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
