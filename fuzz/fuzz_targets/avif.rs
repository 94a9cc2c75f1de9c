//! Every AVIF gives an image or a bad record. The input is a file, so any AVIF is a seed.

#![no_main]

mod image_file;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if file.get(4..8) == Some(b"ftyp") {
        image_file::decode(file);
    }
});
