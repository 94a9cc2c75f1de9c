//! An object's keypoints: x, y and visibility for each, in one list or in a list each.

use super::scalars::number;
use crate::source::formats::shared::text::{Json, Parsed};

/// COCO's visibility is 0, 1 or 2, and a few datasets add a 3. A larger number is a coordinate.
const MAX_VISIBILITY: f32 = 3.0;

/// Reads keypoints into `numbers`, and says whether they are valid. If not, `numbers` is left empty.
pub(super) fn read(json: &mut Json<'_>, numbers: &mut Vec<f32>) -> Parsed<bool> {
    numbers.clear();
    if json.peek()? != b'[' {
        return Ok(matches!(json.value()?, "\"\"" | "\"[]\"" | "0" | "false"));
    }
    let mut is_valid = true;
    json.list(|json| {
        let before = numbers.len();
        if json.peek()? != b'[' {
            return number(json).map(|number| numbers.push(number as f32));
        }
        json.list(|json| number(json).map(|number| numbers.push(number as f32)))?;
        is_valid &= numbers.len() == before + 3;
        Ok(())
    })?;
    let (points, rest) = numbers.as_chunks_mut::<3>();
    is_valid &= rest.is_empty() && points.len() <= u16::MAX.into();
    for point in points {
        // Some tools give a point that is not labelled no place, or a visibility of -1.
        if point[2] <= 0.0 {
            *point = [point[0], point[1], 0.0].map(|n| if n.is_finite() { n } else { 0.0 });
        }
        is_valid &= point.iter().all(|number| number.is_finite()) && point[2] <= MAX_VISIBILITY;
    }
    if !is_valid {
        numbers.clear();
    }
    Ok(is_valid)
}
