//! Ops: each turns one value of a sample into another.
//!
//! The built-in ones have torchvision's names, arguments and defaults. Write your own with [`Op`].

/// Declares a chained setter for each optional argument of an op.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty),* $(,)?) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, $name: $type) -> Self {
            self.$name = $name.into();
            self
        }
    )*};
}

mod arguments;
mod image;
pub(crate) mod op;
pub(crate) mod registry;
pub(crate) mod sample;
pub(crate) mod value;

pub(crate) use image::pixels::lazy;
pub use image::{
    CenterCrop, Crop, DecodeImage, Fill, Interpolation, Mode, Normalize, Pad, Padding, PaddingMode,
    RandomCrop, RandomHorizontalFlip, RandomResizedCrop, RandomVerticalFlip, Resize, Size, ToFloat,
};
#[cfg(doc)]
use op::Op;
