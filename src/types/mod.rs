//! The words that every other module speaks: errors, element types, shapes and random draws.

mod array;
mod byte_size;
mod convert;
mod dtype;
mod error;
mod interrupt;
pub(crate) mod json;
pub(crate) mod json_scanner;
mod logarithm;
mod normals;
pub(crate) mod npy;
mod number;
mod panic;
mod permutation;
mod rng;
mod stopwatch;
mod value_type;

pub use array::Array;
pub(crate) use byte_size::ByteSize;
pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Result};
pub(crate) use error::{lock, unknown};
pub(crate) use interrupt::Interrupt;
pub(crate) use logarithm::ln;
pub(crate) use normals::Normals;
pub(crate) use number::Number;
pub(crate) use panic::catch_panic;
pub(crate) use permutation::Permutation;
pub use rng::Rng;
pub(crate) use rng::{hash_text, keyed, mix, scale_down};
pub(crate) use stopwatch::{Stage, Stopwatch};
pub use value_type::{ImageType, ValueType};
