//! Tars, MDS shards and manifests, Snappy and brace patterns: whatever opens must be readable
//! without a panic. The first byte chooses which of them the rest is. From 240 on, each further byte
//! is a member of a tar, whose records must hold every member once.

#![no_main]

use std::fs;
use std::path::Path;

use flatbatch::{ErrorKind, OpenOptions, Scratch, Value};
use serde_json::json;

const ENCODINGS: [&str; 7] =
    ["int", "str", "ndarray", "ndarray:int16", "ndarray:uint8:2,3", "list[png]", "jpeg_array"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [kind, content @ ..] = input else { return };
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    fs::create_dir(&data).unwrap();
    let options = OpenOptions::new().cache_dir(folder.path()).cache_limit(1 << 20);
    if *kind >= 240 {
        let members = &content[..content.len().min(200)];
        return check_unordered_tar(&data, &options, members, kind % 2 == 1);
    }
    let opened = match kind % 6 {
        0 | 1 => {
            let tar = if kind % 6 == 0 { content.to_vec() } else { with_valid_checksums(content) };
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
    for index in 0..data.len().min(8) {
        for field in data.fields() {
            if let Err(error) = data.read(index, &field.name, &Scratch::default()) {
                assert_ne!(error.kind(), ErrorKind::Bug, "{error}");
            }
        }
    }
});

/// Writes a member for each byte, which gives its key and field. Its content is its own number.
fn check_unordered_tar(folder: &Path, options: &OpenOptions, members: &[u8], compressed: bool) {
    let (mut tar, mut written) = (Vec::new(), Vec::new());
    for (number, &byte) in (0u8..).zip(members) {
        let mut blocks = [0; 1024];
        // Two zero blocks end an archive, and another may follow.
        if byte < 240 {
            let name =
                format!("d/{}.{}", byte / 4 % 16, ["jpg", "png", "a", "b"][usize::from(byte % 4)]);
            blocks[..name.len()].copy_from_slice(name.as_bytes());
            (blocks[124], blocks[155], blocks[512]) = (b'1', b' ', number);
            written.push(number);
        }
        tar.extend(with_valid_checksums(&blocks));
    }
    if compressed {
        // A zstd frame of blocks that are stored as they are.
        let mut frame = vec![0x28, 0xb5, 0x2f, 0xfd, 0, 0x38];
        for block in tar.chunks(1024) {
            frame.extend([0, 0x20, 0].iter().chain(block));
        }
        tar = [frame, vec![1, 0, 0]].concat();
    }
    fs::write(folder.join("a.tar"), tar).unwrap();
    let Ok(data) = options.open(folder) else { return assert!(written.is_empty()) };
    let (scratch, mut found) = (Scratch::default(), Vec::new());
    for index in 0..data.len() {
        for field in data.fields() {
            match data.read(index, &field.name, &scratch) {
                Ok(Value::Bytes(content)) => found.extend_from_slice(content),
                Ok(_) => {}
                Err(error) => return assert!(error.to_string().contains("two members"), "{error}"),
            }
        }
    }
    found.sort_unstable();
    assert_eq!(found, written);
}

/// Makes each block that looks like a header pass its check, which a fuzzer would never do.
fn with_valid_checksums(content: &[u8]) -> Vec<u8> {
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
