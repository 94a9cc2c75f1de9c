//! Decoding at a half, a quarter and an eighth of the size.

use flatbatch::internals::Simd;
use flatbatch::internals::jpeg::Request;

use crate::decoding::{Draw, decode, request, size, ways};
use crate::pillow::{self, Answer};

#[test]
fn reduced_image_is_close_to_pillows_draft_and_the_same_on_every_road() {
    let Some(answers) = pillow::generate(6, 120) else { return };
    // Pillow picks the reduction from a size, which is ambiguous for tiny images.
    let large = answers.into_iter().filter(|answer| answer.width.min(answer.height) >= 16);
    let files: Vec<_> = large.map(|answer| answer.file).collect();
    let mut draw = Draw(7);
    for reduction in [2, 4, 8] {
        for draft in pillow::judge("reduction", &files, reduction).unwrap() {
            let (file, full) = (&draft.file, size(&draft.file).unwrap());
            let (width, height) = (full.0.div_ceil(reduction), full.1.div_ceil(reduction));
            assert_eq!((width, height), (draft.width, draft.height));
            let reduced = |rectangle, checkpoints, simd| {
                decode(file, &Request { reduction, ..request(rectangle, checkpoints, simd) })
                    .unwrap()
            };
            let whole = reduced([0, 0, width, height], None, Simd::best());
            assert_eq!(whole.pixels.len(), draft.pixels.len());
            let worst = whole.pixels.iter().zip(&draft.pixels).map(|(a, b)| a.abs_diff(*b)).max();
            assert!(worst <= Some(3), "{} at 1/{reduction} is off by {worst:?}", draft.name);

            let rectangle = draw.rectangle(width, height);
            let ours =
                Answer { name: String::new(), file: vec![], pixels: whole.pixels, width, height };
            for (simd, checkpoints) in ways(whole.checkpoints.as_deref()) {
                assert!(reduced(rectangle, checkpoints, simd).pixels == ours.crop(rectangle));
            }
        }
    }
}
