//! Carries each value's [`Content`] from step to step. This is also the one place where the plan
//! interprets a value that nobody has declared, from its field's name or its shape.

use crate::ops::roles::Content;
use crate::plan::Step;
use crate::types::{DType, ValueType};

#[derive(Clone, Copy, Default)]
pub(in crate::plan) struct Tracked {
    /// What the value is at this step.
    pub current: Content,
    /// The strongest declaration so far. It outlasts a change of type, as when a mask is cast.
    declared: Content,
}

impl Tracked {
    /// The content of a step's result, where `self` is its input's and the step `gives` that.
    pub(super) fn then(self, gives: Content, result: &ValueType) -> Self {
        let declared = match (self.declared, gives) {
            (Content::Keypoints, Content::Boxes) => gives,
            (declared, _) => declared.max(gives),
        };
        let current = match (declared, result) {
            (Content::PixelMask | Content::InstanceMasks, _) => declared,
            (_, ValueType::Image(image)) if image.layered => Content::InstanceMasks,
            (_, ValueType::Image(image)) if image.raw || declared == Content::Mask => Content::Mask,
            (_, ValueType::Image(_)) => Content::Image,
            // An array that was made from pixels still shows them.
            _ if self.current >= Content::Image => self.current,
            (Content::Boxes, _) if !can_be_boxes(result) => Content::Unknown,
            (Content::Keypoints, _) if !can_be_keypoints(result) => Content::Unknown,
            _ => declared,
        };
        Self { current, declared }
    }
}

/// What a field of this name holds, by convention.
pub(super) fn of_field(name: &str) -> Content {
    match name {
        "boxes" => Content::Boxes,
        "keypoints" => Content::Keypoints,
        _ => Content::Unknown,
    }
}

/// What `follow` takes the value of a step for. `mask` is its argument of that name.
pub(super) fn of_follower(
    Step { value_type: follower, content, .. }: &Step,
    mask: bool,
) -> Content {
    if can_be_boxes(follower) {
        Content::Boxes
    } else if content.current == Content::Keypoints {
        Content::Keypoints
    } else if mask && follower.as_image().is_ok() {
        Content::Mask
    } else {
        Content::Unknown
    }
}

/// Whether a value that a user's code is given may hold an image's pixels.
pub(super) fn can_be_image(value: &ValueType) -> bool {
    matches!(value, ValueType::Array { shape, .. } if shape.len() == 3) || value.as_image().is_ok()
}

fn can_be_keypoints(value: &ValueType) -> bool {
    matches!(value, ValueType::Array { dtype: DType::F32 | DType::F64, shape }
        if matches!(shape[..], [_, _, None | Some(3)]))
}

pub(super) fn can_be_boxes(value: &ValueType) -> bool {
    matches!(value, ValueType::Array { dtype: DType::F32 | DType::F64, shape }
        if matches!(shape[..], [None | Some(4)] | [_, None | Some(4)]))
}
