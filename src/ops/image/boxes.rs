//! The trait of geometry ops, and what they do to boxes.

use std::fmt::Debug;
use std::sync::Arc;

use super::pixels::border::Window;
use crate::Op;
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Result, Rng};

/// An op that moves an image's pixels, in a way that `follow` can repeat.
pub(crate) trait GeometricOp {
    /// Moves `boxes` as the op moves their image. It must draw from `rng` exactly as `apply` does.
    fn move_boxes(&self, boxes: &mut Boxes<'_>, rng: &mut Rng) -> Result<()>;

    /// The op with a fill of 0, for masks. `None` if it has no fill.
    fn with_zero_fill(&self) -> Option<Arc<dyn BuiltIn>> {
        None
    }
}

impl<T: GeometricOp + Op + Debug> BuiltIn for T {
    fn roles(&self) -> Roles<'_> {
        Roles { moves_pixels: Some(self), ..Roles::lazy() }
    }
}

/// Boxes, each as left, top, right and bottom, and the size of the image that they lie on.
pub(crate) struct Boxes<'b> {
    pub(crate) corners: &'b mut [[f64; 4]],
    /// Height and width.
    pub(crate) size: (u32, u32),
}

impl Boxes<'_> {
    /// Clamps each box to the image.
    pub(crate) fn clamp(&mut self) {
        let (height, width) = (f64::from(self.size.0), f64::from(self.size.1));
        self.map(self.size, |(x, y)| (x.clamp(0.0, width), y.clamp(0.0, height)));
    }

    pub(super) fn cut(&mut self, Window { top, left, size }: Window) {
        self.map(size, |(x, y)| (x - left as f64, y - top as f64));
        self.clamp();
    }

    pub(super) fn resize(&mut self, size: (u32, u32)) {
        let ratio = |new: u32, old: u32| f64::from(new) / f64::from(old);
        let (down, across) = (ratio(size.0, self.size.0), ratio(size.1, self.size.1));
        self.map(size, |(x, y)| (x * across, y * down));
    }

    pub(super) fn flip_x(&mut self) {
        let width = f64::from(self.size.1);
        self.map(self.size, |(x, y)| (width - x, y));
    }

    pub(super) fn flip_y(&mut self) {
        let height = f64::from(self.size.0);
        self.map(self.size, |(x, y)| (x, height - y));
    }

    /// Replaces each box with the smallest one that holds its moved corners, on an image of `size`.
    pub(super) fn map(&mut self, size: (u32, u32), moved: impl Fn((f64, f64)) -> (f64, f64)) {
        for corners in self.corners.iter_mut() {
            let [left, top, right, bottom] = *corners;
            let [(x, y), rest @ ..] =
                [(left, top), (right, top), (right, bottom), (left, bottom)].map(&moved);
            let grow = |[l, t, r, b]: [f64; 4], (x, y)| [l.min(x), t.min(y), r.max(x), b.max(y)];
            *corners = rest.into_iter().fold([x, y, x, y], grow);
        }
        self.size = size;
    }
}
