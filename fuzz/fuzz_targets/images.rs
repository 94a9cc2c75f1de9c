//! Every file gives an image or a bad record. The input is a file of any format, so any
//! PNG, WebP, BMP, GIF or PNM is a seed.

#![no_main]

mod image_file;

libfuzzer_sys::fuzz_target!(|file: &[u8]| image_file::decode(file));
