//! Ops on arrays of numbers.

mod cast;
mod multi_hot;
mod pads;
mod shape;

pub use cast::Cast;
pub use multi_hot::MultiHot;
pub use pads::PadTo;
pub(crate) use pads::{AxisPadding, Pads};
pub use shape::Shape;
