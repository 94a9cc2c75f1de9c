//! The input of an op that reads where an image lies in the one that was decoded.
//!
//! A lazy image carries that along, but an array or a cached image is only pixels.

use std::sync::Arc;

use crate::plan::{Action, Plan, Step};
use crate::types::{Error, Result, ValueType};

impl Plan {
    /// A step that gives the image of `step` with its placement. The ops after a `cache()` are done
    /// again on the uncached image, with the same draws. They are lazy, so this computes no pixel.
    pub(super) fn with_placement(&mut self, step: usize) -> Result<usize> {
        if self.geometry(step).next().is_none() {
            return Ok(step);
        }
        let Step { ref action, ref value_type, ref location, counts, repeats, .. } =
            self.steps[step];
        if matches!(value_type, ValueType::Array { .. }) {
            let cause = "the image has become an array since it was cropped or resized";
            return Err(Error::spec(cause).remedy("Take it before the map() or the cast()."));
        }
        let (value_type, location, own) =
            (value_type.clone(), location.clone(), action.inputs()[0]);
        let input = self.with_placement(own)?;
        let action = match &self.steps[step].action {
            Action::Cached(_) => return Ok(input),
            &Action::Apply { ref op, rng_key, takes_missing, takes_clips, .. } if input != own => {
                Action::Apply { op: Arc::clone(op), input, rng_key, takes_missing, takes_clips }
            }
            Action::Gather { inputs, lazy, required } if input != own => Action::Gather {
                inputs: [&[input], &inputs[1..]].concat(),
                lazy: *lazy,
                required: *required,
            },
            _ => return Ok(step),
        };
        let step = self.push(action, value_type, &location, counts);
        self.steps[step].repeats = repeats;
        Ok(step)
    }
}
