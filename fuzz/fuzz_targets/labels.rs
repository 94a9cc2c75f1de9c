//! No YOLO label file, `data.yaml`, list of images or Pascal VOC file panics or hangs, and whatever
//! opens can be read.
//!
//! The input's first byte chooses what the rest is. Any such file after that byte is a seed.

#![no_main]

use std::fs;

use flatbatch::{ErrorKind, OpenOptions, Scratch};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, file)) = input.split_first() else { return };
    let (yolo, voc) = (OpenOptions::new().format("yolo"), OpenOptions::new().format("voc"));
    let (name, options) = match choice % 8 {
        0 => ("labels/1.txt", yolo),
        1 => ("labels/1.txt", yolo.option("kpt_shape", [2, 2])),
        2 => ("labels/1.txt", yolo.option("kpt_shape", [1, 3])),
        3 => ("data.yaml", yolo),
        4 => ("train.txt", yolo.option("split", "train")),
        5 => ("images/1.jpg", yolo),
        6 => ("ImageSets/Main/train.txt", voc.option("split", "train")),
        _ => ("Annotations/1.xml", voc),
    };
    // A path in these must not lead out of the dataset's own folder, even through an escape.
    let leaves = |(at, byte): (usize, &u8)| match byte {
        b'/' => at == 0 || !file[at - 1].is_ascii_alphanumeric(),
        b'.' => file.get(at + 1) == Some(&b'.'),
        _ => b"\\~!\0".contains(byte),
    };
    if matches!(choice % 8, 3 | 4 | 6) && file.iter().enumerate().any(leaves) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let (root, image) = (folder.path().join("set"), [&b"P5 7 5 255\n"[..], &[0; 35]].concat());
    let usual = [("images/1.jpg", &image[..]), ("labels/1.txt", b"0 0.5 0.5 1 1")];
    let config = (name == "train.txt").then_some(("data.yaml", &b"train: train.txt"[..]));
    for (name, content) in usual.into_iter().chain(config).chain([(name, file)]) {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), content).unwrap();
    }
    let data = match options.cache_dir(folder.path().join("cache")).open(&root) {
        Ok(data) => data,
        Err(error) => return assert_ne!(error.kind(), ErrorKind::Bug, "{error}"),
    };
    for field in data.fields() {
        for index in 0..data.len().min(64) {
            if let Err(error) = data.read(index, &field.name, &Scratch::default()) {
                assert_ne!(error.kind(), ErrorKind::Bug, "{error}");
            }
        }
    }
});
