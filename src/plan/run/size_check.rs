//! The check that a user's code in a leader has kept the image's size. `follow` cannot repeat such
//! code, so a change of size would leave boxes and masks where the image no longer is.

use super::follow::follower_type;
use crate::ops::roles::{BuiltIn, Roles};
use crate::ops::size_of_file;
use crate::types::{Error, Result, ValueType};
use crate::{Op, Sample, Value};

/// Its input has the follower, which it passes on, and the leader before and after the code.
#[derive(Debug)]
pub(in crate::plan) struct SizeCheck {
    /// The name of the user's op.
    pub code: String,
    /// No geometry comes after the code, so it may also cut the image into patches.
    pub is_last: bool,
}

impl Op for SizeCheck {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        Ok(follower_type(input).clone())
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let Value::Parts(&[follower, before, after]) = value else {
            unreachable!("its input is gathered");
        };
        let (old_sizes, channels) = match before {
            Value::Bytes(file) => {
                let Some((size, may_turn)) = size_of_file(file, sample) else {
                    return Ok(follower);
                };
                ([Some(size), may_turn.then_some((size.1, size.0))], Some(3))
            }
            _ => ([sizes(before).next(), sizes(before).nth(1)], channels(before)),
        };
        let (Some(old), Some(new)) = (old_sizes[0], sizes(after).next()) else {
            return Ok(follower);
        };
        // A mask may have been stored at the new size.
        let mask = matches!(follower, Value::Image(_)).then_some(follower);
        let mut fitting = old_sizes.into_iter().flatten().chain(mask.into_iter().flat_map(sizes));
        if fitting.any(|size| sizes(after).any(|other| other == size))
            || (self.is_last && is_rearranged(old, channels.unwrap_or(1), after))
        {
            return Ok(follower);
        }
        let cause = format!(
            "the image to follow is {}x{} before {}, but {}x{} after it",
            old.1, old.0, self.code, new.1, new.0
        );
        Err(Error::data(cause).remedy(
            "follow() cannot repeat your code. Use resize(), crop() or pad() in its place, have \
             one map() return both the image and its boxes or mask, or follow the image as it is \
             before your code.",
        ))
    }

    fn name(&self) -> String {
        "follow".to_owned()
    }
}

impl BuiltIn for SizeCheck {
    fn roles(&self) -> Roles<'_> {
        Roles::lazy()
    }

    fn cache_key(&self) -> Option<String> {
        None
    }
}

/// Each height and width that `value` may have as an image. An array may have its channels last or
/// first, and one that cannot be an image has none.
fn sizes(value: Value<'_>) -> impl Iterator<Item = (usize, usize)> {
    let sizes = match value {
        Value::Image(image) => [Some((image.size().0 as usize, image.size().1 as usize)), None],
        Value::Array(array) => match *array.shape() {
            [height, width] => [Some((height, width)), None],
            [first, middle, last] => {
                [(last <= 4).then_some((first, middle)), (first <= 4).then_some((middle, last))]
            }
            _ => [None; 2],
        },
        _ => [None; 2],
    };
    sizes.into_iter().flatten()
}

/// The channels of `value` as an image of the first of its `sizes`.
fn channels(value: Value<'_>) -> Option<usize> {
    let (height, width) = sizes(value).next()?;
    let elements = match value {
        Value::Image(image) => image.shape().iter().product(),
        Value::Array(array) => array.shape().iter().product::<usize>(),
        _ => return None,
    };
    elements.checked_div(height * width)
}

/// Whether `after` has the shape of an image's values in another arrangement, such as a row for
/// each patch, and not that of a resized or turned image.
fn is_rearranged((height, width): (usize, usize), old_channels: usize, after: Value<'_>) -> bool {
    let (Some((rows, columns)), Some(channels)) = (sizes(after).next(), channels(after)) else {
        return false;
    };
    if (rows, columns) == (width, height) || rows * width == columns * height {
        return false;
    }
    if rows * columns != height * width {
        return rows * columns * channels == height * width * old_channels;
    }
    // Each row is all the pixels, or one of them, or a square patch.
    let side = columns.isqrt();
    rows == 1
        || (side * side == columns && height.is_multiple_of(side) && width.is_multiple_of(side))
}
