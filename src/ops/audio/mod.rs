//! Audio ops. Apart from decoding, they take any array.

mod add_noise;
mod amplitude_to_db;
pub(super) mod clip;
#[cfg(feature = "audio")]
mod decode;
mod fix_length;
mod gain;
#[cfg_attr(not(feature = "audio"), allow(dead_code))]
mod lanes;
#[cfg(feature = "audio")]
mod lazy_clip;
#[cfg(feature = "audio")]
mod mel;
mod noise;
mod prepared;
#[cfg(feature = "audio")]
mod resample;
#[cfg_attr(not(feature = "audio"), allow(dead_code))]
pub(super) mod roles;
#[cfg(feature = "audio")]
mod segment;
mod spec_augment;
mod speed;
mod sums;

pub use add_noise::AddNoise;
pub use amplitude_to_db::{AmplitudeToDb, SpectrumType};
#[cfg(feature = "audio")]
pub use decode::DecodeAudio;
pub use fix_length::{FixLength, Keep};
pub use gain::RandomGain;
#[cfg(feature = "audio")]
pub use mel::{
    KaldiFbank, KaldiWindow, MelNorm, MelScale, MelSpectrogram, SignalPadding, SpectrumNorm,
    WhisperLogMel, WindowFn,
};
pub use noise::GaussianNoise;
#[cfg(feature = "audio")]
pub use segment::Seconds;
pub use spec_augment::SpecAugment;
pub use speed::RandomSpeed;

use super::arguments::{require, wrong_input};
use crate::sys::Scratch;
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

/// The shape of an op's input, which must be float32 with samples along its last axis.
fn clip_shape(input: &ValueType) -> Result<&[Option<usize>]> {
    same_floats(input)?;
    let shape = array_type(input)?.1;
    if shape.is_empty() { Err(wrong_input("a clip", input)) } else { Ok(shape) }
}

/// `len` floats of any value, which are all about to be written.
fn uncleared_floats(len: usize, scratch: &Scratch) -> Result<&mut [f32]> {
    Ok(&mut bytemuck::cast_slice_mut(scratch.words(len.div_ceil(2))?)[..len])
}

/// A ratio of two sample rates, in its lowest terms.
fn lowest_terms(from: usize, to: usize) -> (usize, usize) {
    let (mut divisor, mut other) = (from, to);
    while other > 0 {
        (divisor, other) = (other, divisor % other);
    }
    (from / divisor, to / divisor)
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
