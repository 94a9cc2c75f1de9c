//! Where an image lies in the one that was decoded.

use super::geometry::{Axis, Span};
use super::lazy::Image;

/// What crops, resizes, flips and padding have made of a decoded image.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    /// The height and width as decoded.
    pub original_size: (u32, u32),
    /// What has been cut off at the top and the bottom, and at the left and the right. It is in the
    /// pixels of the image as it is now. Padding is negative.
    pub cut: [[f32; 2]; 2],
}

impl Placement {
    pub(super) fn whole(original_size: (u32, u32)) -> Self {
        Self { original_size, cut: [[0.0; 2]; 2] }
    }
}

impl Image<'_> {
    pub(crate) fn placement(&self) -> Placement {
        let (extents, [down, across]) = (self.picture.extents(), self.picture_placement.cut);
        let cut = [
            cut_along(self.geometry.y, extents.height as u32, down),
            cut_along(self.geometry.x, extents.width as u32, across),
        ];
        Placement { cut, ..self.picture_placement }
    }
}

/// What is cut off both ends of an axis, whose picture is `len` long and lacks `cut` already.
fn cut_along(axis: Axis, len: u32, cut: [f32; 2]) -> [f32; 2] {
    let keep = |[before, after]: [f64; 2], span: Span, len: u32| {
        let before = before + f64::from(span.start);
        let after = after + f64::from(len) - f64::from(span.start + span.len);
        if span.reversed { [after, before] } else { [before, after] }
    };
    let mut cut = keep(cut.map(f64::from), axis.source, len);
    if let Some((size, visible)) = axis.resized {
        cut =
            keep(cut.map(|end| end * f64::from(size) / f64::from(axis.source.len)), visible, size);
    }
    cut.map(|end| end as f32)
}
