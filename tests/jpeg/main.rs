//! The JPEG crop decoder against Pillow.

mod decoding;
mod pillow;
mod pixels;
