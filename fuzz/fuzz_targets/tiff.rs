//! Every TIFF gives an image or a bad record. The input is a file, so any TIFF is a seed.

#![no_main]

mod image_file;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if file.starts_with(b"II") || file.starts_with(b"MM") {
        image_file::decode(file);
    }
});
