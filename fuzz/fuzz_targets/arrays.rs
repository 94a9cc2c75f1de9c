//! NumPy's files, token files and Megatron's index: whatever opens must be readable without a panic,
//! also in windows and packed. The first byte chooses which of them the rest is.

#![no_main]

use std::fs;

use flatbatch::{Dataset, ErrorKind, OpenOptions, Pack, Scratch, Windows};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [kind, content @ ..] = input else { return };
    let folder = tempfile::tempdir().unwrap();
    let options = OpenOptions::new().cache_dir(folder.path()).cache_limit(1 << 20);
    let write = |name: &str, pieces: &[&[u8]]| {
        fs::write(folder.path().join(name), pieces.concat()).unwrap();
        folder.path().join(name)
    };
    let opened = match kind % 5 {
        0 => options.open(write("a.npz", &[content])),
        // The rest is the text of a header, so that the parser of dtypes is reached at once.
        1 => {
            let text = &content[..content.len().min(4096)];
            let length = (text.len() as u16).to_le_bytes();
            options.open(write("a.npy", &[b"\x93NUMPY\x01\0", &length, text, &[1; 512]]))
        }
        2 => options.open(write("a.npy", &[content])),
        3 => options.format("tokens").open(write("a.bin", &[content])),
        _ => {
            write("a.bin", &[&vec![1; usize::from(kind / 5)]]);
            options.open(write("a.idx", &[b"MMIDIDX\0\0", &1u64.to_le_bytes(), content]))
        }
    };
    let Ok(data) = opened else { return };
    let first = data.select_range(0..data.len().min(8)).unwrap();
    let pack = Pack::new(4).column("x", data.fields()[0].name.as_str()).threads(1);
    for made in [Ok(first.clone()), first.windows(&Windows::new(3)), first.pack(&pack)] {
        match made {
            Ok(data) => read(&data),
            Err(error) => assert_ne!(error.kind(), ErrorKind::Bug, "{error}"),
        }
    }
});

fn read(data: &Dataset) {
    for index in 0..data.len().min(8) {
        for field in data.fields() {
            if let Err(error) = data.read(index, &field.name, &Scratch::default()) {
                assert_ne!(error.kind(), ErrorKind::Bug, "{error}");
            }
        }
    }
}
