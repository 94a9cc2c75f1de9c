//! An object's segmentation, read from JSON into the words that the index keeps of it.
//!
//! The first word is the form. Polygons go on with each part's count of numbers and then these, in
//! fifths of a pixel. Runs go on with the height, the width and the lengths.

use crate::source::text::{Json, Parsed};
use crate::types::Error;

pub(super) const POLYGONS: u32 = 0;
pub(super) const RUNS: u32 = 1;
/// A segmentation that makes no sense. It spoils its own image's masks, and no others.
const DAMAGED: u32 = 2;

/// Reads a segmentation into `words`, which stay empty if there is none.
pub(super) fn read(json: &mut Json<'_>, words: &mut Vec<u32>) -> Parsed<()> {
    words.clear();
    match json.peek()? {
        b'[' => polygons(json, words),
        b'{' => runs(json, words),
        _ => match json.value()? {
            "\"\"" => Ok(()),
            _ => {
                Err(json
                    .stop(Error::data("the segmentation is neither a list of polygons nor an RLE")))
            }
        },
    }
}

fn polygons(json: &mut Json<'_>, words: &mut Vec<u32>) -> Parsed<()> {
    let mut finite = true;
    let mut coordinate = |json: &mut Json<'_>, words: &mut Vec<u32>, part: usize| {
        let number = json.number()?;
        finite &= number.is_finite();
        words[part] += 1;
        words.push((5.0 * number + 0.5) as i32 as u32);
        Ok(())
    };
    words.extend([POLYGONS, 0]);
    let (mut part, mut any) = (1, false);
    json.list(|json| {
        // Some tools leave out the list around a lone polygon.
        if json.peek()? == b'[' {
            part = words.len();
            words.push(0);
            json.list(|json| coordinate(json, words, part))?;
        } else {
            coordinate(json, words, part)?;
        }
        any |= words[part] > 0;
        Ok(())
    })?;
    if !any {
        words.clear();
    } else if !finite {
        words[0] = DAMAGED;
    }
    Ok(())
}

fn runs(json: &mut Json<'_>, words: &mut Vec<u32>) -> Parsed<()> {
    let whole = |json: &mut Json<'_>| {
        json.number().map(|n| Some(n as u32).filter(|&whole| f64::from(whole) == n))
    };
    words.extend([RUNS, 0, 0]);
    let (mut sound, mut sides) = (true, 0);
    json.object(|json, key| match key {
        "size" => json.list(|json| {
            sides += 1;
            words[sides.min(2)] = whole(json)?.unwrap_or(0);
            Ok(())
        }),
        "counts" if json.peek()? == b'"' => {
            sound &= unpack(json.string()?.as_bytes(), words).is_some();
            Ok(())
        }
        "counts" => json.list(|json| {
            let length = whole(json)?;
            sound &= length.is_some();
            words.extend(length);
            Ok(())
        }),
        _ => json.value().map(drop),
    })?;
    if !sound || sides != 2 {
        words[0] = DAMAGED;
    }
    Ok(())
}

/// Appends the lengths that a string RLE holds.
fn unpack(mut text: &[u8], words: &mut Vec<u32>) -> Option<()> {
    const MORE: u8 = 0x20;
    let first = words.len();
    while !text.is_empty() {
        let (mut length, mut bits) = (0i64, 0);
        loop {
            let group = text
                .split_off_first()?
                .checked_sub(b'0')
                .filter(|&group| group < 64 && bits < 40)?;
            length |= i64::from(group & 0x1f) << bits;
            bits += 5;
            if group & MORE == 0 {
                break;
            }
        }
        length = (length << (64 - bits)) >> (64 - bits);
        if let [_, .., earlier, _] = words[first..] {
            length += i64::from(earlier);
        }
        words.push(u32::try_from(length).ok()?);
    }
    Some(())
}
