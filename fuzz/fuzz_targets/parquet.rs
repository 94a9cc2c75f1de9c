//! Any file gives values or an error, and the same ones when it is opened again.
//!
//! Any Parquet file is a seed. Those with large columns reach the shard cache and reading in place.
//!
//! An input that begins with a tab is a folder instead. Its first line has, after each tab, the path
//! of a file. Those files follow one after another, split where `PAR1` occurs twice.

#![no_main]

use std::path::{Path, PathBuf};
use std::{fs, panic};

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

/// Writes what the input stands for, and gives the path to open.
fn write(folder: &Path, input: &[u8]) -> PathBuf {
    let Some((line, mut rest)) = input.strip_prefix(b"\t").and_then(|input| {
        let end = input.iter().position(|&byte| byte == b'\n')?;
        Some((String::from_utf8_lossy(&input[..end]), &input[end + 1..]))
    }) else {
        fs::write(folder.join("a.parquet"), input).unwrap();
        return folder.join("a.parquet");
    };
    let root = folder.join("set");
    fs::create_dir(&root).unwrap();
    for name in
        line.split('\t').take(4).filter(|name| !name.starts_with('/') && !name.contains(".."))
    {
        let end = rest.windows(8).position(|at| at == b"PAR1PAR1").map_or(rest.len(), |at| at + 4);
        let (path, file) = (root.join(name), rest.split_off(..end).unwrap());
        // A name may be too long, or be taken by a folder.
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, file)).ok();
    }
    root
}

libfuzzer_sys::fuzz_target!(
    init: {
        // A panic in the library's decoders is caught and reported as damage. One of ours is a bug.
        let abort = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !panic.location().is_some_and(|location| location.file().contains("/registry/")) {
                abort(panic);
            }
        }));
    },
    |input: &[u8]| {
        let folder = tempfile::tempdir().unwrap();
        let path = write(folder.path(), input);
        let options = OpenOptions::new().cache_dir(folder.path()).cache_limit(64 << 20);
        if let Ok(data) = options.open(&path) {
            assert_eq!(read(&data), read(&options.open(&path).unwrap()));
        }
    }
);
