//! Repeats one of a leader's geometry ops on a follower: an image, a mask, boxes or an array.

use std::sync::Arc;

use crate::ops::Boxes;
use crate::ops::roles::{AxisCrop, BuiltIn, Content, Roles};
use crate::types::{Array, DType, Error, ImageType, Result, ValueType};
use crate::{Dataset, Image, Op, Sample, Value};

/// Its input has the follower, the input of the leader's op, and from the second op on, the result
/// of the leader's op before it.
#[derive(Debug)]
pub(in crate::plan) struct Repeat {
    /// `None` if the leader has no geometry, so that only the sizes are compared.
    pub op: Option<Arc<dyn BuiltIn>>,
    /// The same op with a fill of 0, for masks.
    pub mask_op: Option<Arc<dyn BuiltIn>>,
    /// What the follower is.
    pub content: Content,
    /// The type of the leader after the op.
    pub leader_type: ValueType,
    /// The follower's field, whose source may state the size of the image that it belongs to.
    pub field: Option<(Dataset, usize)>,
    /// Whether an image is treated as a mask even if it is not raw.
    pub mask: bool,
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
        if let Some(crop) = self.axis_crop() {
            return crop.output(follower);
        }
        if self.content == Content::Boxes {
            return Ok(follower.clone());
        }
        let remedy = match (follower, follower.as_image()) {
            (_, Ok(image)) if !image.is_scaled() => {
                return Ok(ValueType::Image(ImageType {
                    size: self.leader_type.as_image()?.size,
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
        let size = size_of_image(leader)?;
        if self.content == Content::Boxes {
            let stated = || {
                let (data, field) = self.field.as_ref()?;
                data.source().picture_size(sample.record, *field)
            };
            let own = previous.first().copied().map(size_of_image).transpose()?.or_else(stated);
            self.check_size("the boxes are for an image of", own.unwrap_or(size), size)?;
            return self.move_boxes(follower.as_array()?, size, sample);
        }
        let image = follower.into_image(sample)?;
        self.check_size("it is", image.size(), size)?;
        let image = if self.mask { image.into_raw() } else { image };
        match self.mask_op.as_ref().filter(|_| image.is_raw()).or(self.op.as_ref()) {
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
        Roles { lazy, takes_clips, gives: self.content, ..Roles::default() }
    }

    fn cache_key(&self) -> Option<String> {
        let op = self.op.as_deref().map_or(Some(String::new()), |op| op.cache_key())?;
        Some(format!("follow {op} {}", self.mask))
    }
}

impl Repeat {
    fn axis_crop(&self) -> Option<&dyn AxisCrop> {
        self.op.as_ref()?.roles().crops_axis
    }

    fn check_size(&self, what: &str, own: (u32, u32), leader: (u32, u32)) -> Result<()> {
        if own == leader {
            return Ok(());
        }
        let remedy = match self.exif.filter(|_| own == (leader.1, leader.0)) {
            Some(false) => "If it was annotated upright, decode the image with exif=True.",
            Some(true) => "If it was annotated as it is stored, decode the image with exif=False.",
            None => "Give the two one size. A map() or pad_to() in the leader is not repeated.",
        };
        let cause = format!(
            "{what} {}x{}, but the image to follow is {}x{}",
            own.1, own.0, leader.1, leader.0
        );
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
        if let Some(op) = self.op.as_ref().and_then(|op| op.roles().moves_pixels) {
            op.move_boxes(&mut boxes, sample.rng())?;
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
