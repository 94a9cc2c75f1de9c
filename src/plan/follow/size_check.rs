//! The check that a user's code in a leader has kept the image's size. `follow` cannot repeat such
//! code, so a change of size would leave boxes and masks where the image no longer is.

use std::sync::Arc;

use super::{follower_type, is_geometry};
use crate::ops::roles::{BuiltIn, Roles};
use crate::ops::size_of_file;
use crate::plan::check::Checker;
use crate::plan::{Action, Plan, Step};
use crate::types::{Error, Result, ValueType};
use crate::{Op, Sample, Value};

impl Checker<'_> {
    /// Adds a step after `follower` that fails where a user's code, run since the last geometry,
    /// has given `leader` another size. Code that the follower has been through too is left alone.
    /// If no geometry comes after it, `is_last`, the code may also cut the image into patches.
    pub(super) fn add_size_check(
        &mut self,
        follower: usize,
        leader: usize,
        is_last: bool,
        place: &str,
    ) -> Result<usize> {
        let Step { ops, draws, .. } = self.plan.steps[follower];
        // Bytes may turn out to be no image file, so the first code to take pixels is checked too.
        let found =
            [is_image, is_bytes].map(|takes| self.plan.first_user_code(follower, leader, takes));
        found.into_iter().flatten().try_fold(follower, |follower, (code, before)| {
            let input = self.add_gather(vec![follower, before, leader], true);
            let check = Arc::new(SameSize { code, is_last });
            self.plan.apply(check, input, 0, place.to_owned(), (ops, draws))
        })
    }
}

fn is_image(value: &ValueType) -> bool {
    matches!(value, ValueType::Array { shape, .. } if shape.len() == 3) || value.as_image().is_ok()
}

fn is_bytes(value: &ValueType) -> bool {
    matches!(value, ValueType::Bytes)
}

impl Plan {
    /// The op of `step`, if it is a `map` or a user's own.
    pub(super) fn user_code(&self, step: usize) -> Option<&dyn BuiltIn> {
        let Action::Apply { op, .. } = &self.steps[step].action else { return None };
        op.roles().user_code.then_some(&**op)
    }

    /// The name of the first such op since the leader's last geometry that `takes` such a value,
    /// and the step of that value.
    fn first_user_code(
        &self,
        follower: usize,
        leader: usize,
        takes: fn(&ValueType) -> bool,
    ) -> Option<(String, usize)> {
        let shared: Vec<_> = self.chain(follower).collect();
        let code_and_image = |step: usize| {
            let (op, input) = (self.user_code(step)?, self.steps[step].action.inputs());
            let given = match &self.steps[input[0]].action {
                Action::Gather { inputs, .. } => inputs,
                _ => input,
            };
            Some((
                op.name(),
                given.iter().copied().find(|&step| takes(&self.steps[step].value_type))?,
            ))
        };
        self.chain(leader)
            .take_while(|&step| !shared.contains(&step) && !is_geometry(&self.steps[step]))
            .filter_map(code_and_image)
            .last()
    }
}

/// Its input has the follower, which it passes on, and the leader before and after the code.
#[derive(Debug)]
struct SameSize {
    code: String,
    is_last: bool,
}

impl Op for SameSize {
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

impl BuiltIn for SameSize {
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
