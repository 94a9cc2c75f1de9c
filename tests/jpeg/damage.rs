//! What a bad file gives depends on nothing but the file.

use flatbatch::internals::Simd;
use flatbatch::internals::jpeg::Error;

use crate::decoding::{Draw, decode, decode_whole, find, request, segment, size, ways};
use crate::pillow::{self, Answer};

const SOS: u8 = 0xDA;
const EOI: [u8; 2] = [0xFF, 0xD9];

#[test]
fn cut_file_is_cut_short_whichever_crop_is_drawn() {
    let Some(answers) = pillow::generate(2, 100) else { return };
    let mut draw = Draw(3);
    for Answer { name, file, width, height, .. } in &answers {
        let checkpoints = decode_whole(file).unwrap().checkpoints;
        let anywhere = 2 + draw.below(file.len() - 4);
        for (len, ending) in
            [(anywhere, &[][..]), (file.len() - 3, &[]), (anywhere, &EOI), (file.len() - 4, &EOI)]
        {
            let cut = [&file[..len], ending].concat();
            let error = decode_whole(&cut).expect_err(name);
            // An end marker inside a segment is read as part of it.
            let is_in_data =
                len > segment(file, SOS).unwrap().end && name.contains("progressive=False");
            if ending.is_empty() || is_in_data {
                assert!(error.to_string().starts_with("is cut short"), "{name} at {len} {error}");
            }
            for (simd, checkpoints) in ways(checkpoints.as_deref()) {
                let checkpoints = checkpoints.filter(|_| cut.len() != file.len());
                let request = request(draw.rectangle(*width, *height), checkpoints, simd);
                assert_eq!(decode(&cut, &request), Err(error), "{name} at {len}");
            }
        }
        assert_eq!(decode_whole(&file[..file.len() - 2]), Err(Error::EndMissing), "{name}");
        if name.contains("progressive=True") {
            let last_scan = file.windows(2).rposition(|pair| pair == [0xFF, SOS]).unwrap();
            let error = decode_whole(&[&file[..last_scan], &EOI].concat()).expect_err(name);
            assert!(matches!(error, Error::ScansMissing { whole: 5.. }), "{name} {error}");
        }
    }
}

#[test]
fn cut_file_says_how_many_rows_it_has() {
    let Some(answers) = pillow::generate(2, 100) else { return };
    let is_marked_often =
        |a: &&Answer| a.name.ends_with("progressive=False restarts=1") && a.height > 50;
    let Answer { file, .. } = answers.iter().find(is_marked_often).unwrap();
    let is_restart = |&at: &usize| file[at] == 0xFF && file[at + 1] & 0xF8 == 0xD0;
    let restarts: Vec<_> = (find(file, SOS).unwrap()..file.len() - 1).filter(is_restart).collect();
    let error = decode_whole(&file[..restarts[restarts.len() * 3 / 4]]).unwrap_err();
    assert!(matches!(error, Error::CutShort { percent: 60..=75 }), "{error}");
}

#[test]
fn damaged_file_gives_one_outcome_on_every_road() {
    let Some(answers) = pillow::generate(3, 150) else { return };
    let (mut draw, mut decoded, mut refused) = (Draw(4), 0, 0);
    for answer in answers.iter().flat_map(|answer| [answer; 4]) {
        let (name, mut file) = (&answer.name, answer.file.clone());
        let reach = if draw.below(2) == 0 { file.len() } else { find(&file, SOS).unwrap() };
        for _ in 0..=draw.below(3) {
            file[draw.below(reach)] ^= 1 << draw.below(8);
        }
        if size(&file) != Ok((answer.width, answer.height)) {
            continue;
        }
        let rectangle = draw.rectangle(answer.width, answer.height);
        match decode_whole(&file) {
            Err(error) => {
                refused += 1;
                assert_eq!(
                    decode(&file, &request(rectangle, None, Simd::PLAIN)),
                    Err(error),
                    "{name}"
                );
            }
            Ok(whole) => {
                decoded += 1;
                let expected =
                    Answer { name: name.clone(), file: vec![], pixels: whole.pixels, ..*answer }
                        .crop(rectangle);
                for (simd, checkpoints) in ways(whole.checkpoints.as_deref()) {
                    let crop = decode(&file, &request(rectangle, checkpoints, simd)).unwrap();
                    assert!(crop.pixels == expected, "{name}");
                }
            }
        }
    }
    assert!(decoded > 100 && refused > 100, "{decoded} decoded, {refused} refused");
}

#[test]
fn unusable_checkpoints_are_replaced_and_wrong_ones_do_no_harm() {
    let Some(answers) = pillow::generate(4, 60) else { return };
    let (mut draw, mut noticed) = (Draw(5), 0);
    for Answer { name, file, width, height, .. } in &answers {
        let whole = decode_whole(file).unwrap();
        let Some(good) = &whole.checkpoints else { continue };
        let with = |bytes: &[u8]| {
            decode(file, &request([0, 0, *width, *height], Some(bytes), Simd::best()))
        };
        let changed = |at: usize| [&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat();
        for unusable in [&[][..], &good[..good.len() - 1], &changed(0), &changed(1)] {
            assert!(with(unusable).unwrap() == whole, "{name}");
        }
        for _ in 0..8 {
            let mut wrong = good.clone();
            (0..4).for_each(|_| wrong[draw.below(good.len())] = draw.below(256) as u8);
            noticed += usize::from(with(&wrong).map_or(true, |got| got.pixels != whole.pixels));
        }
    }
    assert!(noticed > 20, "the wrong checkpoints were hardly used");
}
