//! Repeats one of a leader's geometry ops on a follower: an image, a mask, boxes, keypoints or an
//! array.

use std::sync::Arc;

use crate::ops::roles::{AxisCrop, BuiltIn, Content, Roles};
use crate::ops::{Boxes, Fill, corners_of, enlarged_size};
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, ImageType, Result, ValueType};
use crate::{Dataset, Image, Op, Sample, Value};

/// Its input has the follower, the input of the leader's op, and from the second op on, the result
/// of the leader's op before it.
#[derive(Debug)]
pub(in crate::plan) struct Repeat {
    /// `None` if the leader has no geometry, so that only the sizes are compared.
    pub op: Option<Arc<dyn BuiltIn>>,
    /// The same op with `fill`, or else with a fill of 0 for masks.
    pub filled_op: Option<Arc<dyn BuiltIn>>,
    /// What the follower is.
    pub content: Content,
    /// The type of the leader after the op.
    pub leader_type: ValueType,
    /// The follower's field, whose source may state the size of the image that it belongs to.
    pub field: Option<(Dataset, usize)>,
    /// Whether an image is treated as a mask even if it is not raw.
    pub mask: bool,
    /// The follower's own fill.
    pub fill: Option<Fill>,
    /// The follower's height and width over the leader's. `op` has been enlarged to match.
    pub scale: u32,
    /// The keypoints that change places in a flip.
    pub flip_pairs: Vec<(usize, usize)>,
    /// Whether the leader's decoder applies the EXIF orientation, if it has a decoder.
    pub exif: Option<bool>,
}

/// The follower's type: the first part of a gathered input.
pub(super) fn follower_type(input: &ValueType) -> &ValueType {
    let ValueType::Parts(parts) = input else { unreachable!("its input is gathered") };
    &parts[0].1
}

impl Op for Repeat {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let follower = follower_type(input);
        if self.fill.is_some() && (self.axis_crop().is_some() || self.moves_coordinates()) {
            let cause = "a fill is for an image or a mask that follows an image";
            return Err(Error::spec(cause).remedy("Leave it out."));
        }
        if let Some(crop) = self.axis_crop() {
            return crop.output(follower);
        }
        if self.moves_coordinates() {
            return Ok(follower.clone());
        }
        let remedy = match (follower, follower.as_image()) {
            (_, Ok(image)) if !image.is_scaled() => {
                self.fill.iter().try_for_each(|fill| fill.check(image))?;
                let size = self.leader_type.as_image()?.size;
                return Ok(ValueType::Image(ImageType {
                    size: size.map(|size| self.own_size(size)).transpose()?,
                    raw: image.raw || self.mask,
                    ..image
                }));
            }
            (_, Ok(_)) => "Put it before to_float() and normalize().",
            (ValueType::Bytes, _) => "Put decode_image(mode=\"raw\") before it, for a mask.",
            (ValueType::Array { shape, .. }, _) if shape.len() < 2 => {
                "Labels need no follow(): every box and mask keeps its row."
            }
            _ => {
                "Cast boxes to float32, and a mask to uint8. Give keypoints, or a mask for each \
                 object, to objects()."
            }
        };
        let cause =
            format!("it moves whole-number pixels or float boxes [?, 4], but gets {follower}");
        Err(Error::spec(cause).remedy(remedy))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let Value::Parts(&[follower, leader, ref previous @ ..]) = value else {
            unreachable!("its input is gathered");
        };
        sample.input_type = follower_type(sample.input_type);
        if let Some(crop) = self.axis_crop() {
            let (own, leader) = (crop.length_of(follower)?, crop.length_of(leader)?);
            if own != leader {
                let cause = format!("it is {own} long, but what it follows is {leader}");
                let remedy = "Give the two one length, and clips one sample rate.";
                return Err(Error::data(cause).remedy(remedy));
            }
            return crop.apply(follower, sample);
        }
        let (size, guide) = match leader {
            Value::Parts(&[image, guide]) => (image.image_size()?, Some(guide)),
            _ => (leader.image_size()?, None),
        };
        if !self.moves_coordinates() {
            return self.move_image(follower, size, guide, sample);
        }
        let stated = || {
            let (data, field) = self.field.as_ref()?;
            data.source().picture_size(sample.record, *field)
        };
        let own = previous.first().map(Value::image_size).transpose()?.or_else(stated);
        let what = match self.content {
            Content::Boxes => "the boxes are for an image of",
            _ => "the keypoints are for an image of",
        };
        self.check_size(what, own.unwrap_or(size), size)?;
        self.move_coordinates(follower, size, guide, sample)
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
        Roles { lazy, takes_clips, gives: self.content, ..Roles::default() }
    }

    fn cache_key(&self) -> Option<String> {
        let op = self.op.as_deref().map_or(Some(String::new()), |op| op.cache_key())?;
        let fill = self.fill.as_ref().map(|fill| format!(" {fill:?}")).unwrap_or_default();
        Some(format!("follow {op} {}{fill}", self.mask))
    }
}

impl Repeat {
    fn moves_coordinates(&self) -> bool {
        matches!(self.content, Content::Boxes | Content::Keypoints)
    }

    fn axis_crop(&self) -> Option<&dyn AxisCrop> {
        self.op.as_ref()?.roles().crops_axis
    }

    /// The follower's size, where the leader has this one.
    fn own_size(&self, leader: (u32, u32)) -> Result<(u32, u32)> {
        if self.scale == 1 { Ok(leader) } else { enlarged_size(leader, self.scale) }
    }

    fn check_size(&self, what: &str, own: (u32, u32), leader: (u32, u32)) -> Result<()> {
        let times = |(height, width): (u32, u32), scale: u32| {
            (height.saturating_mul(scale), width.saturating_mul(scale))
        };
        if own == times(leader, self.scale) {
            return Ok(());
        }
        let is_multiple = |large: (u32, u32), small: (u32, u32)| {
            !self.moves_coordinates() && large == times(small, large.0 / small.0.max(1))
        };
        let remedy = match self.exif.filter(|_| own == (leader.1, leader.0)) {
            Some(false) => "If it was annotated upright, decode the image with exif=True.",
            Some(true) => "If it was annotated as it is stored, decode the image with exif=False.",
            None if self.scale > 1 => "Its height and width must be the leader's times scale.",
            None if is_multiple(own, leader) => {
                "Give the two one size, or pass their ratio as scale. A map() in the leader is not repeated."
            }
            None if is_multiple(leader, own) => {
                "Give the two one size, or lead with the smaller and pass their ratio as scale. A \
                 map() or pad_to() in the leader is not repeated."
            }
            None => "Give the two one size. A map() or pad_to() in the leader is not repeated.",
        };
        let cause = format!(
            "{what} {}x{}, but the image to follow is {}x{}",
            own.1, own.0, leader.1, leader.0
        );
        Err(Error::data(cause).remedy(remedy))
    }

    /// Moves boxes or keypoints that lie on an image of `size`.
    fn move_coordinates<'a>(
        &self,
        follower: Value<'a>,
        size: (u32, u32),
        guide: Option<Value<'a>>,
        sample: &mut Sample<'a>,
    ) -> Result<Value<'a>> {
        let (given, scratch) = (follower.as_array()?, sample.scratch);
        let mut moved = Boxes { size, ..Boxes::default() };
        if let Some(guide) = guide {
            moved.guide = corners_of(guide, scratch)?;
        }
        match self.content {
            Content::Boxes => moved.corners = corners_of(follower, scratch)?,
            _ => moved.keypoints = self.keypoints_of(given, scratch)?,
        }
        if let Some(op) = self.op.as_ref().and_then(|op| op.roles().moves_pixels) {
            op.move_boxes(&mut moved, sample.rng())?;
        }
        moved.clamp();
        let Boxes { corners, keypoints, is_mirrored, .. } = moved;
        if is_mirrored && !keypoints.is_empty() {
            for points in keypoints.chunks_exact_mut(given.shape()[1]) {
                self.flip_pairs.iter().for_each(|&(one, other)| points.swap(one, other));
            }
        }
        let numbers =
            if corners.is_empty() { keypoints.as_flattened() } else { corners.as_flattened() };
        Ok(Array::new(given.shape(), numbers)?.cast(given.dtype(), scratch)?.into())
    }

    /// A copy of an array of keypoints.
    fn keypoints_of<'a>(
        &self,
        given: Array<'a>,
        scratch: &'a Scratch,
    ) -> Result<&'a mut [[f64; 3]]> {
        let has_pairs =
            |points| self.flip_pairs.iter().all(|&(one, other)| one.max(other) < points);
        if !matches!(*given.shape(), [_, points, 3] if has_pairs(points))
            && !given.bytes().is_empty()
        {
            let cause = format!("an array of shape {:?} is not the keypoints", given.shape());
            return Err(Error::data(cause).remedy("Give [n, k, 3]: x, y and visibility."));
        }
        Ok(scratch.copy(given.cast(DType::F64, scratch)?.values::<f64>()?)?.as_chunks_mut().0)
    }

    fn move_image<'a>(
        &'a self,
        follower: Value<'a>,
        size: (u32, u32),
        guide: Option<Value<'a>>,
        sample: &mut Sample<'a>,
    ) -> Result<Value<'a>> {
        let mut image = follower.into_image(sample)?;
        if image.channels() == 0 && image.size() == (0, 0) {
            // An empty list of masks has no size of its own.
            let size = self.own_size(size)?;
            let shape = [0, size.0 as usize, size.1 as usize];
            let none = Array::from_bytes(image.dtype(), &shape, &[])?;
            image = Image::from_planar(none, true, true, sample.scratch)?;
        }
        self.check_size("it is", image.size(), size)?;
        let image = if self.mask { image.into_raw() } else { image };
        let filled = self.filled_op.as_ref().filter(|_| image.is_raw() || self.fill.is_some());
        match (filled.or(self.op.as_ref()), guide) {
            (Some(op), Some(guide)) => {
                op.apply(Value::Parts(sample.scratch.copy(&[image.into(), guide])?), sample)
            }
            (Some(op), None) => op.apply(image.into(), sample),
            (None, _) => Ok(image.into()),
        }
    }
}
