//! Any file gives values or an error, and the same ones when it is opened again.
//!
//! Any Arrow file or stream is a seed. Uncompressed columns of over 32 bytes a row are read in place,
//! and large compressed ones reach the shard cache.

#![no_main]

use flatbatch::{Dataset, ErrorKind, OpenOptions, Scratch};

/// Reads the first records, and tells which of their fields could be read.
fn read(data: &Dataset) -> Vec<bool> {
    let (scratch, mut outcomes) = (Scratch::default(), Vec::new());
    for index in 0..data.len().min(16) {
        for field in data.fields().iter().take(64) {
            let error = data.read(index, &field.name, &scratch).err();
            assert!(error.as_ref().is_none_or(|error| error.kind() != ErrorKind::Bug), "{error:?}");
            outcomes.push(error.is_none());
        }
    }
    outcomes
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.arrow");
    std::fs::write(&path, input).unwrap();
    let options = OpenOptions::new().cache_dir(folder.path()).cache_limit(64 << 20);
    if let Ok(data) = options.open(&path) {
        assert_eq!(read(&data), read(&options.open(&path).unwrap()));
    }
});
