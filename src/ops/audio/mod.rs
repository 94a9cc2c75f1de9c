//! Audio ops. Apart from decoding, they take any array.

pub(super) mod clip;
#[cfg(feature = "audio")]
mod decode;
mod fix_length;
mod gain;
#[cfg(feature = "audio")]
mod lazy_clip;
mod noise;
#[cfg(feature = "audio")]
mod resample;

#[cfg(feature = "audio")]
pub use decode::DecodeAudio;
pub use fix_length::{FixLength, Keep};
pub use gain::RandomGain;
pub use noise::GaussianNoise;

use super::arguments::{require, wrong_input};
use crate::types::{DType, Result, ValueType};

/// The dtype and the shape of an op's input, which must be an array.
fn array_type(input: &ValueType) -> Result<(DType, &[Option<usize>])> {
    let error = || wrong_input("an array", input);
    match input {
        ValueType::Array { dtype, shape } => Ok((*dtype, shape)),
        ValueType::Bytes => Err(error().remedy("Put decode_audio() or decode_npy() before it.")),
        _ => Err(error()),
    }
}

/// The result of an op that changes float32 values and keeps their shape.
fn same_floats(input: &ValueType) -> Result<ValueType> {
    if array_type(input)?.0 != DType::F32 {
        return Err(wrong_input("float32", input).remedy("Put cast(\"float32\") before it."));
    }
    Ok(input.clone())
}

/// Checks an argument that is one number, 0 or more, or a range that starts at `least` or more.
fn check_range(name: &str, given: &[f64], least: f64) -> Result<()> {
    let holds = match *given {
        [one] => one >= 0.0,
        [low, high] => least <= low && low <= high,
        _ => false,
    };
    require(holds && given.iter().all(|&number| (number as f32).is_finite()), || {
        let from = if least == 0.0 { "0 <= " } else { "" };
        format!("{name} must be 0 or more, or a pair with {from}low <= high, not {given:?}")
    })
}
