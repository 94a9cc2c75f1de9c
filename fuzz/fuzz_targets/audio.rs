//! No WAV or FLAC file makes our decoders panic, whole or cropped. Any such file is a seed.

#![no_main]

use flatbatch::ops::{DecodeAudio, FixLength};
use flatbatch::{Columns, Dataset, ErrorKind, Loader, field};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    // The other formats are symphonia's.
    if !["RIFF", "RIFX", "RF64", "fLaC"].iter().any(|magic| file.starts_with(magic.as_bytes())) {
        return;
    }
    let data = Dataset::from_columns(Columns::new().bytes("audio", [file]).unwrap()).unwrap();
    let clip = field("audio").then(DecodeAudio::new());
    for column in [clip.then(FixLength::new(100)), clip] {
        let builder = Loader::builder(data.clone()).column("clip", column).threads(1).prefetch(0);
        let loader = builder.memory_limit(256 << 20).build();
        if let Err(error) = loader.and_then(|mut loader| loader.epoch().next().expect("one batch"))
        {
            assert_ne!(error.kind(), ErrorKind::Bug, "{error}");
        }
    }
});
