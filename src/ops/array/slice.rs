//! `expr[a:b]`.

use std::ops::{Bound, RangeBounds};

use serde::Deserialize;

use crate::ops::arguments::{axis_among, require, wrong_input};
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Array, Error, Result, ValueType};
use crate::{Op, Sample, Value};

/// Takes a range of one axis of an array, by Python's rules: a negative bound counts from the end,
/// and one that lies outside is moved to the edge.
///
/// ```
/// use flatbatch::field;
/// use flatbatch::ops::Slice;
///
/// let tokens = field("tokens");
/// let (inputs, targets) = (tokens.then(Slice::new(..-1)), tokens.then(Slice::new(1..)));
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Slice {
    start: Option<i64>,
    stop: Option<i64>,
    step: Option<i64>,
    index: Option<i64>,
    axis: i32,
}

/// The positions that are taken from an axis.
struct Taken {
    first: usize,
    step: isize,
    count: usize,
}

impl Slice {
    /// Takes a range of the first axis.
    pub fn new(range: impl RangeBounds<i64>) -> Self {
        // One past -1 is the end, and not 0.
        let after = |bound: i64| if bound == -1 { i64::MAX } else { bound.saturating_add(1) };
        let start = match range.start_bound() {
            Bound::Included(&start) => Some(start),
            Bound::Excluded(&before) => Some(after(before)),
            Bound::Unbounded => None,
        };
        let stop = match range.end_bound() {
            Bound::Included(&last) => Some(after(last)),
            Bound::Excluded(&stop) => Some(stop),
            Bound::Unbounded => None,
        };
        Self { start, stop, ..Self::default() }
    }

    /// Takes one position, and drops its axis.
    pub fn index(index: i64) -> Self {
        Self { index: Some(index), ..Self::default() }
    }

    setters! {
        /// The distance between the positions. A negative one goes backwards.
        step: i64,
        /// The axis, counted from the end if it is negative. The batch's own axis does not count.
        axis: i32,
    }

    fn taken(&self, extent: usize) -> Result<Taken, String> {
        let (len, step) = (extent as i64, self.step.unwrap_or(1));
        let from_start = |bound: i64| if bound < 0 { bound + len } else { bound };
        if let Some(index) = self.index {
            let first = usize::try_from(from_start(index)).ok().filter(|&first| first < extent);
            let outside = || format!("there is no position {index} in an axis of {extent}");
            return Ok(Taken { first: first.ok_or_else(outside)?, step: 1, count: 1 });
        }
        let (low, high) = if step > 0 { (0, len) } else { (-1, len - 1) };
        let (begin, end) = if step > 0 { (low, high) } else { (high, low) };
        let within = |bound| from_start(bound).clamp(low, high);
        let (start, stop) = (self.start.map_or(begin, within), self.stop.map_or(end, within));
        let count = (((stop - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
        Ok(Taken { first: start.max(0) as usize, step: step as isize, count: count as usize })
    }
}

impl Op for Slice {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        require(self.step != Some(0), || "its step cannot be 0".to_owned())?;
        require(self.index.is_none() || self.start.or(self.stop).or(self.step).is_none(), || {
            "it takes an index or a range, not both".to_owned()
        })?;
        let ValueType::Array { dtype, shape } = input else {
            return Err(wrong_input("an array", input).remedy(match input {
                ValueType::Image(_) => "Cut an image with crop(), or make it an array with cast().",
                ValueType::Parts(_) => "Take one of the parts first.",
                _ => "Make it one first, as with tokenize(), parse_list() or cast().",
            }));
        };
        let axis = axis_among(self.axis, shape.len()).ok_or_else(|| {
            Error::spec(format!("{input} has no axis {}", self.axis)).remedy(match shape[..] {
                [] => "A record is one number. Take runs of records with data.windows(size).",
                _ => "The batch's own axis does not count.",
            })
        })?;
        let mut shape = shape.clone();
        let taken = shape[axis].map(|extent| self.taken(extent)).transpose();
        shape[axis] = taken.map_err(Error::spec)?.map(|taken| taken.count);
        if self.index.is_some() {
            shape.remove(axis);
        }
        Ok(ValueType::Array { dtype: *dtype, shape })
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let array = value.as_array()?;
        let (dtype, from) = (array.dtype(), array.bytes());
        let axis = axis_among(self.axis, array.shape().len()).expect("the type has the axis");
        let extent = array.shape()[axis];
        let Taken { first, step, count } = self.taken(extent).map_err(Error::data)?;
        let mut shape = sample.scratch.copy(array.shape())?;
        let item = dtype.size() * shape[axis + 1..].iter().product::<usize>();
        shape[axis] = count;
        if self.index.is_some() {
            shape[..=axis].rotate_right(1);
            shape = &mut shape[1..];
        }
        let bytes = if from.is_empty() || count == 0 {
            &from[..0]
        } else if from.len() == extent * item && step == 1 {
            &from[first * item..][..count * item]
        } else {
            let room = Array::room(dtype, shape, sample.scratch)?;
            let piece = if step == 1 { count * item } else { item };
            for (to, from) in room.chunks_mut(count * item).zip(from.chunks(extent * item)) {
                for (to, number) in to.chunks_mut(piece).zip(0..) {
                    let position = first.wrapping_add_signed(number * step);
                    to.copy_from_slice(&from[position * item..][..piece]);
                }
            }
            room
        };
        Ok(Array::from_bytes(dtype, shape, bytes)?.into())
    }
}

impl BuiltIn for Slice {
    fn roles(&self) -> Roles<'_> {
        Roles { keeps_values: true, ..Roles::default() }
    }
}
