//! What the machine offers: memory, processors and their instructions.

mod budget;
mod scratch;
mod simd;

pub use budget::{Budget, OutOfMemory, Reservation};
pub use scratch::Scratch;
pub use simd::Simd;
