//! The JPEG crop decoder against Pillow.

mod damage;
mod decoding;
mod memory;
mod oddities;
mod pillow;
mod pixels;
mod reduction;
