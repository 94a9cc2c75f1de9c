//! Decoders of image and audio files. They know nothing of ops.

pub(crate) mod audio;
pub(crate) mod image;
#[allow(missing_docs, reason = "it is public only with the feature internals")]
pub mod jpeg;
pub(crate) mod pixels;
