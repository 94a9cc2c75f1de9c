//! The expression that joins an image's boxes, labels, masks and keypoints, row by row.

use std::sync::Arc;

use super::expr::{Expr, Node};
use crate::ops::roles::Content;

/// An image's objects: named parts that each have a row for every object.
///
/// They [`follow`](Expr::follow) an image as one, and [`Sanitize`](crate::ops::Sanitize) drops a row
/// from all of them. A column takes one part, with [`Get`](crate::ops::Get).
///
/// ```
/// use flatbatch::ops::{DecodeImage, Get, RandomResizedCrop, Sanitize};
/// use flatbatch::{Objects, field};
///
/// let image = field("image").then(DecodeImage::new()).then(RandomResizedCrop::new(512));
/// let objects = Objects::new().boxes("boxes").labels("labels").part("crowd", "iscrowd").build();
/// let objects = objects.follow(&image).then(Sanitize::new());
/// let (boxes, labels) = (objects.then(Get::new("boxes")), objects.then(Get::new("labels")));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Objects {
    /// The boxes come first.
    pub(super) parts: Vec<(String, Expr)>,
    pub(super) flip_pairs: Vec<(usize, usize)>,
}

impl Objects {
    pub(super) const BOXES: &str = "boxes";

    /// Objects with no parts yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// `[n, 4]`: left, top, right and bottom, in pixels.
    pub fn boxes(self, boxes: impl Into<Expr>) -> Self {
        self.part(Self::BOXES, boxes)
    }

    /// The class of each object.
    pub fn labels(self, labels: impl Into<Expr>) -> Self {
        self.part("labels", labels)
    }

    /// `[n, H, W]`: a mask for each object.
    pub fn masks(self, masks: impl Into<Expr>) -> Self {
        self.part("masks", masks)
    }

    /// `[n, k, 3]`: the x, y and visibility of each object's points.
    pub fn keypoints(self, keypoints: impl Into<Expr>) -> Self {
        self.part("keypoints", keypoints)
    }

    /// The keypoints that change places in a flip, such as the left and the right eye.
    pub fn flip_pairs(self, pairs: impl IntoIterator<Item = (usize, usize)>) -> Self {
        Self { flip_pairs: pairs.into_iter().collect(), ..self }
    }

    /// Any other array with a row for each object. Geometry leaves it as it is.
    pub fn part(mut self, name: impl Into<String>, part: impl Into<Expr>) -> Self {
        let name = name.into();
        self.parts.retain(|(other, _)| *other != name);
        let at = if name == Self::BOXES { 0 } else { self.parts.len() };
        self.parts.insert(at, (name, part.into()));
        self
    }

    /// The expression that has these parts.
    pub fn build(self) -> Expr {
        Expr(Arc::new(Node::Objects(self)))
    }

    /// What the part of this name holds. Geometry moves those that are known.
    pub(super) fn content_of(name: &str) -> Content {
        match name {
            Self::BOXES => Content::Boxes,
            "masks" => Content::InstanceMasks,
            "keypoints" => Content::Keypoints,
            _ => Content::Unknown,
        }
    }
}
