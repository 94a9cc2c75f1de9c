//! The steps on each part of an image's objects: the check of its rows, and the choice among them.

use super::follow::follower_type;
use crate::ops::roles::{BuiltIn, Content, Roles};
use crate::types::{Array, DType, Error, ImageType, Result, ValueType};
use crate::{Image, Op, Sample, Value};

/// Makes a value one part of objects. Its input has the value, and then the objects' first part,
/// unless it is that itself.
#[derive(Debug)]
pub(in crate::plan) struct ObjectPart {
    pub name: String,
    pub content: Content,
    /// The name of the first part.
    pub first: String,
    /// For keypoints, those that change places in a flip.
    pub flip_pairs: Vec<(usize, usize)>,
}

impl Op for ObjectPart {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let given = follower_type(input);
        let floats = |dtype: DType, shape| {
            let dtype = if dtype == DType::F64 { dtype } else { DType::F32 };
            Ok(ValueType::Array { dtype, shape })
        };
        let (dtype, shape) = match given {
            ValueType::Array { dtype, shape } => (*dtype, &shape[..]),
            _ => (DType::U8, &[][..]),
        };
        let (wanted, remedy) = match (self.content, shape, given) {
            (Content::Boxes, &[rows, None | Some(4)], _) => {
                return floats(dtype, vec![rows, Some(4)]);
            }
            (Content::Boxes, ..) => ("[n, 4]", "Give them that shape with cast(dtype, (-1, 4))."),
            (Content::Keypoints, &[rows, points, None | Some(3)], _) => {
                points.map_or(Ok(()), |points| self.check_pairs(points)).map_err(Error::spec)?;
                return floats(dtype, vec![rows, points, Some(3)]);
            }
            (Content::Keypoints, ..) => (
                "[n, k, 3]",
                "Give each point's x, y and visibility. cast(dtype, (-1, k, 3)) shapes a flat list.",
            ),
            (Content::InstanceMasks, _, ValueType::Image(image)) if image.layered => {
                return Ok(given.clone());
            }
            (Content::InstanceMasks, &[channels, height, width], _) => {
                let side = |extent: Option<usize>| u32::try_from(extent?).ok();
                let size = side(height).zip(side(width));
                let (normalized, raw, layered) = (false, true, true);
                let masks = ImageType { channels, size, dtype, normalized, raw, layered };
                return Ok(ValueType::Image(masks));
            }
            (Content::InstanceMasks, ..) => (
                "[n, H, W]",
                "instance_masks() splits an image of ids. A mask of classes follows by itself.",
            ),
            (_, [_, ..], _) => return Ok(given.clone()),
            _ => (
                "an array with a row for each object",
                "Make a column of its own for a value of the whole image.",
            ),
        };
        Err(Error::spec(format!("{} must be {wanted}, not {given}", self.name)).remedy(remedy))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let Value::Parts(&[given, ref first @ ..]) = value else {
            unreachable!("its input is gathered");
        };
        let part = match given {
            Value::Array(array) => self.shaped(array, sample)?,
            _ => given,
        };
        match first.first().map(|&first| (rows(part), rows(first))) {
            Some((own, wanted)) if own != wanted => {
                let cause =
                    format!("{} has {own} rows, but {} has {wanted}", self.name, self.first);
                Err(Error::data(cause).remedy("Give every part a row for each object."))
            }
            _ => Ok(part),
        }
    }

    fn name(&self) -> String {
        "objects".to_owned()
    }
}

impl ObjectPart {
    /// Fails with a cause if a pair names a keypoint beyond so many.
    fn check_pairs(&self, points: usize) -> Result<(), String> {
        match self.flip_pairs.iter().map(|&(one, other)| one.max(other)).max() {
            Some(last) if last >= points => Err(format!(
                "flip_pairs names keypoint {last}, but the {points} are counted from 0"
            )),
            _ => Ok(()),
        }
    }

    /// `array` with the type that [`output`](Op::output) gives.
    fn shaped<'a>(&self, array: Array<'a>, sample: &Sample<'a>) -> Result<Value<'a>> {
        let (scratch, shape) = (sample.scratch, sample.scratch.copy(array.shape())?);
        let wrong = |wanted: &str| {
            let cause = format!("{} must be {wanted}, not {:?}", self.name, array.shape());
            Err(Error::data(cause))
        };
        // An empty list says nothing of its other axes.
        match (self.content, &mut *shape) {
            (Content::Boxes, [0, last] | [_, last @ 4]) => *last = 4,
            (Content::Boxes, _) => return wrong("[n, 4]"),
            (Content::Keypoints, [0, _, last]) => *last = 3,
            (Content::Keypoints, [_, points, 3]) => {
                self.check_pairs(*points).map_err(Error::data)?;
            }
            (Content::Keypoints, _) => return wrong("[n, k, 3]"),
            (Content::InstanceMasks, [rows, 0, _] | [rows, _, 0]) if *rows > 0 => {
                return wrong("[n, H, W]");
            }
            (Content::InstanceMasks, _) => {
                return Ok(Image::from_planar(array, true, true, scratch)?.into());
            }
            _ => return Ok(array.into()),
        }
        let dtype = if array.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        Ok(Array::from_bytes(array.dtype(), shape, array.bytes())?.cast(dtype, scratch)?.into())
    }
}

impl BuiltIn for ObjectPart {
    fn roles(&self) -> Roles<'_> {
        let flip_pairs = (self.content == Content::Keypoints).then_some(&self.flip_pairs[..]);
        Roles { gives: self.content, flip_pairs, keeps_values: true, ..Roles::lazy() }
    }
}

fn rows(part: Value<'_>) -> usize {
    match part {
        Value::Image(masks) => masks.channels(),
        Value::Array(array) => array.shape()[0],
        _ => unreachable!("a part is an array or masks"),
    }
}

/// Drops some rows of a part. Its input has the part, and whether each row is kept. Masks stay
/// lazy, so those that are dropped are never drawn.
#[derive(Debug)]
pub(in crate::plan) struct KeepRows;

impl Op for KeepRows {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let mut part = follower_type(input).clone();
        match &mut part {
            ValueType::Image(masks) => masks.channels = None,
            ValueType::Array { shape, .. } => shape[0] = None,
            _ => unreachable!("a part is an array or masks"),
        }
        Ok(part)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let Value::Parts(&[part, kept]) = value else { unreachable!("its input is gathered") };
        let (kept, scratch) = (kept.as_array()?.values::<bool>()?, sample.scratch);
        let count = kept.iter().filter(|&&kept| kept).count();
        if count == kept.len() {
            return Ok(part);
        }
        if let Value::Image(masks) = part {
            return Ok(masks.keep_layers(kept, scratch)?.into());
        }
        let array = part.as_array()?;
        let (shape, size) = (scratch.copy(array.shape())?, array.bytes().len() / kept.len());
        shape[0] = count;
        let bytes = Array::room(array.dtype(), shape, scratch)?;
        for (to, from) in (0..kept.len()).filter(|&row| kept[row]).enumerate() {
            bytes[to * size..][..size].copy_from_slice(&array.bytes()[from * size..][..size]);
        }
        Ok(Array::from_bytes(array.dtype(), shape, bytes)?.into())
    }

    fn name(&self) -> String {
        "sanitize".to_owned()
    }
}

impl BuiltIn for KeepRows {
    fn roles(&self) -> Roles<'_> {
        Roles { keeps_values: true, ..Roles::lazy() }
    }
}
