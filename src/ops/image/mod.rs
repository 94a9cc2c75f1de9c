//! Image ops. `formats` turns files into pixels, and `pixels` does the work that the ops describe.

mod crop;
mod decode;
mod flip;
mod formats;
mod normalize;
mod pad;
pub(crate) mod pixels;
mod random_crop;
mod random_resized_crop;
mod resize;
mod size;

pub use crop::{CenterCrop, Crop};
pub use decode::DecodeImage;
pub use flip::{RandomHorizontalFlip, RandomVerticalFlip};
pub use formats::Mode;
pub use normalize::{Normalize, ToFloat};
pub use pad::{Fill, Pad, Padding};
pub use pixels::border::PaddingMode;
pub use pixels::geometry::Interpolation;
pub use random_crop::RandomCrop;
pub use random_resized_crop::RandomResizedCrop;
pub use resize::Resize;
pub use size::Size;

use crate::types::{Error, ImageType, Result, ValueType};

/// The input of an op that works on whole-number pixels.
fn before_floats(input: &ValueType) -> Result<ImageType> {
    let image = input.as_image()?;
    if image.dtype.is_float() {
        return Err(Error::spec(format!("it works on whole-number pixels, but gets {input}"))
            .remedy("Put it before to_float() and normalize()."));
    }
    Ok(image)
}
