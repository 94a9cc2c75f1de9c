//! The check that a user's code in a leader has kept the image's size. `follow` cannot repeat such
//! code, so a change of size would leave boxes and masks where the image no longer is.

use std::sync::Arc;

use super::{follower_type, is_geometry};
use crate::ops::registry;
use crate::plan::check::Checker;
use crate::plan::{Action, Plan, Step};
use crate::types::{Error, Result, ValueType};
use crate::{Op, Sample, Value};

impl Checker<'_> {
    /// Adds a step after `follower` that fails where a user's code, run since the last geometry,
    /// has given `leader` another size. Code that the follower has been through too is left alone.
    pub(super) fn add_size_check(
        &mut self,
        follower: usize,
        leader: usize,
        place: &str,
    ) -> Result<usize> {
        let Some((code, before)) = self.plan.first_user_code(follower, leader) else {
            return Ok(follower);
        };
        let Step { ops, draws, .. } = self.plan.steps[follower];
        let input = self.add_gather(vec![follower, before, leader], true);
        self.plan.apply(Arc::new(SameSize { code }), input, 0, place.to_owned(), (ops, draws))
    }
}

impl Plan {
    /// The op of `step`, if it is a `map` or a user's own.
    pub(super) fn user_code(&self, step: usize) -> Option<&dyn Op> {
        let Action::Apply { op, .. } = &self.steps[step].action else { return None };
        (!registry::is_built_in(&**op) && op.recipe().is_none() && !op.is_lazy()).then_some(&**op)
    }

    /// The name of the first such op since the leader's last geometry to take an image, and the
    /// step of that image.
    fn first_user_code(&self, follower: usize, leader: usize) -> Option<(String, usize)> {
        let shared: Vec<_> = self.chain(follower).collect();
        let is_image = |step: &usize| match &self.steps[*step].value_type {
            ValueType::Array { shape, .. } if shape.len() == 3 => true,
            other => other.as_image().is_ok(),
        };
        let code_and_image = |step: usize| {
            let (op, input) = (self.user_code(step)?, self.steps[step].action.inputs());
            let given = match &self.steps[input[0]].action {
                Action::Gather { inputs, .. } => inputs,
                _ => input,
            };
            Some((op.name(), given.iter().copied().find(is_image)?))
        };
        self.chain(leader)
            .take_while(|&step| !shared.contains(&step) && !is_geometry(&self.steps[step]))
            .filter_map(code_and_image)
            .last()
    }
}

/// Its input has the follower, which it passes on, and the leader before and after the code.
struct SameSize {
    code: String,
}

impl Op for SameSize {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        Ok(follower_type(input).clone())
    }

    fn apply<'a>(&'a self, value: Value<'a>, _: &mut Sample<'a>) -> Result<Value<'a>> {
        let Value::Parts(&[follower, before, after]) = value else {
            unreachable!("its input is gathered");
        };
        let (Some(old), Some(new)) = (sizes(before).next(), sizes(after).next()) else {
            return Ok(follower);
        };
        // A mask may have been stored at the new size.
        let mask = matches!(follower, Value::Image(_)).then_some(follower);
        let mut fitting = sizes(before).chain(mask.into_iter().flat_map(sizes));
        if fitting.any(|size| sizes(after).any(|other| other == size)) {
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

    fn is_lazy(&self) -> bool {
        true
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
