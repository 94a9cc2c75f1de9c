//! Tars, MDS shards and manifests, Snappy and brace patterns: whatever opens must be readable
//! without a panic. The first byte chooses which of them the rest is.

#![no_main]

use std::fs;
use std::path::Path;

use flatbatch::{ErrorKind, OpenOptions, Scratch};
use serde_json::json;

const ENCODINGS: [&str; 7] =
    ["int", "str", "ndarray", "ndarray:int16", "ndarray:uint8:2,3", "list[png]", "jpeg_array"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [kind, content @ ..] = input else { return };
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    fs::create_dir(&data).unwrap();
    let options = OpenOptions::new().cache_dir(folder.path()).cache_limit(1 << 20);
    let opened = match kind % 6 {
        0 | 1 => {
            let tar = if kind % 6 == 0 { content.to_vec() } else { with_right_sums(content) };
            fs::write(data.join("a.tar"), tar).unwrap();
            options.open(&data)
        }
        2 => {
            fs::write(data.join("index.json"), content).unwrap();
            options.format("mds").open(&data)
        }
        3 | 4 => {
            write_mds(&data, content, ENCODINGS[usize::from(kind / 6) % 7], kind % 6 == 4);
            options.open(&data)
        }
        // Nothing here may lead out of the folder, or to another machine.
        _ if content.len() > 40 || content.iter().any(|byte| b"/:$".contains(byte)) => return,
        _ => {
            options.format("mds").open(data.join(format!("x{}", String::from_utf8_lossy(content))))
        }
    };
    let Ok(data) = opened else { return };
    for place in 0..data.len().min(8) {
        for field in data.fields() {
            if let Err(error) = data.read(place, &field.name, &Scratch::default()) {
                assert_ne!(error.kind(), ErrorKind::Bug, "{error}");
            }
        }
    }
});

/// Makes each block that looks like a header pass its check, which a fuzzer would never do.
fn with_right_sums(content: &[u8]) -> Vec<u8> {
    let mut tar = content.to_vec();
    for block in tar.chunks_exact_mut(512).filter(|block| block[155] == b' ') {
        block[148..156].fill(b' ');
        let sum: u32 = block.iter().copied().map(u32::from).sum();
        block[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    tar
}

fn write_mds(folder: &Path, shard: &[u8], encoding: &str, snappy: bool) {
    // A Snappy block begins with its length, which is here one byte.
    let bytes = if snappy { shard.first().map_or(0, |&len| len.into()) } else { shard.len() };
    let name = if snappy { "s.mds.snappy" } else { "s.mds" };
    let entry = json!({
        "format": "mds", "version": 2, "samples": 2, "compression": snappy.then_some("snappy"),
        "column_names": ["a", "b"], "column_encodings": [encoding, "uint8"],
        "column_sizes": [null, 1],
        "raw_data": {"basename": "s.mds", "bytes": bytes},
        "zip_data": {"basename": name, "bytes": shard.len()},
    });
    fs::write(folder.join("index.json"), json!({"version": 2, "shards": [entry]}).to_string())
        .unwrap();
    fs::write(folder.join(name), shard).unwrap();
}
