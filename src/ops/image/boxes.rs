//! The trait of geometry ops, and what they do to boxes and keypoints.

use std::fmt::Debug;
use std::sync::Arc;

use super::Fill;
use super::pixels::border::Window;
use crate::ops::roles::{BuiltIn, Roles};
use crate::sys::Scratch;
use crate::types::{DType, Error, Result, Rng};
use crate::{Op, Value};

/// An op that moves an image's pixels, in a way that `follow` can repeat.
pub(crate) trait GeometricOp {
    /// Moves `boxes` as the op moves their image. It must draw from `rng` exactly as `apply` does.
    fn move_boxes(&self, boxes: &mut Boxes<'_>, rng: &mut Rng) -> Result<()>;

    /// The op with a follower's own fill, such as a mask's. `None` if it never pads.
    fn with_fill(&self, _fill: &Fill) -> Option<Arc<dyn BuiltIn>> {
        None
    }

    /// The op for a follower that has `scale` times the image's height and width. `None` if that
    /// would not line up with the image, pixel for pixel. It pads with `fill`, or else as the op does.
    fn enlarged(&self, _scale: u32, _fill: Option<&Fill>) -> Option<Arc<dyn BuiltIn>> {
        None
    }

    /// Whether the size of its result depends on its draws.
    fn draws_size(&self) -> bool {
        false
    }

    /// Whether its draw depends on boxes. Then it takes the parts image and boxes, and
    /// `move_boxes` finds the latter in [`Boxes::guide`].
    fn is_guided(&self) -> bool {
        false
    }
}

impl<T: GeometricOp + Op + Debug> BuiltIn for T {
    fn roles(&self) -> Roles<'_> {
        Roles { moves_pixels: Some(self), draws_size: self.draws_size(), ..Roles::lazy() }
    }
}

/// Boxes and keypoints, and the size of the image that they lie on.
#[derive(Default)]
pub(crate) struct Boxes<'b> {
    /// Each box's left, top, right and bottom.
    pub(crate) corners: &'b mut [[f64; 4]],
    /// Each keypoint's x, y and visibility.
    pub(crate) keypoints: &'b mut [[f64; 3]],
    /// Height and width.
    pub(crate) size: (u32, u32),
    /// Whether they have been flipped an odd number of times.
    pub(crate) is_mirrored: bool,
    /// The boxes that a [guided](GeometricOp::is_guided) op draws from.
    pub(crate) guide: &'b [[f64; 4]],
}

/// A copy of an array of boxes.
pub(crate) fn corners_of<'a>(boxes: Value<'a>, scratch: &'a Scratch) -> Result<&'a mut [[f64; 4]]> {
    let boxes = boxes.as_array()?;
    if boxes.shape().last() != Some(&4) && !boxes.bytes().is_empty() {
        let cause = format!("an array of shape {:?} is not boxes", boxes.shape());
        return Err(Error::data(cause).remedy("Give [n, 4]: left, top, right and bottom."));
    }
    Ok(scratch.copy(boxes.cast(DType::F64, scratch)?.values::<f64>()?)?.as_chunks_mut().0)
}

impl Boxes<'_> {
    /// Clamps each box to the image. A keypoint outside it stays there, and becomes invisible.
    pub(crate) fn clamp(&mut self) {
        let (height, width) = (f64::from(self.size.0), f64::from(self.size.1));
        self.map_corners(|(x, y)| (x.clamp(0.0, width), y.clamp(0.0, height)));
        for [x, y, visibility] in self.keypoints.iter_mut() {
            if !((0.0..width).contains(x) && (0.0..height).contains(y)) {
                *visibility = 0.0;
            }
        }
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

    /// As in torchvision, a flip takes a box's sides for pixels' edges, and a keypoint for a pixel.
    pub(super) fn flip_x(&mut self) {
        let width = f64::from(self.size.1);
        self.map_corners(|(x, y)| (width - x, y));
        self.map_keypoints(|(x, y)| (width - 1.0 - x, y));
        self.is_mirrored ^= true;
    }

    pub(super) fn flip_y(&mut self) {
        let height = f64::from(self.size.0);
        self.map_corners(|(x, y)| (x, height - y));
        self.map_keypoints(|(x, y)| (x, height - 1.0 - y));
        self.is_mirrored ^= true;
    }

    /// Moves every box and keypoint, onto an image of `size`.
    pub(super) fn map(&mut self, size: (u32, u32), moved: impl Fn((f64, f64)) -> (f64, f64)) {
        self.map_corners(&moved);
        self.map_keypoints(&moved);
        self.size = size;
    }

    fn map_keypoints(&mut self, moved: impl Fn((f64, f64)) -> (f64, f64)) {
        self.keypoints.iter_mut().for_each(|[x, y, _]| (*x, *y) = moved((*x, *y)));
    }

    /// Replaces each box with the smallest one that holds its moved corners.
    fn map_corners(&mut self, moved: impl Fn((f64, f64)) -> (f64, f64)) {
        for corners in self.corners.iter_mut() {
            let [left, top, right, bottom] = *corners;
            let [(x, y), rest @ ..] =
                [(left, top), (right, top), (right, bottom), (left, bottom)].map(&moved);
            let grow = |[l, t, r, b]: [f64; 4], (x, y)| [l.min(x), t.min(y), r.max(x), b.max(y)];
            *corners = rest.into_iter().fold([x, y, x, y], grow);
        }
    }
}
