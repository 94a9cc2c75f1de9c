//! The steps of `objects`, and of the ops that take objects or need to know their boxes' image.
//!
//! Each part keeps steps of its own, which the objects' step only names. So a part follows an image
//! as it would alone, and one that no column takes is never read.

use std::sync::Arc;

use super::{Compiler, Tracked, Views, content};
use crate::ops::roles::{BuiltIn, Content};
use crate::ops::{BoxLayout, Key};
use crate::plan::expr::FollowOptions;
use crate::plan::run::{KeepRows, ObjectPart};
use crate::plan::{Action, Objects, OpCounts, Plan, Step};
use crate::types::{Error, Result, ValueType};

/// Each part's name and step.
type Parts = Vec<(String, usize)>;

/// Names that are easily given by mistake, for parts that would then not move with the image.
const NEAR_NAMES: [(&str, &[&str]); 3] = [
    ("boxes", &["box", "bbox", "bboxes"]),
    ("masks", &["mask", "segmentation"]),
    ("keypoints", &["keypoint", "key_points"]),
];

impl Compiler<'_> {
    pub(super) fn add_objects(&mut self, objects: &Objects) -> Result<Views> {
        let (names, exprs): (Vec<_>, Vec<_>) = objects.parts.iter().cloned().unzip();
        let location = format!("{} (objects)", self.location());
        check_flip_pairs(objects).map_err(|error| error.at(&location))?;
        if names.is_empty() {
            return Err(self.refuse("its objects have no parts").remedy("Give boxes, at least."));
        }
        self.add_each(&exprs, |compiler, steps| {
            let mut parts = Parts::new();
            for (name, step) in names.iter().zip(steps) {
                let content = Objects::content_of(name);
                compiler.plan.check_part(name, step, &names).map_err(|e| e.at(&location))?;
                let pairs = (content == Content::Keypoints).then_some(&objects.flip_pairs);
                let (first, flip_pairs) = (names[0].clone(), pairs.cloned().unwrap_or_default());
                let op = ObjectPart { name: name.clone(), content, first, flip_pairs };
                let first = parts.first().map(|&(_, first)| first);
                let part = compiler.add_on_part(Arc::new(op), step, first, &location)?;
                // Its name says what it is, whatever it was made from.
                let added = &mut compiler.plan.steps[part];
                added.content = Tracked::default().then(content, &added.value_type);
                parts.push((name.clone(), part));
            }
            Ok(compiler.join(parts))
        })
    }

    /// The step of objects with these parts.
    fn join(&mut self, parts: Parts) -> usize {
        let step = self.add_gather(parts.iter().map(|&(_, step)| step).collect(), false);
        let typed = |(name, part): (_, usize)| (name, self.plan.steps[part].value_type.clone());
        let value_type = ValueType::Parts(parts.into_iter().map(typed).collect());
        let added = &mut self.plan.steps[step];
        (added.value_type, added.is_objects) = (value_type, true);
        step
    }

    /// Adds `op` on `part` and `other`. The result still counts as coming from the part's field.
    pub(super) fn add_on_part(
        &mut self,
        op: Arc<dyn BuiltIn>,
        part: usize,
        other: Option<usize>,
        location: &str,
    ) -> Result<usize> {
        let Step { origin, counts, .. } = self.plan.steps[part];
        let input = self.add_gather(std::iter::once(part).chain(other).collect(), true);
        let step = self.plan.push_op(op, input, 0, location, counts)?;
        self.plan.steps[step].origin = origin;
        Ok(step)
    }

    /// The objects with these `parts`, after their boxes, masks and keypoints have followed `leader`.
    pub(super) fn follow_objects(
        &mut self,
        mut parts: Parts,
        leader: usize,
        how: &FollowOptions,
    ) -> Result<usize> {
        let location = self.location_after(parts[0].1, "follow");
        let has = |wanted: fn(Content) -> bool| {
            parts.iter().any(|(name, _)| wanted(Objects::content_of(name)))
        };
        if !has(|content| content != Content::Unknown) {
            let cause = "the objects have no boxes, masks or keypoints to move";
            return Err(Error::spec(cause).remedy("Give one of them by that name.").at(location));
        }
        if how.fill.is_some() && !has(|content| content == Content::InstanceMasks) {
            let cause = "a fill is for masks, and the objects have none";
            return Err(Error::spec(cause).remedy("Leave it out.").at(location));
        }
        for (name, step) in &mut parts {
            *step = match Objects::content_of(name) {
                Content::Unknown => *step,
                Content::InstanceMasks => self.add_follow(*step, leader, how)?,
                _ => self.add_follow(*step, leader, &FollowOptions::default())?,
            };
        }
        Ok(self.join(parts))
    }

    /// Adds `op`, if it works on the parts of objects, and gives the step of its result.
    pub(super) fn add_objects_op(
        &mut self,
        op: &Arc<dyn BuiltIn>,
        input: usize,
        location: &str,
        counts: OpCounts,
    ) -> Result<Option<usize>> {
        let (roles, given) = (op.roles(), &self.plan.steps[input].value_type);
        let (Some(mut parts), ValueType::Parts(types)) = (self.plan.parts_of(input), given) else {
            if roles.filters_objects.is_none() {
                return Ok(None);
            }
            return Err(Error::spec(format!("it takes objects, but gets {given}"))
                .remedy("Use it on objects(boxes=, labels=), so that labels lose the same rows.")
                .at(location));
        };
        if let Some(key) = roles.takes_part {
            return Ok(Some(parts[key.position(types).map_err(|error| error.at(location))?].1));
        }
        if let Some(names) = roles.filters_objects {
            let named =
                names.iter().map(|name| Ok(parts[Key::Name(name.clone()).position(types)?].1));
            let read = std::iter::once(self.plan.boxes_of(input)).chain(named);
            let read = read.collect::<Result<_>>().map_err(|error| error.at(location))?;
            let read = self.add_gather(read, true);
            let kept = self.plan.push_op(Arc::clone(op), read, 0, location, counts)?;
            for (_, step) in &mut parts {
                *step = self.add_on_part(Arc::new(KeepRows), *step, Some(kept), location)?;
                self.plan.steps[*step].counts.ops = counts.ops;
            }
        } else if roles.caches {
            for (_, step) in &mut parts {
                *step = self.plan.push_op(Arc::clone(op), *step, 0, location, counts)?;
            }
        } else {
            return Ok(None);
        }
        Ok(Some(self.join(parts)))
    }

    /// The input that `op` is given: `input`, or that with the boxes or the image that it needs.
    pub(super) fn complete_input(
        &mut self,
        op: &dyn BuiltIn,
        input: usize,
        location: &str,
    ) -> Result<usize> {
        let roles = op.roles();
        if roles.moves_pixels.is_some_and(|op| op.is_guided()) {
            let (image, boxes) = self.plan.image_and_boxes(input).map_err(|e| e.at(location))?;
            let boxes = self.add_follow(boxes, image, &FollowOptions::default())?;
            return Ok(self.add_gather(vec![image, boxes], true));
        }
        let Some((from, to)) = roles.converts_boxes else { return Ok(input) };
        let is_moved = self.plan.canvas_of(input).is_some();
        let known = self.plan.box_layout(input).or(is_moved.then(BoxLayout::default));
        if known.is_some_and(|known| known != from) {
            let cause = "the boxes are not in pixels and in the form that its source says";
            let remedy =
                "Convert stored boxes to \"xyxy\" before follow(), and once more at the end.";
            return Err(Error::spec(cause).remedy(remedy).at(location));
        }
        match self.plan.canvas_of(input) {
            _ if !to.normalized => Ok(input),
            Some(image) => Ok(self.add_gather(vec![input, image], true)),
            None => Err(Error::spec("normalize needs the size of the boxes' image")
                .remedy("Put follow(image) before it, and after any map().")
                .at(location)),
        }
    }
}

impl Plan {
    /// The parts of the value of `step`, if it is objects.
    pub(super) fn parts_of(&self, step: usize) -> Option<Parts> {
        let Step { is_objects: true, value_type: ValueType::Parts(types), action, .. } =
            &self.steps[step]
        else {
            return None;
        };
        Some(types.iter().map(|(name, _)| name.clone()).zip(action.inputs().to_vec()).collect())
    }

    /// The step of the boxes of `step`, which is objects or boxes.
    fn boxes_of(&self, step: usize) -> Result<usize> {
        let value_type = &self.steps[step].value_type;
        match self.parts_of(step).as_deref() {
            Some([(name, boxes), ..]) if name == Objects::BOXES => Ok(*boxes),
            Some(_) => Err(Error::spec("the objects have no boxes").remedy("Give them boxes=.")),
            None if content::can_be_boxes(value_type) => Ok(step),
            None => Err(Error::spec(format!("it takes objects or float boxes, not {value_type}"))),
        }
    }

    /// The two inputs of an op that boxes guide.
    fn image_and_boxes(&self, input: usize) -> Result<(usize, usize)> {
        let (image, boxes) = match &self.steps[input] {
            Step { action: Action::Gather { inputs, .. }, is_objects: false, .. }
                if inputs.len() == 2 =>
            {
                (inputs[0], self.boxes_of(inputs[1])?)
            }
            Step { value_type, .. } => {
                return Err(Error::spec(format!("it takes two inputs, but gets {value_type}"))
                    .remedy("Start from the \"inputs\" image and objects."));
            }
        };
        self.steps[image].value_type.as_image()?;
        if self.geometry(boxes).any(|step| self.geometry(image).all(|own| own != step)) {
            return Err(Error::spec("the boxes have followed geometry that the image has not had")
                .remedy("Give objects.follow(image), of the image that is to be cropped."));
        }
        Ok((image, boxes))
    }

    /// Refuses a part that geometry would move wrongly, or by mistake not at all.
    fn check_part(&self, name: &str, step: usize, names: &[String]) -> Result<()> {
        if name == Objects::BOXES {
            return self.check_corners(step);
        }
        let axes = self.steps[step].value_type.tensor().map_or(0, |(_, shape)| shape.len());
        match NEAR_NAMES.iter().find(|(_, near)| near.contains(&name)) {
            Some((meant, _)) if axes > 1 && names.iter().all(|name| name != meant) => {
                Err(Error::spec(format!("a part called {name:?} would not move with the image"))
                    .remedy(format!("Call it {meant:?}.")))
            }
            _ => Ok(()),
        }
    }

    /// Refuses boxes that are known not to be corners in pixels.
    pub(super) fn check_corners(&self, boxes: usize) -> Result<()> {
        if self.box_layout(boxes).unwrap_or_default() == BoxLayout::default() {
            return Ok(());
        }
        Err(Error::spec("it takes boxes as \"xyxy\" in pixels, but these have been converted")
            .remedy("Make box_format() their last op."))
    }

    /// `step` and those that it comes from, for as long as no user's code may have changed it.
    fn own_chain(&self, step: usize) -> impl Iterator<Item = &Step> {
        let mut is_past = false;
        self.chain_steps(step)
            .take_while(move |step| !std::mem::replace(&mut is_past, step.roles().user_code))
    }

    /// How the boxes of `step` are written, if an op has said.
    pub(in crate::plan) fn box_layout(&self, step: usize) -> Option<BoxLayout> {
        self.own_chain(step).find_map(|step| Some(step.roles().converts_boxes?.1))
    }

    /// The step of the image that the boxes of `step` lie on, if they have followed one.
    pub(super) fn canvas_of(&self, step: usize) -> Option<usize> {
        self.own_chain(step).find_map(|step| step.canvas)
    }
}

fn check_flip_pairs(Objects { parts, flip_pairs }: &Objects) -> Result<()> {
    let has_keypoints =
        parts.iter().any(|(name, _)| Objects::content_of(name) == Content::Keypoints);
    if !flip_pairs.is_empty() && !has_keypoints {
        return Err(Error::spec("there are flip_pairs, but no keypoints"));
    }
    let mut points: Vec<_> = flip_pairs.iter().flat_map(|&(one, other)| [one, other]).collect();
    points.sort_unstable();
    match points.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Error::spec(format!("flip_pairs names keypoint {} twice", pair[0]))
            .remedy("List each pair once, and leave out the points that have no partner.")),
        None => Ok(()),
    }
}
