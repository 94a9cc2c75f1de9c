//! Perspective warps, with Pillow's arithmetic.

use super::super::geometry::Interpolation;
use super::super::lazy::Image;
use super::{Effect, interpolate, nearest};
use crate::Sample;
use crate::codec::pixels::planes::{Extents, Planes, PlanesMut};
use crate::codec::pixels::sample_value::encode;
use crate::types::{DType, Result};

/// A projective map. `(x, y, 1)` times it is a point, once divided by its last coordinate.
type Matrix = [[f64; 3]; 3];

/// Where each pixel of a result comes from. The result has its source's size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Perspective {
    /// The matrix from the result to the source, by rows, without its last term of 1. torchvision
    /// rounds them to float32.
    coefficients: [f32; 8],
    interpolation: Interpolation,
    fill: [u16; 4],
}

impl Perspective {
    /// Moves the corner pixels of an image to `corners`, each `(x, y)`, clockwise from the top left.
    /// `None` if no warp does that, as when three lie on a line.
    pub fn onto(
        corners: [(f64, f64); 4],
        (height, width): (u32, u32),
        interpolation: Interpolation,
        fill: [u16; 4],
    ) -> Option<Self> {
        let [first, second, third, fourth] = corners.map(|(x, y)| [x, y, 1.0]);
        // Each side, as the row whose product with a point is zero on that side.
        let (left, top) = (cross(first, fourth), cross(first, second));
        let right = cross(second, third);
        // The x that a point shows is 0 on the left and 1 on the right: `left` over a sum of `left`
        // and `right`. Their weights put all of the bottom side at one y, which is `top` over that sum.
        let (left_weight, right_weight) =
            (dot(right, fourth) * dot(top, third), dot(left, third) * dot(top, fourth));
        let sum = [0, 1, 2].map(|at| left[at] * left_weight + right[at] * right_weight);
        let top_weight = dot(right, fourth) * dot(left, third);
        let scaled = |row: [f64; 3], by: f64| row.map(|term| term * by / sum[2]);
        let matrix = [
            scaled(left, left_weight * f64::from(width - 1)),
            scaled(top, top_weight * f64::from(height - 1)),
            scaled(sum, 1.0),
        ];
        let coefficients = std::array::from_fn(|at| matrix[at / 3][at % 3] as f32);
        let is_warp = [left_weight, right_weight, dot(left, second), sum[2]].map(f64::is_normal);
        (is_warp == [true; 4]).then_some(Self { coefficients, interpolation, fill })
    }

    /// The warped image. A raw one is never blended.
    pub fn apply<'a>(mut self, image: Image<'a>, sample: &Sample<'a>) -> Result<Image<'a>> {
        image.check_fill(&self.fill)?;
        if image.raw {
            self.interpolation = Interpolation::Nearest;
        }
        image.with_effect(Effect::Perspective(self), sample)
    }

    /// Where a point of the source ends up.
    pub fn destination(&self, (x, y): (f64, f64)) -> (f64, f64) {
        let [top, middle, bottom] = self.matrix();
        let columns = [cross(middle, bottom), cross(bottom, top), cross(top, middle)];
        let [x, y, w] = [0, 1, 2].map(|row| dot(columns.map(|column| column[row]), [x, y, 1.0]));
        (x / w, y / w)
    }

    #[inline(always)]
    fn matrix(&self) -> Matrix {
        let [a, b, c, d, e, f, g, h] = self.coefficients.map(f64::from);
        [[a, b, c], [d, e, f], [g, h, 1.0]]
    }

    pub(super) fn run<'a>(
        &self,
        from: PlanesMut<'a>,
        dtype: DType,
        sample: &Sample<'a>,
    ) -> Result<PlanesMut<'a>> {
        let mut to = PlanesMut::uncleared(from.extents, sample.scratch)?;
        let (Self { interpolation, fill, .. }, matrix) = (*self, self.matrix());
        match interpolation {
            Interpolation::Nearest => sample.simd.vectorised(
                #[inline(always)]
                || self.nearest(from.view(), &mut to, dtype, sample),
            )?,
            _ => interpolate::warp(
                from,
                &mut to,
                #[inline(always)]
                move |point| source(&matrix, point),
                interpolation,
                fill,
                sample,
            )?,
        }
        Ok(to)
    }

    #[inline(always)]
    fn nearest(
        &self,
        from: Planes<'_>,
        to: &mut PlanesMut<'_>,
        dtype: DType,
        sample: &Sample<'_>,
    ) -> Result<()> {
        let (Extents { height, width, .. }, matrix) = (from.extents, self.matrix());
        let offsets = sample.scratch.zeroed::<usize>(width)?;
        let fills = self.fill.map(|fill| encode(fill.into(), dtype));
        let (right, bottom) = (width as f64, height as f64);
        for y in 0..height {
            for (x, offset) in offsets.iter_mut().enumerate() {
                let (u, v) = source(&matrix, (f64::from(x as i32) + 0.5, y as f64 + 0.5));
                let inside = (u >= 0.0) & (u < right) & (v >= 0.0) & (v < bottom);
                let index = interpolate::to_index(v.floor() * right + u.floor());
                *offset = if inside { index } else { nearest::OUTSIDE };
            }
            nearest::copy_row(from, offsets, fills, to, y);
        }
        Ok(())
    }
}

/// The point of the source that a point of the result shows.
#[inline(always)]
fn source(&[top, middle, bottom]: &Matrix, (x, y): (f64, f64)) -> (f64, f64) {
    let point = [x, y, 1.0];
    (dot(top, point) / dot(bottom, point), dot(middle, point) / dot(bottom, point))
}

#[inline(always)]
fn dot([a, b, c]: [f64; 3], [x, y, z]: [f64; 3]) -> f64 {
    a * x + b * y + c * z
}

fn cross([a, b, c]: [f64; 3], [x, y, z]: [f64; 3]) -> [f64; 3] {
    [b * z - c * y, c * x - a * z, a * y - b * x]
}
