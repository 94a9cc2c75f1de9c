//! The outcome of a decode depends on the file alone, no checkpoints can do harm, and a
//! damaged store never gives wrong ones.
//!
//! The input is a file whose last bytes also choose the rectangle, the reduction and how the
//! checkpoints and their store are corrupted. Any JPEG is therefore a seed.

#![no_main]

use std::fs;

use flatbatch::Scratch;
use flatbatch::internals::Simd;
use flatbatch::internals::jpeg::{Error, Jpeg, Request};
use flatbatch::internals::{Cache, CheckpointStore};

/// Larger images only slow the search down.
const MAX_PIXELS: u32 = 1 << 19;

/// The pixels, row after row of each plane, and any new checkpoints.
fn decode(file: &[u8], request: &Request<'_>) -> Result<(Vec<u8>, Option<Vec<u8>>), Error> {
    let (scratch, mut pixels, mut rows) = (Scratch::default(), Vec::new(), 0);
    let width = request.width as usize;
    let checkpoints = Jpeg::parse(file, &scratch)?.decode(request, &scratch, &mut |strip| {
        assert_eq!(strip.first_row, rows);
        rows += strip.rows;
        for row in 0..strip.rows {
            for plane in strip.planes.iter().filter(|plane| !plane.is_empty()) {
                pixels.extend(&plane[row * strip.stride..][..width + 32][..width]);
            }
        }
    })?;
    assert_eq!(rows, request.height as usize);
    Ok((pixels, checkpoints.map(<[u8]>::to_vec)))
}

/// Stores some records, damages the store, and checks that it gives their own checkpoints or none,
/// and that saving them again repairs it.
fn exercise_store(file: &[u8], checkpoints: &[u8], choices: &[u8; 24]) {
    const RECORDS: u64 = 3;
    let (folder, scratch) = (tempfile::tempdir().unwrap(), Scratch::default());
    let open = || CheckpointStore::new(&Cache::new(Some(folder.path())), 0, 0, RECORDS);
    let entry_of = |record: u64| (&file[record as usize..], &checkpoints[record as usize..]);
    let refill = |store: CheckpointStore| {
        let missing = (0..RECORDS).filter(|&record| {
            let (image, checkpoints) = entry_of(record);
            let lookup = store.look_up(record, image, &scratch).unwrap();
            assert!(lookup.checkpoints.is_none_or(|found| found == checkpoints));
            assert!(store.look_up(record, &image[1..], &scratch).unwrap().checkpoints.is_none());
            lookup.checkpoints.is_none().then(|| lookup.save(checkpoints, &scratch)).is_some()
        });
        missing.count()
    };
    assert_eq!(refill(open()), RECORDS as usize);

    let path = folder.path().join("checkpoints/0000000000000000");
    let mut stored = fs::read(&path).unwrap();
    for &[offset, change] in choices[6..].as_chunks().0.iter().take(usize::from(choices[5] % 10)) {
        // Half of the offsets lie in the header, the slots and the head of the first entry.
        let offset =
            usize::from(offset / 2) * [1, stored.len().div_ceil(128)][usize::from(offset % 2)];
        stored.iter_mut().skip(offset).take(1).for_each(|byte| *byte ^= change);
    }
    stored.truncate(stored.len() * usize::from(choices[4]).min(128) / 128);
    fs::write(&path, stored).unwrap();
    refill(open());
    assert_eq!(refill(open()), 0);
}

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let scratch = Scratch::default();
    let (Ok(jpeg), Some(choices)) = (Jpeg::parse(file, &scratch), file.last_chunk::<24>()) else {
        return;
    };
    if jpeg.width() * jpeg.height() > MAX_PIXELS {
        return;
    }
    let reduction = [1, 1, 1, 1, 1, 2, 4, 8][usize::from(choices[4] % 8)];
    let span = |side: u32, start: u8, len: u8| {
        let side = side.div_ceil(reduction);
        let start = side * u32::from(start) / 256;
        (start, 1 + (side - start - 1) * u32::from(len) / 255)
    };
    let (x, width) = span(jpeg.width(), choices[0], choices[1]);
    let (y, height) = span(jpeg.height(), choices[2], choices[3]);
    let request = Request { x, y, width, height, reduction, checkpoints: None, simd: Simd::best() };

    let outcome = decode(file, &request);
    assert!(outcome == decode(file, &Request { simd: Simd::PLAIN, ..request }));
    let corner = decode(file, &Request { x: 0, y: 0, width: 1, height: 1, ..request });
    assert!(outcome.as_ref().map(|(_, found)| found) == corner.as_ref().map(|(_, found)| found));

    let Ok((pixels, Some(mut checkpoints))) = outcome else {
        decode(file, &Request { checkpoints: Some(choices), ..request }).ok();
        exercise_store(file, &file[..file.len() / 2], choices);
        return;
    };
    assert!(checkpoints.len() * 40 <= file.len());
    assert!(
        decode(file, &Request { checkpoints: Some(&checkpoints), ..request }) == Ok((pixels, None))
    );

    exercise_store(file, &checkpoints, choices);
    for &[offset, change] in choices[6..].as_chunks().0 {
        let offset = usize::from(offset) * checkpoints.len() / 256;
        checkpoints[offset] ^= change;
    }
    let corrupted = Request { checkpoints: Some(&checkpoints), ..request };
    assert!(decode(file, &corrupted) == decode(file, &Request { simd: Simd::PLAIN, ..corrupted }));
});
