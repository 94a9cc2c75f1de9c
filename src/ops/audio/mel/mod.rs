//! Ops that give a clip's energy in bands of the mel scale, frame by frame.

mod fft;
mod fft_number;
mod filters;
mod kaldi;
mod kaldi_bands;
mod signal;
mod spectrogram;
mod transform;
mod whisper;

pub use filters::{MelNorm, MelScale};
pub use kaldi::{KaldiFbank, KaldiWindow};
pub use signal::SignalPadding;
pub use spectrogram::{MelSpectrogram, SpectrumNorm, WindowFn};
pub use whisper::WhisperLogMel;

use crate::ops::arguments::require;
use crate::ops::audio::roles::AudioRoles;
use crate::ops::roles::{Content, Roles};
use crate::types::{Error, Result};

/// The most samples in a frame, and the most bands.
const MAX_FRAME: usize = 1 << 16;
const MAX_BANDS: usize = 1 << 12;

fn check_within(name: &str, given: usize, least: usize, most: usize) -> Result<()> {
    require((least..=most).contains(&given), || {
        format!("{name} must be from {least} to {most}, not {given}")
    })
}

/// The error for a clip that does not fill a frame.
fn too_short(cause: String) -> Error {
    Error::data(cause).remedy("Pad it first, or pass on_error=\"skip\".")
}

/// The roles of an op that makes features of sound at `rate`.
fn roles<'o>(rate: u32) -> Roles<'o> {
    let audio = AudioRoles { takes_rate: Some(rate), ..AudioRoles::default() };
    Roles { gives: Content::Spectrogram, audio, ..Roles::default() }
}
