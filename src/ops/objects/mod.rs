//! Ops on the objects of an image, and on their boxes.

mod box_format;
mod sanitize;

pub(crate) use box_format::BoxLayout;
pub use box_format::{BoxFormat, Coordinates};
pub use sanitize::Sanitize;
