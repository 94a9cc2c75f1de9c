//! No audio file makes our code panic, whole, cropped or as a segment. Any audio file is a seed.

#![no_main]

use flatbatch::ops::{DecodeAudio, FixLength, Keep};
use flatbatch::{Columns, Dataset, ErrorKind, Loader, field};

libfuzzer_sys::fuzz_target!(
    // A codec library that panics has found a bad record, and the loader catches that. libFuzzer's
    // hook would abort first. A panic in our own code comes back as `ErrorKind::Bug`.
    init: std::panic::set_hook(Box::new(|panic| eprintln!("{panic}"))),
    |file: &[u8]| {
        decode(file);
        if file.starts_with(b"OggS") {
            decode(&with_ogg_checksums(file));
        }
    }
);

fn decode(file: &[u8]) {
    let data = Dataset::from_columns(Columns::new().bytes("audio", [file]).unwrap()).unwrap();
    let clip = field("audio").then(DecodeAudio::new());
    let segment = field("audio").then(DecodeAudio::new().offset(0.5).duration(0.1));
    for column in [clip.then(FixLength::new(100).crop(Keep::Center)), segment, clip] {
        let builder = Loader::builder(data.clone()).column("clip", column).threads(1).prefetch(0);
        let loader = builder.memory_limit(256 << 20).build();
        if let Err(error) = loader.and_then(|mut loader| loader.epoch().next().expect("one batch"))
        {
            assert_ne!(error.kind(), ErrorKind::Bug, "{error}");
        }
    }
}

/// Recomputes each page's checksum, so that mutations reach the packets.
fn with_ogg_checksums(file: &[u8]) -> Vec<u8> {
    let (mut file, mut at) = (file.to_vec(), 0);
    while let Some(size) = page_size(&file[at..]) {
        let page = &mut file[at..at + size];
        page[22..26].fill(0);
        let shift = |crc: u32, _| (crc << 1) ^ ((crc >> 31) * 0x04c1_1db7);
        let add = |crc: u32, &byte: &u8| (0..8).fold(crc ^ (u32::from(byte) << 24), shift);
        let crc = page.iter().fold(0, add);
        page[22..26].copy_from_slice(&crc.to_le_bytes());
        at += size;
    }
    file
}

fn page_size(bytes: &[u8]) -> Option<usize> {
    let segments = bytes.get(27..27 + usize::from(*bytes.get(26)?))?;
    let size = 27 + segments.len() + segments.iter().map(|&size| usize::from(size)).sum::<usize>();
    (size <= bytes.len()).then_some(size)
}
