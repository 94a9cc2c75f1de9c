//! Audio ops. Apart from decoding, they take any array.

mod augment;
pub(super) mod clip;
#[cfg(feature = "audio")]
mod decode;
mod fix_length;
#[cfg(feature = "audio")]
mod lazy_clip;
#[cfg(feature = "audio")]
mod resample;

pub use augment::{GaussianNoise, RandomGain};
#[cfg(feature = "audio")]
pub use decode::DecodeAudio;
pub use fix_length::{FixLength, Keep};

use crate::types::{DType, Error, Result, ValueType};

/// The dtype and the shape of an op's input, which must be an array.
fn array_type(input: &ValueType) -> Result<(DType, &[Option<usize>])> {
    let error = || Error::spec(format!("it takes an array, but gets {input}"));
    match input {
        ValueType::Array { dtype, shape } => Ok((*dtype, shape)),
        ValueType::Bytes => Err(error().remedy("Put decode_audio() or decode_npy() before it.")),
        _ => Err(error()),
    }
}
