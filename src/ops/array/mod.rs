//! Ops on arrays of numbers.

mod cast;
mod multi_hot;
mod random_replace;
mod shape;

pub use cast::Cast;
pub use multi_hot::MultiHot;
pub use random_replace::RandomReplace;
pub use shape::Shape;
