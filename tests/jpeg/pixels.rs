//! Any rectangle of a sound file has Pillow's pixels.

use flatbatch::Scratch;
use flatbatch::internals::Simd;
use flatbatch::internals::jpeg::{Error, Jpeg};

use crate::decoding::{Draw, decode, decode_whole, request, size};
use crate::pillow::{self, Answer};

/// Checks the whole and random rectangles, with checkpoints and without, at each SIMD level.
pub fn assert_exact(answer: &Answer, draw: &mut Draw, rectangles: usize) -> Option<Vec<u8>> {
    let Answer { name, file, width, height, .. } = answer;
    let whole = decode_whole(file).unwrap_or_else(|error| panic!("{name} {error}"));
    assert_eq!(size(file), Ok((*width, *height)), "{name}");
    assert!(whole.pixels == answer.pixels, "{name}, {width} x {height}");
    for _ in 0..rectangles {
        let rectangle = draw.rectangle(*width, *height);
        let expected = answer.crop(rectangle);
        for simd in Simd::levels() {
            let first = decode(file, &request(rectangle, None, simd)).unwrap();
            assert!(first.pixels == expected, "{name}, {rectangle:?}, {simd:?}");
            assert!(first.checkpoints == whole.checkpoints, "{name}, {rectangle:?}, {simd:?}");
            if let Some(checkpoints) = &whole.checkpoints {
                let later = decode(file, &request(rectangle, Some(checkpoints), simd)).unwrap();
                assert!(later.pixels == expected, "{name}, {rectangle:?}, {simd:?}, checkpoints");
                assert!(later.checkpoints.is_none(), "{name}: its own checkpoints were not used");
            }
        }
    }
    whole.checkpoints
}

fn assert_exact_with_small_checkpoints(answer: &Answer, draw: &mut Draw, rectangles: usize) {
    let checkpoints = assert_exact(answer, draw, rectangles);
    let takes = Jpeg::parse(&answer.file, &Scratch::default()).unwrap().takes_checkpoints();
    assert_eq!(checkpoints.is_some(), takes, "{}", answer.name);
    assert!(checkpoints.unwrap_or_default().len() * 40 <= answer.file.len(), "{}", answer.name);
}

#[test]
fn every_shared_file_has_pillows_pixels_or_a_clear_refusal() {
    let Some(answers) = pillow::shared_files().and_then(|files| pillow::read(&files, 1)) else {
        return;
    };
    let mut draw = Draw(1);
    for answer in &answers {
        let name = answer.name.rsplit('/').next().unwrap();
        if name.contains("progarith") || name.contains("testimgari") {
            assert_eq!(size(&answer.file), Err(Error::Unsupported("an arithmetic-coded JPEG")));
        } else if name.contains("lossless") {
            assert_eq!(size(&answer.file), Err(Error::Unsupported("a lossless JPEG")));
        } else if name.contains("partial_progressive") {
            // Its third scan breaks off. Pillow's library warns of corrupt data, and makes it up.
            let damage = Error::Damaged("a marker interrupts its data");
            assert_eq!(decode_whole(&answer.file), Err(damage));
        } else {
            assert_exact_with_small_checkpoints(answer, &mut draw, 2);
        }
    }
}

#[test]
fn generated_files_of_every_kind_have_pillows_pixels() {
    let Some(answers) = pillow::generate(1, 600) else { return };
    let mut draw = Draw(2);
    answers.iter().for_each(|answer| assert_exact_with_small_checkpoints(answer, &mut draw, 3));
}
