//! No table, COCO file, polygon or RLE panics or hangs, and whatever opens can be read.
//!
//! The input's first byte chooses what the rest is. For a table or a COCO file, any such file
//! after that byte is a seed.

#![no_main]

use std::fs;

use flatbatch::ops::Crop;
use flatbatch::{ErrorKind, Loader, OpenOptions, Scratch, field};

/// More records only slow the search down.
const MAX_RECORDS: u64 = 64;

/// A COCO file of one object on an image of 7x5.
fn with_segmentation(segmentation: &str) -> Vec<u8> {
    let images = r#"[{"id": 1, "file_name": "1.jpg", "height": 5, "width": 7}]"#;
    let object = format!(r#"{{"image_id": 1, "category_id": 1, "segmentation": {segmentation}}}"#);
    format!(r#"{{"images": {images}, "annotations": [{object}]}}"#).into_bytes()
}

/// Whether a COCO file's `path` could lead out of the dataset's own folder.
fn may_escape(path: &str) -> bool {
    path.starts_with(['/', '\\'])
        || ["..", "%", "=/", "=\\", "://"].iter().any(|part| path.contains(part))
}

fn polygon(bytes: &[u8]) -> Vec<u8> {
    let number = |&[digits, power]: &[u8; 2]| format!("{}e{}", digits as i8, power as i8 / 8);
    let numbers: Vec<_> = bytes.as_chunks().0.iter().map(number).collect();
    with_segmentation(&format!("[[{}]]", numbers.join(",")))
}

fn rle(counts: String) -> Vec<u8> {
    with_segmentation(&format!(r#"{{"size": [5, 7], "counts": {counts}}}"#))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, rest)) = input.split_first() else { return };
    let (name, format, file) = match choice % 8 {
        0 => ("data.csv", "table", rest.to_vec()),
        1 => ("data.tsv", "table", rest.to_vec()),
        2 => ("data.jsonl", "table", rest.to_vec()),
        3 => ("data.json", "coco", rest.to_vec()),
        4 => ("data.json", "coco", polygon(rest)),
        5 => ("data.json", "coco", rle(format!("{rest:?}"))),
        6 => ("data.json", "coco", with_segmentation(&String::from_utf8_lossy(rest))),
        _ => {
            let letters: String = rest.iter().map(|byte| char::from(b'0' + byte % 64)).collect();
            ("data.json", "coco", rle(format!("{letters:?}")))
        }
    };
    let folder = tempfile::tempdir().unwrap();
    let (root, image) = (folder.path().join("set"), [&b"P5 7 5 255\n"[..], &[0; 35]].concat());
    fs::create_dir_all(root.join("images/a")).unwrap();
    for name in ["images/1.jpg", "images/a/2.jpg"] {
        fs::write(root.join(name), &image).unwrap();
    }
    let path = root.join(name);
    fs::write(&path, file).unwrap();
    let options = OpenOptions::new().format(format).cache_dir(folder.path().join("cache"));
    let data = match options.open(&path) {
        Ok(data) => data.select_range(0..data.len().min(MAX_RECORDS)).unwrap(),
        Err(error) => return assert_ne!(error.kind(), ErrorKind::Bug, "{error}"),
    };
    let parsed = |name: &&str| format == "table" || !["image", "masks"].contains(name);
    for name in data.fields().iter().take(64).map(|field| field.name.as_str()).filter(parsed) {
        for index in 0..data.len() {
            if let Err(error) = data.read(index, name, &Scratch::default()) {
                let is_damage =
                    (format, name, error.kind()) == ("coco", "keypoints", ErrorKind::Data);
                assert!(is_damage, "{error}");
            }
        }
    }
    if format == "coco" {
        let scratch = Scratch::default();
        let path = |index| data.read(index, "path", &scratch).unwrap().as_text().unwrap();
        if (0..data.len()).map(path).any(may_escape) {
            return;
        }
        for error in (0..data.len()).filter_map(|index| data.read(index, "image", &scratch).err()) {
            assert_ne!(error.kind(), ErrorKind::Bug, "{error}");
        }
        if data.fields().iter().all(|field| field.name != "masks") {
            return;
        }
        // A crop bounds the work, whatever size the file claims.
        let masks = field("masks").then(Crop::new(1, 1, 4, 6));
        let mut loader = Loader::builder(data).column("masks", masks).threads(1).build().unwrap();
        if let Some(error) = loader.epoch().find_map(Result::err) {
            assert_ne!(error.kind(), ErrorKind::Bug, "{error}");
        }
    }
});
