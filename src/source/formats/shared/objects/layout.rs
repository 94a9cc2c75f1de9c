//! How an index holds images and their objects. A change here raises the version of each format
//! that uses it: COCO, YOLO and VOC.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// The sections that the objects take. An index's own begin at `COUNT`.
pub(crate) mod section {
    /// A [`Summary`](super::Summary), as JSON.
    pub const SUMMARY: usize = 0;
    pub const IMAGES: usize = 1;
    /// Each image's path, and then a note that is the format's own. Each ends in a NUL.
    pub const PATHS: usize = 2;
    /// In the order in which they were read.
    pub const OBJECTS: usize = 3;
    /// The objects' numbers, image by image.
    pub const ORDER: usize = 4;
    /// Where each image begins in that order, and then the end.
    pub const STARTS: usize = 5;
    /// Each object's segmentation and then its keypoints, or a caption as a JSON string. They are
    /// read with `pread`, since they are most of the index.
    pub const SHAPES: usize = 6;
    pub const COUNT: usize = 7;
}

/// A segmentation is `u32` words, of which the first is its kind. For polygons, each one's count of
/// coordinates follows, and then those, as [`fifths`].
pub(crate) const POLYGONS: u32 = 0;
/// The height, the width and the run lengths follow.
pub(crate) const RLE: u32 = 1;
/// An invalid segmentation. Only its own image's masks fail.
pub(crate) const DAMAGED: u32 = 2;

/// A polygon's coordinate, in fifths of a pixel, as pycocotools rounds it.
#[inline]
pub(crate) fn fifths(pixels: f64) -> u32 {
    (5.0 * pixels + 0.5) as i32 as u32
}

/// For each number that objects have as their `label`, the label that a record gives.
pub(crate) type Labels = BTreeMap<i64, i64>;

#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Summary {
    /// The stamp of the annotation file, if there is just one.
    pub stamp: u64,
    pub fingerprint: u64,
    pub classes: Vec<String>,
    /// `None` if each label is stored as it is.
    pub labels: Option<Labels>,
    /// Whether `image_id` is text, which is then each image's note.
    pub has_named_images: bool,
    /// False for a file of nothing but captions.
    pub has_objects: bool,
    pub has_masks: bool,
    /// The most keypoints that an object has, if any has some.
    pub keypoints: Option<usize>,
    pub has_difficult: bool,
    pub has_captions: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ImageEntry {
    pub id: i64,
    pub path: u64,
    /// 0 where it is not known.
    pub height: u32,
    pub width: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Object {
    pub label: i64,
    pub corners: [f32; 4],
    /// Where its part of the section `SHAPES` begins.
    pub shapes: u64,
    /// Or those of its caption.
    pub segmentation_bytes: u32,
    /// How many follow the segmentation, each as three `f32`.
    pub keypoints: u16,
    pub flags: u16,
}

impl Object {
    pub const CROWD: u16 = 1;
    pub const DIFFICULT: u16 = 2;
    pub const DAMAGED_KEYPOINTS: u16 = 4;
    /// It is no object, but one of its image's captions.
    pub const CAPTION: u16 = 8;

    pub fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }
}
