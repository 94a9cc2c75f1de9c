//! Decoders of image and audio files. They know nothing of ops.

#[cfg(feature = "audio")]
pub(crate) mod audio;
mod bytes;
pub(crate) mod image;
#[cfg(any(feature = "audio", feature = "avif"))]
#[cfg_attr(not(feature = "avif"), allow(dead_code))]
mod iso_boxes;
#[allow(missing_docs, reason = "it is public only with the feature internals")]
pub mod jpeg;
pub(crate) mod pixels;
mod vp8;

use std::fmt::Display;

use crate::types::Error;

fn damaged(format: &str, why: impl Display) -> Error {
    Error::data(format!("the file is a damaged or cut short {format}: {why}"))
}

/// The error for a valid file of a kind that there is no decoder for.
fn unsupported(kind: impl Display, remedy: &str) -> Error {
    Error::data(format!("the file is {kind}, which flatbatch cannot decode")).remedy(remedy)
}
