//! `fix_length`.

use serde::Deserialize;

use super::array_type;
use super::clip::Clip;
use crate::ops::arguments::{axis_among, require};
use crate::ops::roles::{AxisCrop, BuiltIn, Content, Roles};
use crate::types::{Array, Error, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

/// Which part of a value that is too long is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Keep {
    /// Any part, each with the same chance.
    #[default]
    Random,
    /// The first.
    Start,
    /// The middle. If an odd number of samples is cut, the end loses one more.
    Center,
}

/// Cuts one axis of an array to a length, or pads its end with zeros.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FixLength {
    samples: usize,
    #[serde(default)]
    crop: Keep,
    #[serde(default = "last_axis")]
    axis: i32,
}

fn last_axis() -> i32 {
    -1
}

impl FixLength {
    /// Makes the last axis `samples` long, keeping a random part.
    pub fn new(samples: usize) -> Self {
        Self { samples, crop: Keep::Random, axis: last_axis() }
    }

    setters! {
        /// The part that is kept.
        crop: Keep,
        /// The axis, counted from the end if it is negative. The batch's own axis does not count.
        axis: i32,
    }

    /// Where the kept part of `length` samples starts.
    fn choose_start(&self, length: usize, rng: &mut Rng) -> usize {
        let surplus = length.saturating_sub(self.samples);
        match self.crop {
            Keep::Random => rng.below(surplus as u64 + 1) as usize,
            Keep::Start => 0,
            Keep::Center => surplus / 2,
        }
    }

    /// The index of the axis in the shape of an input.
    fn axis_of(&self, shape: &[usize]) -> usize {
        axis_among(self.axis, shape.len()).expect("the type has the axis")
    }

    /// The clip, if `value` is one and the axis is its samples.
    fn as_clip<'a>(&self, value: Value<'a>) -> Option<&'a dyn Clip> {
        let Value::Clip(clip) = value else { return None };
        (axis_among(self.axis, 2) == Some(1)).then_some(clip)
    }

    /// The part of `array` from `start` on.
    fn cut<'a>(&self, array: Array<'a>, start: usize, sample: &Sample<'a>) -> Result<Array<'a>> {
        let axis = self.axis_of(array.shape());
        let (dtype, length) = (array.dtype(), array.shape()[axis]);
        let shape = sample.scratch.copy(array.shape())?;
        shape[axis] = self.samples;
        let size = Array::bytes_for(dtype, shape).unwrap_or(usize::MAX);
        let kept = length.saturating_sub(start).min(self.samples);
        let step = Array::bytes_for(dtype, &shape[axis + 1..]).unwrap_or(0);
        if kept == self.samples && shape[..axis].iter().all(|&extent| extent == 1) {
            return Array::from_bytes(dtype, shape, &array.bytes()[start * step..][..size]);
        }
        let words = sample.scratch.zeroed::<u64>(size.div_ceil(8))?;
        let bytes = &mut bytemuck::cast_slice_mut(words)[..size];
        if kept > 0 && size > 0 {
            let rows = array.bytes().chunks_exact(length * step);
            for (to, row) in bytes.chunks_exact_mut(self.samples * step).zip(rows) {
                to[..kept * step].copy_from_slice(&row[start * step..][..kept * step]);
            }
        }
        Array::from_bytes(dtype, shape, bytes)
    }
}

impl Op for FixLength {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        require(self.samples > 0, || "samples must be 1 or more".to_owned())?;
        let (dtype, shape) = array_type(input)?;
        let absent = || Error::spec(format!("{input} has no axis {}", self.axis));
        let (axis, mut shape) =
            (axis_among(self.axis, shape.len()).ok_or_else(absent)?, shape.to_vec());
        shape[axis] = Some(self.samples);
        Ok(ValueType::Array { dtype, shape })
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let start = self.choose_start(self.length_of(value)?, sample.rng());
        let kept = match self.as_clip(value) {
            Some(clip) => clip.check_channels().and_then(|()| clip.part(start, self.samples)),
            None => self.cut(value.as_array()?, start, sample),
        };
        kept.map(Value::Array)
    }

    fn is_random(&self) -> bool {
        self.crop == Keep::Random
    }
}

impl AxisCrop for FixLength {
    fn length_of(&self, value: Value<'_>) -> Result<usize> {
        if let Some(clip) = self.as_clip(value) {
            return Ok(clip.length());
        }
        let shape = value.as_array()?.shape();
        Ok(shape[self.axis_of(shape)])
    }
}

impl BuiltIn for FixLength {
    fn roles(&self) -> Roles<'_> {
        Roles {
            crops_axis: Some(self),
            takes_clips: true,
            gives: Content::Audio,
            ..Roles::default()
        }
    }
}
