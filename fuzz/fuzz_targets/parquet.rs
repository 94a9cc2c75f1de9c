//! Any file gives values or an error, and the same ones when it is opened again.
//!
//! Any Parquet file is a seed. Those with large columns reach the shard cache and reading in place.

#![no_main]

use std::{fs, panic};

use flatbatch::{Dataset, ErrorKind, OpenOptions, Scratch};

/// Reads the first records, and tells which of their fields could be read.
fn read(data: &Dataset) -> Vec<bool> {
    let (scratch, mut outcomes) = (Scratch::default(), Vec::new());
    for place in 0..data.len().min(16) {
        for field in data.fields().iter().take(64) {
            let error = data.read(place, &field.name, &scratch).err();
            assert!(error.as_ref().is_none_or(|error| error.kind() != ErrorKind::Bug), "{error:?}");
            outcomes.push(error.is_none());
        }
    }
    outcomes
}

libfuzzer_sys::fuzz_target!(
    init: {
        // A panic in the library's decoders is caught and reported as damage. One of ours is a bug.
        let abort = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !panic.location().is_some_and(|place| place.file().contains("/registry/")) {
                abort(panic);
            }
        }));
    },
    |file: &[u8]| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.parquet");
        fs::write(&path, file).unwrap();
        let options = OpenOptions::new().cache_dir(folder.path()).cache_limit(64 << 20);
        if let Ok(data) = options.open(&path) {
            assert_eq!(read(&data), read(&options.open(&path).unwrap()));
        }
    }
);
