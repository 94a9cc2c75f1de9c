//! Ops on arrays of numbers.

mod cast;
mod features;
mod multi_hot;
mod pad_to;
mod pads;
mod random_replace;
mod shape;
mod slice;
mod standardize;

pub use cast::Cast;
pub use features::Features;
pub use multi_hot::MultiHot;
pub use pad_to::PadTo;
pub(crate) use pads::{AxisPadding, Pads};
pub use random_replace::RandomReplace;
pub use shape::Shape;
pub use slice::Slice;
pub use standardize::Standardize;
