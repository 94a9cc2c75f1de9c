//! The steps of `follow`: one for each geometry op of the leader, with that op's RNG key, and
//! checks around any user's code in the leader.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Compiler, content};
use crate::ops::roles::Content;
use crate::plan::expr::FollowOptions;
use crate::plan::run::{ObjectPart, Repeat, SizeCheck};
use crate::plan::{Action, OpCounts, Plan, Step};
use crate::types::{Error, Result, ValueType};

impl Compiler<'_> {
    /// The step that gives the value of `follower` with the geometry of `leader`.
    pub(super) fn add_follow(
        &mut self,
        follower: usize,
        leader: usize,
        how: &FollowOptions,
    ) -> Result<usize> {
        if let Some(scale) = how.scale {
            let own = &self.plan.steps[follower].value_type;
            check_scale(scale, own).map_err(|e| e.at(self.location_after(follower, "follow")))?;
        }
        if let Some(parts) = self.plan.parts_of(follower) {
            return self.follow_objects(parts, leader, how);
        }
        let Step { counts, origin, .. } = self.plan.steps[follower];
        let counts = OpCounts { ops: counts.ops + 1, ..counts };
        let content = content::of_follower(&self.plan.steps[follower], how.mask);
        let location = self.location_after(follower, "follow");
        if content == Content::Boxes {
            self.plan.check_corners(follower).map_err(|error| error.at(&location))?;
        }
        let flip_pairs = self.plan.chain_steps(follower).find_map(|step| step.roles().flip_pairs);
        let flip_pairs = flip_pairs.unwrap_or_default().to_vec();
        let fill = how.fill.clone().unwrap_or_default();
        let pending = self.plan.to_repeat(follower, leader).map_err(|error| error.at(&location))?;
        let first_input = pending.first().map_or(leader, |&(input, _)| self.plan.first_part(input));
        let exif = self.plan.chain_steps(leader).find_map(|step| step.roles().applies_exif);
        let (mut step, mut previous) = (follower, None);
        for (leader_input, repeated) in pending {
            let steps = &self.plan.steps;
            let (op, rng_key) = match repeated.map(|repeated| &steps[repeated].action) {
                Some(Action::Apply { op, rng_key, .. }) => (Some(Arc::clone(op)), *rng_key),
                _ => (None, 0),
            };
            let moves = op.as_ref().and_then(|op| op.roles().moves_pixels);
            let (op, filled_op) = match op.as_ref().zip(how.scale) {
                None => (op.clone(), moves.and_then(|op| op.with_fill(&fill))),
                Some((op, scale)) => {
                    let enlarged = |fill| moves?.enlarged(scale, fill);
                    let own =
                        enlarged(None).ok_or_else(|| not_at_a_scale(&op.name()).at(&location))?;
                    (Some(own), enlarged(Some(&fill)))
                }
            };
            // The size that a source states holds only until the field has been through geometry.
            let field = steps[origin].field().filter(|_| self.plan.geometry(step).next().is_none());
            let repeat = Repeat {
                filled_op,
                op,
                content,
                leader_type: steps[repeated.unwrap_or(leader_input)].value_type.clone(),
                field: field.map(|field| (self.plan.data.clone(), field)),
                mask: how.mask,
                fill: how.fill.clone(),
                scale: how.scale.unwrap_or(1),
                flip_pairs: flip_pairs.clone(),
                exif,
            };
            let inputs = [step, leader_input].into_iter().chain(previous).collect();
            let input = self.add_gather(inputs, true);
            step = self.plan.push_op(Arc::new(repeat), input, rng_key, &location, counts)?;
            self.plan.steps[step].repeats = repeated;
            previous = repeated;
        }
        let plan = &*self.plan;
        if plan.geometry(leader).any(|step| plan.steps[step].roles().crops_axis.is_some()) {
            return Ok(step);
        }
        // Each repeat compares sizes with the one before it. That leaves a user's code before the
        // first, which a mask's own size gives away, and code after the last. A follower that has
        // been through code of its own is taken to have been fitted to the leader there.
        let is_fitted = plan
            .chain_steps(follower)
            .take_while(|step| !step.is_geometry())
            .any(|step| step.roles().user_code);
        if previous.is_some()
            && !is_fitted
            && matches!(content, Content::Boxes | Content::Keypoints)
        {
            step = self.add_size_checks(step, first_input, false, &location)?;
        }
        if previous.is_some() || !is_fitted {
            step = self.add_size_checks(step, leader, true, &location)?;
        }
        if content != Content::Boxes {
            return Ok(step);
        }
        let canvas = previous.or_else(|| self.plan.last_image(leader, is_fitted));
        if step == follower && self.plan.canvas_of(step) != canvas {
            // The follower's step may have other uses, which have not followed this image.
            let (name, first) = (String::new(), String::new());
            let same = ObjectPart { name, content: Content::Unknown, first, flip_pairs };
            step = self.add_on_part(Arc::new(same), step, None, &location)?;
        }
        if step != follower {
            self.plan.steps[step].canvas = canvas;
        }
        Ok(step)
    }

    /// Adds steps after `follower` that fail where a user's code, run since the last geometry, has
    /// given `leader` another size. Code that the follower has been through too is left alone.
    fn add_size_checks(
        &mut self,
        follower: usize,
        leader: usize,
        is_last: bool,
        location: &str,
    ) -> Result<usize> {
        let counts = self.plan.steps[follower].counts;
        // Bytes may turn out to be no image file, so the first code to take pixels is checked too.
        let found = [content::can_be_image, |value: &ValueType| *value == ValueType::Bytes]
            .map(|takes| self.plan.first_user_code(follower, leader, takes));
        found.into_iter().flatten().try_fold(follower, |follower, (code, before)| {
            let input = self.add_gather(vec![follower, before, leader], true);
            self.plan.push_op(Arc::new(SizeCheck { code, is_last }), input, 0, location, counts)
        })
    }
}

fn check_scale(scale: u32, follower: &ValueType) -> Result<()> {
    if scale == 0 {
        return Err(Error::spec("scale must be at least 1"));
    }
    follower.as_image().map(drop).map_err(|_| {
        Error::spec(format!("a scale is for an image or a mask, but it gets {follower}"))
            .remedy("Decode it first. Boxes and objects follow the image that they lie on.")
    })
}

fn not_at_a_scale(op: &str) -> Error {
    Error::spec(format!("it cannot repeat this {op} at another scale")).remedy(
        "Lead with flips and crops alone. To pad, use random_crop() with any mode but \"reflect\".",
    )
}

impl Plan {
    /// Refuses a leader that was written out a second time. Its random ops would draw afresh, so the
    /// follower would not match the image in the batch.
    pub(super) fn check_leaders(&self) -> Result<()> {
        // The steps whose values reach a column other than as a leader.
        let mut is_shown = vec![false; self.steps.len()];
        self.columns.iter().flat_map(|column| &column.steps).for_each(|&at| is_shown[at] = true);
        for (at, step) in self.steps.iter().enumerate().rev() {
            match step.action.inputs() {
                _ if !is_shown[at] => {}
                &[pair] if step.repeats.is_some() => is_shown[self.first_part(pair)] = true,
                inputs => inputs.iter().for_each(|&input| is_shown[input] = true),
            }
        }
        let followed: HashSet<_> = self.steps.iter().filter_map(|step| step.repeats).collect();
        let draw = |at: usize| match &self.steps[at].action {
            Action::Apply { op, rng_key, .. } if op.is_random() => {
                Some(((self.steps[at].origin, format!("{op:?}")), *rng_key))
            }
            _ => None,
        };
        let unfollowed = (0..self.steps.len())
            .filter(|at| is_shown[*at] && !followed.contains(at) && self.steps[*at].is_geometry());
        let twins: HashMap<_, _> =
            unfollowed.filter_map(|at| draw(at).map(|(op, key)| (op, (at, key)))).collect();
        for step in &self.steps {
            if let Some((op, key)) = step.repeats.filter(|&at| !is_shown[at]).and_then(draw)
                && let Some(&(twin, _)) = twins.get(&op).filter(|twin| twin.1 != key)
            {
                let (location, twin) = (&step.location, &self.steps[twin].location);
                let cause = format!("{location}: its leader is a copy of {twin}, and draws afresh");
                return Err(Error::spec(cause).remedy(
                    "Follow the very expression that is in the columns: keep it in a variable, \
                     or in a spec, under \"values\".",
                ));
            }
        }
        Ok(())
    }

    /// The latest step that gives the image of `leader`. An array that a user's code has made may
    /// have any layout, so it counts only where the follower `is_fitted` to it, or is all there is.
    fn last_image(&self, leader: usize, is_fitted: bool) -> Option<usize> {
        let type_of = |step: &usize| &self.steps[*step].value_type;
        let mut images =
            self.chain(leader).filter(|step| type_of(step).as_image().is_ok()).peekable();
        let latest = images.peek().copied();
        images.find(|step| is_fitted || matches!(type_of(step), ValueType::Image(_))).or(latest)
    }

    /// Each geometry step that `follower` has yet to repeat, after the step that was its input. A
    /// leader without any gives its image alone, so that the sizes are still compared.
    fn to_repeat(&self, follower: usize, leader: usize) -> Result<Vec<(usize, Option<usize>)>> {
        let shared: Vec<_> = self.chain(follower).collect();
        let unshared = self.chain(leader).filter(|step| !shared.contains(step));
        let mut ops = unshared.filter_map(|step| self.steps[step].op());
        if let Some(op) = ops.find(|op| op.roles().unrepeatable) {
            return Err(Error::spec(format!("it cannot repeat how {} moves pixels", op.name()))
                .remedy("Use random_affine() and the colour ops in its place."));
        }
        let mut pending: Vec<_> = self.geometry(leader).collect();
        if pending.is_empty() {
            let type_of = |step: usize| &self.steps[step].value_type;
            let image =
                self.chain(leader).find(|&step| matches!(type_of(step), ValueType::Image(_)));
            if image.is_none() && type_of(leader).tensor().is_none() {
                let cause = format!("it follows an image or an array, not {}", type_of(leader));
                return Err(Error::spec(cause).remedy("Give it the expression with the geometry."));
            }
            return Ok(image.map(|image| (image, None)).into_iter().collect());
        }
        let done: Vec<_> = self.geometry(follower).collect();
        pending.retain(|step| !done.contains(step));
        let with_input = |&step: &usize| (self.steps[step].action.inputs()[0], Some(step));
        Ok(pending.iter().rev().map(with_input).collect())
    }

    /// The first user's op since the leader's last geometry whose input `takes` accepts: its name,
    /// and the step of that input.
    fn first_user_code(
        &self,
        follower: usize,
        leader: usize,
        takes: fn(&ValueType) -> bool,
    ) -> Option<(String, usize)> {
        let shared: Vec<_> = self.chain(follower).collect();
        let name_and_input = |step: usize| {
            let op = self.steps[step].op().filter(|op| op.roles().user_code)?;
            let input = self.steps[step].action.inputs();
            let given = match &self.steps[input[0]].action {
                Action::Gather { inputs, .. } => inputs,
                _ => input,
            };
            Some((op.name(), *given.iter().find(|&&step| takes(&self.steps[step].value_type))?))
        };
        self.chain(leader)
            .take_while(|&step| !shared.contains(&step) && !self.steps[step].is_geometry())
            .filter_map(name_and_input)
            .last()
    }
}
