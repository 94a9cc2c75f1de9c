//! Files that bend the standard in ways that Pillow allows, and kinds that are refused.

use flatbatch::Scratch;
use flatbatch::internals::jpeg::{Color, Error, Jpeg};

use crate::decoding::{Draw, decode_whole, find, segment};
use crate::pillow;
use crate::pixels::assert_exact;

fn inserted(file: &[u8], at: usize, bytes: &[u8]) -> Vec<u8> {
    [&file[..at], bytes, &file[at..]].concat()
}

#[test]
fn harmless_oddities_decode_as_in_pillow() {
    let Some(answers) = pillow::generate(5, 60) else { return };
    let mut files = Vec::new();
    for pillow::Answer { name, file, .. } in &answers {
        let (scan, end) = (segment(file, 0xDA).unwrap(), file.len() - 2);
        files.push(inserted(file, scan.start, b"junk\xFF\0\xFF\xFF"));
        files.push(inserted(file, end, b"stray bytes\xFF\xFF"));
        files.push(inserted(file, file.len(), file));
        if let Some(restart) = find(&file[scan.end..], 0xD0) {
            files.push(inserted(file, scan.end + restart, b"\xFF\xFF"));
            files.push(inserted(file, scan.end + restart, b"\0\0"));
        }
        if name.contains("progressive=False") {
            files.push([&file[..end], &[0; 16]].concat());
        }
        if name.contains("optimize=False progressive=False") {
            let mut motion = file.clone();
            while let Some(table) = segment(&motion, 0xC4) {
                motion.drain(table);
            }
            files.push(motion);
        }
    }
    let mut draw = Draw(6);
    for answer in pillow::judge("oddities", &files, 1).unwrap() {
        assert_exact(&answer, &mut draw, 1);
    }
}

#[test]
fn headers_give_color_and_the_first_exif_segment() {
    let Some(answers) = pillow::generate(5, 60) else { return };
    let scratch = Scratch::default();
    for answer in &answers {
        let planes = answer.pixels.len() / (answer.width * answer.height) as usize;
        let jpeg = Jpeg::parse(&answer.file, &scratch).unwrap();
        assert_eq!(jpeg.color(), [Color::Gray, Color::Rgb, Color::Cmyk][planes / 2]);
        assert_eq!(jpeg.exif(), None);
    }
    let segments = b"\xFF\xE1\0\x05xmp\xFF\xE1\0\x0AExif\0\0II\xFF\xE1\0\x0AExif\0\0MM";
    let file = inserted(&answers[0].file, 2, segments);
    assert_eq!(Jpeg::parse(&file, &scratch).unwrap().exif(), Some(&b"II"[..]));
}

#[test]
fn twelve_bits_are_refused_by_name() {
    let file = b"\xFF\xD8\xFF\xC1\0\x0B\x0C\0\x08\0\x08\x01\x01\x11\0";
    let error = decode_whole(file).unwrap_err();
    assert_eq!(error, Error::Unsupported("a 12-bit JPEG"));
    assert_eq!(error.to_string(), "is a 12-bit JPEG, which flatbatch cannot decode");
}
