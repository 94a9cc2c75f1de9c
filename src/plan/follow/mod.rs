//! `follow`: each geometry op of a leader is run again on a follower, with the leader's draws.

mod size_check;

use std::any::Any;
use std::sync::Arc;

use super::check::Checker;
use super::{Action, Plan, Step};
use crate::ops::Boxes;
use crate::ops::roles::{AxisCrop, BuiltIn, Roles};
use crate::types::{Array, DType, Error, ImageType, Result, ValueType};
use crate::{Dataset, Image, Op, Sample, Value};

impl Checker<'_> {
    /// The step that gives the value of `follower` with the geometry of `leader`.
    pub(super) fn add_follow(
        &mut self,
        follower: usize,
        leader: usize,
        mask: bool,
    ) -> Result<usize> {
        let Step { ops, draws, origin, .. } = self.plan.steps[follower];
        let place = self.place(ops, "follow");
        let moves = self.plan.moves(follower, leader).map_err(|error| error.at(&place))?;
        let first_input = moves.first().map_or(leader, |&(led, _)| led);
        let exif = self.plan.applies_exif(leader);
        let (mut step, mut canvas) = (follower, None);
        for (led, moved) in moves {
            let steps = &self.plan.steps;
            let (op, key) = match moved.map(|moved| &steps[moved].action) {
                Some(Action::Apply { op, key, .. }) => (Some(Arc::clone(op)), *key),
                _ => (None, 0),
            };
            // Only the field itself is sure to lie on a picture of the size that its source states.
            let stated = match &steps[origin].action {
                Action::Read { fields, .. } if self.plan.repeated(step).next().is_none() => {
                    Some((self.plan.data.clone(), fields[0]))
                }
                _ => None,
            };
            let unfilled = op.as_ref().and_then(|op| op.roles().moves_pixels?.unfilled());
            let result = steps[moved.unwrap_or(led)].value_type.clone();
            let repeat = Repeat { op, unfilled, result, stated, mask, exif };

            let input = self.add_gather([step, led].into_iter().chain(canvas).collect(), true);
            step =
                self.plan.apply(Arc::new(repeat), input, key, place.clone(), (ops + 1, draws))?;
            self.plan.steps[step].repeats = moved;
            canvas = moved;
        }
        if self.plan.repeated(leader).any(|step| self.plan.is_cut(step)) {
            return Ok(step);
        }
        // Each repeat compares sizes with the one before it. That leaves code before the first,
        // which a mask's own size gives away, and code after the last. A follower that has been
        // through code of its own is taken to have been fitted to the leader there.
        let mut own =
            self.plan.chain(follower).take_while(|&at| !is_geometry(&self.plan.steps[at]));
        let is_fitted = own.any(|at| self.plan.user_code(at).is_some());
        drop(own);
        if canvas.is_some() && !is_fitted && holds_boxes(&self.plan.steps[follower].value_type) {
            step = self.add_size_check(step, first_input, false, &place)?;
        }
        if canvas.is_some() || !is_fitted {
            step = self.add_size_check(step, leader, true, &place)?;
        }
        Ok(step)
    }
}

impl Plan {
    /// `step`, and those that lead to it, latest first. Of several inputs, the first leads.
    pub(super) fn chain(&self, step: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(step), |&step| self.steps[step].action.inputs().first().copied())
    }

    /// The geometry steps that the value of `step` has been through or has followed, latest first.
    pub(super) fn repeated(&self, step: usize) -> impl Iterator<Item = usize> {
        let moved = self.chain(step).filter(|&step| is_geometry(&self.steps[step]));
        moved.map(|step| self.steps[step].repeats.unwrap_or(step))
    }

    fn is_cut(&self, step: usize) -> bool {
        matches!(&self.steps[step].action, Action::Apply { op, .. } if cuts(&**op).is_some())
    }

    /// Whether the image of `step` has been turned upright, if `decode_image` made it.
    fn applies_exif(&self, step: usize) -> Option<bool> {
        self.chain(step).find_map(|step| {
            let Action::Apply { op, .. } = &self.steps[step].action else { return None };
            op.roles().applies_exif
        })
    }

    /// Each geometry step that `follower` has yet to repeat, after the step that was its input. A
    /// leader without any gives its image alone, so that the sizes are still compared.
    fn moves(&self, follower: usize, leader: usize) -> Result<Vec<(usize, Option<usize>)>> {
        let own: Vec<_> = self.chain(follower).collect();
        for step in self.chain(leader).filter(|step| !own.contains(step)) {
            if let Action::Apply { op, .. } = &self.steps[step].action
                && op.roles().unrepeatable
            {
                return Err(Error::spec(format!(
                    "it cannot repeat how {} moves pixels",
                    op.name()
                ))
                .remedy("Use random_affine() and the colour ops in its place."));
            }
        }
        let mut moves: Vec<_> = self.repeated(leader).collect();
        if moves.is_empty() {
            let type_of = |step: usize| &self.steps[step].value_type;
            let image =
                self.chain(leader).find(|&step| matches!(type_of(step), ValueType::Image(_)));
            if image.is_none() && type_of(leader).tensor().is_none() {
                let cause = format!("it follows an image or an array, not {}", type_of(leader));
                return Err(Error::spec(cause).remedy("Give it the expression with the geometry."));
            }
            return Ok(image.map(|image| (image, None)).into_iter().collect());
        }
        let done: Vec<_> = self.repeated(follower).collect();
        moves.retain(|step| !done.contains(step));
        let with_input = |&step: &usize| (self.steps[step].action.inputs()[0], Some(step));
        Ok(moves.iter().rev().map(with_input).collect())
    }
}

/// Whether `step` is a geometry op, or repeats one.
fn is_geometry(step: &Step) -> bool {
    step.repeats.is_some()
        || matches!(&step.action, Action::Apply { op, .. }
            if op.roles().moves_pixels.is_some() || cuts(&**op).is_some())
}

fn cuts(op: &dyn BuiltIn) -> Option<&dyn AxisCrop> {
    op.roles().crops_axis
}

/// One geometry op, run again. Its input has the follower, what the op was given, and from the
/// second op on, what the one before it gave.
#[derive(Debug)]
struct Repeat {
    op: Option<Arc<dyn BuiltIn>>,
    /// The op for masks.
    unfilled: Option<Arc<dyn BuiltIn>>,
    /// The type that the op gave the leader.
    result: ValueType,
    /// The field whose source may know the size of the picture that it describes.
    stated: Option<(Dataset, usize)>,
    /// Any image is to be taken for a mask.
    mask: bool,
    /// The leader's `exif`, if it was decoded.
    exif: Option<bool>,
}

/// The follower's type, in that of a [`Repeat`]'s input.
fn follower_type(input: &ValueType) -> &ValueType {
    let ValueType::Parts(parts) = input else { unreachable!("its input is gathered") };
    &parts[0].1
}

/// Whether `op` takes any image for a mask, if it is part of a `follow`.
pub(super) fn follows_as_mask(op: &dyn Any) -> Option<bool> {
    op.downcast_ref::<Repeat>().map(|repeat| repeat.mask)
}

pub(super) fn holds_boxes(value_type: &ValueType) -> bool {
    matches!(value_type, ValueType::Array { dtype: DType::F32 | DType::F64, shape }
        if matches!(shape[..], [None | Some(4)] | [_, None | Some(4)]))
}

impl Op for Repeat {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let follower = follower_type(input);
        if let Some(cut) = self.op.as_deref().and_then(cuts) {
            return cut.output(follower);
        }
        if holds_boxes(follower) {
            return Ok(follower.clone());
        }
        let remedy = match (follower, follower.as_image()) {
            (_, Ok(image)) if !image.is_scaled() => {
                return Ok(ValueType::Image(ImageType {
                    size: self.result.as_image()?.size,
                    raw: image.raw || self.mask,
                    ..image
                }));
            }
            (_, Ok(_)) => "Put it before to_float() and normalize().",
            (ValueType::Bytes, _) => "Put decode_image(mode=\"raw\") before it, for a mask.",
            (ValueType::Array { shape, .. }, _) if shape.len() < 2 => {
                "Labels need no follow(): every box and mask keeps its row."
            }
            _ => "Cast boxes to float32, and a mask to uint8.",
        };
        let cause =
            format!("it moves whole-number pixels or float boxes [?, 4], but gets {follower}");
        Err(Error::spec(cause).remedy(remedy))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let Value::Parts(&[follower, leader, ref before @ ..]) = value else {
            unreachable!("its input is gathered");
        };
        sample.input_type = follower_type(sample.input_type);
        if let Some(cut) = self.op.as_deref().and_then(cuts) {
            let (own, led) = (cut.length_of(follower)?, cut.length_of(leader)?);
            if own != led {
                return Err(Error::data(format!("it is {own} long, but what it follows is {led}"))
                    .remedy("Give the two one length, and clips one sample rate."));
            }
            return cut.apply(follower, sample);
        }
        let size = size_of_image(leader)?;
        if holds_boxes(sample.input_type) {
            let stated = || {
                let (data, field) = self.stated.as_ref()?;
                data.source().picture_size(sample.record, *field)
            };
            let own = before.first().copied().map(size_of_image).transpose()?.or_else(stated);
            self.check_size("the boxes are for an image of", own.unwrap_or(size), size)?;
            return self.move_boxes(follower.as_array()?, size, sample);
        }
        let image = follower.into_image(sample)?;
        self.check_size("it is", image.size(), size)?;
        let image = if self.mask { image.into_raw() } else { image };
        match self.unfilled.as_ref().filter(|_| image.is_raw()).or(self.op.as_ref()) {
            Some(op) => op.apply(image.into(), sample),
            None => Ok(image.into()),
        }
    }

    fn name(&self) -> String {
        "follow".to_owned()
    }

    fn is_random(&self) -> bool {
        self.op.as_ref().is_some_and(|op| op.is_random())
    }
}

impl BuiltIn for Repeat {
    fn roles(&self) -> Roles<'_> {
        let Roles { lazy, takes_clips, .. } =
            self.op.as_ref().map_or(Roles::lazy(), |op| op.roles());
        Roles { lazy, takes_clips, ..Roles::default() }
    }

    fn cache_key(&self) -> Option<String> {
        let op = self.op.as_deref().map_or(Some(String::new()), |op| op.cache_key())?;
        Some(format!("follow {op} {}", self.mask))
    }
}

impl Repeat {
    fn check_size(&self, what: &str, own: (u32, u32), led: (u32, u32)) -> Result<()> {
        if own == led {
            return Ok(());
        }
        let remedy = match self.exif.filter(|_| own == (led.1, led.0)) {
            Some(false) => "If it was annotated upright, decode the image with exif=True.",
            Some(true) => "If it was annotated as it is stored, decode the image with exif=False.",
            None => "Give the two one size. A map() or pad_to() in the leader is not repeated.",
        };
        let cause =
            format!("{what} {}x{}, but the image to follow is {}x{}", own.1, own.0, led.1, led.0);
        Err(Error::data(cause).remedy(remedy))
    }

    fn move_boxes<'a>(
        &self,
        given: Array<'a>,
        size: (u32, u32),
        sample: &mut Sample<'a>,
    ) -> Result<Value<'a>> {
        if given.shape().last() != Some(&4) && !given.bytes().is_empty() {
            let cause = format!("an array of shape {:?} is not boxes", given.shape());
            return Err(Error::data(cause).remedy("Give [n, 4]: left, top, right and bottom."));
        }
        let scratch = sample.scratch;
        let numbers = scratch.copy(given.cast(DType::F64, scratch)?.values::<f64>()?)?;
        let mut boxes = Boxes { corners: numbers.as_chunks_mut().0, size };
        if let Some(moves) = self.op.as_ref().and_then(|op| op.roles().moves_pixels) {
            moves.move_boxes(&mut boxes, sample.rng())?;
        }
        boxes.clamp();
        Ok(Array::new(given.shape(), numbers)?.cast(given.dtype(), scratch)?.into())
    }
}

/// The height and width of a value that an image op has taken or given.
fn size_of_image(value: Value<'_>) -> Result<(u32, u32)> {
    match value {
        Value::Image(image) => Ok(image.size()),
        _ => Image::size_of_array(value.as_array()?),
    }
}
