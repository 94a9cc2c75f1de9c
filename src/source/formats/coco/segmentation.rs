//! An object's segmentation, converted from JSON to the `u32` words that the index stores.

use super::scalars::number;
use crate::source::formats::shared::objects::layout::{DAMAGED, POLYGONS, RLE, fifths};
use crate::source::formats::shared::text::{Json, Parsed};

/// Reads a segmentation into `words`, which stay empty if there is none.
pub(super) fn read(json: &mut Json<'_>, words: &mut Vec<u32>) -> Parsed<()> {
    words.clear();
    match json.peek()? {
        b'[' => polygons(json, words),
        b'{' => runs(json, words),
        _ => {
            let is_absent = matches!(json.value()?, "\"\"" | "\"[]\"" | "NaN" | "0" | "false");
            words.extend((!is_absent).then_some(DAMAGED));
            Ok(())
        }
    }
}

/// Reads a list of polygons, or of one RLE.
fn polygons(json: &mut Json<'_>, words: &mut Vec<u32>) -> Parsed<()> {
    let (mut finite, mut rles, mut rle) = (true, 0, Vec::new());
    let mut coordinate = |json: &mut Json<'_>, words: &mut Vec<u32>, part: usize| {
        let number = number(json)?;
        finite &= number.is_finite();
        words[part] += 1;
        words.push(fifths(number));
        Ok(())
    };
    words.extend([POLYGONS, 0]);
    let (mut part, mut longest, mut only_points) = (1, 0, true);
    json.list(|json| {
        match json.peek()? {
            b'[' => {
                part = words.len();
                words.push(0);
                // Some tools give each corner a list of its own.
                json.list(|json| match json.peek()? {
                    b'[' => json.list(|json| coordinate(json, words, part)),
                    _ => coordinate(json, words, part),
                })?;
            }
            b'{' => {
                rles += 1;
                rle.clear();
                runs(json, &mut rle)?;
            }
            b'n' if words[part] == 0 => drop(json.value()?),
            // Some leave out the list around a lone polygon.
            _ => coordinate(json, words, part)?,
        }
        longest = longest.max(words[part]);
        only_points &= part > 1 && words[part] == 2;
        Ok(())
    })?;
    if only_points && longest > 0 {
        // And some do both.
        let corners = words.split_off(2);
        words.extend(corners.as_chunks().0.iter().flat_map(|&[_, x, y]| [x, y]));
        words[1] = words.len() as u32 - 2;
        longest = words[1];
    }
    match (rles, longest) {
        (1, 0) => *words = rle,
        (1.., _) => words[0] = DAMAGED,
        _ if !finite => words[0] = DAMAGED,
        // Fewer than three corners enclose nothing.
        (_, ..6) => words.clear(),
        _ => {}
    }
    Ok(())
}

fn runs(json: &mut Json<'_>, words: &mut Vec<u32>) -> Parsed<()> {
    let whole = |json: &mut Json<'_>| {
        number(json).map(|n| Some(n as u32).filter(|&whole| f64::from(whole) == n))
    };
    words.extend([RLE, 0, 0]);
    let (mut is_valid, mut has_others, mut sides) = (true, false, 0);
    json.object(|json, key| match key {
        "size" | "counts" if json.peek()? == b'n' => json.value().map(drop),
        "size" if json.peek()? == b'[' => json.list(|json| {
            sides += 1;
            words[sides.min(2)] = whole(json)?.unwrap_or(0);
            Ok(())
        }),
        "counts" if json.peek()? == b'"' => {
            is_valid &= unpack(json.string()?.as_bytes(), words).is_some();
            Ok(())
        }
        "counts" if json.peek()? == b'[' => json.list(|json| {
            let length = whole(json)?;
            is_valid &= length.is_some();
            words.extend(length);
            Ok(())
        }),
        _ => {
            has_others = true;
            json.value().map(drop)
        }
    })?;
    if is_valid && !has_others && words.len() == 3 {
        words.clear();
    } else if !is_valid || sides != 2 {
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
            let group = text.split_off_first()?.checked_sub(b'0');
            let group = group.filter(|&group| group < 64 && bits < 40)?;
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
