//! Image ops. Most only describe their result, and `pixels` computes it when it is read.

mod augmentation;
mod auto_augment;
mod boxes;
mod color_jitter;
mod crop;
mod decode;
mod enlarged;
mod fill;
mod filter_choice;
mod flip;
mod gaussian_blur;
mod geometry;
mod grayscale;
mod interval;
mod letterbox;
mod normalize;
mod pad;
pub(crate) mod pixels;
mod rand_augment;
mod random_adjust_sharpness;
mod random_affine;
mod random_crop;
mod random_erasing;
mod random_iou_crop;
mod random_levels;
mod random_perspective;
mod random_photometric_distort;
mod random_resize;
mod random_resized_crop;
mod random_rotation;
mod random_solarize;
mod random_zoom_out;
mod resize;
mod resize_to_bucket;
mod size;
mod timm;
mod warp;

pub use crate::codec::image::Mode;
pub use auto_augment::{AutoAugment, AutoAugmentPolicy};
pub(crate) use boxes::{Boxes, GeometricOp, corners_of};
pub use color_jitter::ColorJitter;
pub use crop::{CenterCrop, Crop};
pub use decode::DecodeImage;
pub(crate) use decode::size_of_file;
pub(crate) use enlarged::enlarged_size;
pub use fill::Fill;
pub use filter_choice::FilterChoice;
pub use flip::{RandomHorizontalFlip, RandomVerticalFlip};
pub use gaussian_blur::GaussianBlur;
pub use geometry::Geometry;
pub use grayscale::{Grayscale, RandomGrayscale};
pub use interval::Interval;
pub use letterbox::Letterbox;
pub use normalize::{Normalize, ToFloat};
pub use pad::{Pad, Padding};
pub use pixels::border::PaddingMode;
pub use pixels::geometry::Interpolation;
pub use rand_augment::{RandAugment, TrivialAugmentWide};
pub use random_adjust_sharpness::RandomAdjustSharpness;
pub use random_affine::{RandomAffine, Shear};
pub use random_crop::RandomCrop;
pub use random_erasing::{Erasure, RandomErasing};
pub use random_iou_crop::RandomIouCrop;
pub use random_levels::{RandomAutocontrast, RandomEqualize, RandomInvert, RandomPosterize};
pub use random_perspective::RandomPerspective;
pub use random_photometric_distort::RandomPhotometricDistort;
pub use random_resize::{RandomResize, RandomShortestSize, ScaleJitter};
pub use random_resized_crop::RandomResizedCrop;
pub use random_rotation::RandomRotation;
pub use random_solarize::RandomSolarize;
pub use random_zoom_out::RandomZoomOut;
pub use resize::Resize;
pub use resize_to_bucket::{BucketCrop, ResizeToBucket, aspect_buckets};
pub use size::Size;
pub use timm::TimmRandAugment;

use crate::types::{DType, Error, ImageType, Result, ValueType};

impl ImageType {
    /// Whether `to_float` or `normalize` has made its floats. A raw image's are as stored.
    pub(crate) fn is_scaled(self) -> bool {
        self.dtype.is_float() && !self.raw
    }
}

/// Checks that `input` is an image that has not been turned into floats.
fn unscaled_image(input: &ValueType) -> Result<ImageType> {
    let image = input.as_image()?;
    if image.is_scaled() {
        let cause = format!("it works on pixels as they were decoded, but gets {input}");
        return Err(Error::spec(cause).remedy("Put it before to_float() and normalize()."));
    }
    Ok(image)
}

/// Checks that `input` is an image of 8-bit colours.
fn colour_image(input: &ValueType) -> Result<ImageType> {
    let image = unscaled_image(input)?;
    if image.raw || image.dtype != DType::U8 {
        let cause =
            "it works on colours, but gets a raw image, whose values may be ids or measurements";
        return Err(Error::spec(cause).remedy("Decode with mode=\"rgb\", \"gray\" or \"rgba\"."));
    }
    Ok(image)
}

/// Whether `given` values are one for all of an image's channels, or one for each.
fn suits_channels(given: usize, channels: Option<usize>) -> bool {
    given == 1 || channels.map_or((1..=4).contains(&given), |count| count == given)
}
