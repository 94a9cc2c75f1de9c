//! The padding of several axes at once, as an op or as a column's last step.

use crate::batch::{Margin, Padding};
use crate::codec::pixels::{LONGEST_SIDE, sample_value};
use crate::ops::PaddingMode;
use crate::ops::arguments::{axis_among, require, wrong_input};
use crate::ops::image::pixels::border::{Border, Window};
use crate::ops::roles::BuiltIn;
use crate::types::{Array, Error, ImageType, Number, Result, ValueType};
use crate::{Image, Op, Sample, Value};

/// The padding that one op asks for.
#[derive(Clone, Copy)]
pub(crate) struct AxisPadding {
    /// `None` pads to the longest in the batch.
    pub length: Option<usize>,
    /// The length is rounded up to a multiple of this.
    pub multiple_of: Option<u32>,
    /// 0 by default.
    pub value: Option<Number>,
    pub axis: i32,
    /// Pads the start, for a tokenizer that pads on the left.
    pub leading: bool,
}

impl AxisPadding {
    /// Padding to a multiple extends the padding that an earlier op has `implied`, so it takes that
    /// one's side, and its value unless it has its own.
    pub fn extending(self, implied: Option<Self>) -> Self {
        match implied.filter(|_| self.multiple_of.is_some()) {
            Some(Self { value, leading, .. }) => {
                Self { value: self.value.or(value), leading, ..self }
            }
            None => self,
        }
    }
}

/// A run of [`AxisPadding`]s, checked against a type. Its `Debug` text is a cache key.
#[derive(Debug)]
pub(crate) struct Pads {
    /// The axes that are padded to a given length.
    fixed: Padding,
    /// The axes that are padded when the batch is packed.
    pub longest: Padding,
    /// The first padding without a length, if there is one, even on an axis that does not vary.
    first_open: Option<Margin>,
    /// What is known of the shape, after `fixed`.
    pub shape: Vec<Option<usize>>,
}

impl Pads {
    /// What messages call it.
    pub const NAME: &str = "pad_to";

    pub fn new(paddings: &[AxisPadding], input: &ValueType, channels_last: bool) -> Result<Self> {
        let (dtype, shape) = input.tensor().ok_or_else(|| {
            wrong_input("an array or an image", input)
                .remedy("Put an op that gives numbers before it, such as encode_utf8().")
        })?;
        let none = Padding { dtype, margins: Vec::new(), channels_last };
        let mut pads = Self { fixed: none.clone(), longest: none, first_open: None, shape };
        let mut padded = Vec::new();
        for &AxisPadding { length, multiple_of, value, axis: given, leading } in paddings {
            let (value, multiple) =
                (value.unwrap_or(Number::Whole(0)), multiple_of.unwrap_or(1) as usize);
            require(multiple > 0, || "multiple_of must be 1 or more".to_owned())?;
            let axis = axis_among(given, pads.shape.len())
                .ok_or_else(|| Error::spec(format!("{input} has no axis {given}")))?;
            require(!padded.contains(&axis), || format!("axis {given} is padded twice"))?;
            padded.push(axis);

            let mut fill = [0u64];
            let written =
                value.write(dtype, &mut bytemuck::bytes_of_mut(&mut fill)[..dtype.size()]);
            require(written.is_ok() && !value.is_cut_by(dtype), || {
                format!("the value {value} does not fit {dtype}")
            })?;
            let margin = Margin { axis, fill: fill[0].to_ne_bytes(), leading, multiple };
            let fixed = length.or(pads.shape[axis].filter(|_| multiple_of.is_some()));
            let fixed = fixed.map(|n| n.checked_next_multiple_of(multiple).unwrap_or(usize::MAX));
            match (fixed, pads.shape[axis]) {
                (Some(length), Some(known)) if known > length => {
                    return Err(Error::spec(format!("{input} is longer than {length}"))
                        .remedy(TOO_LONG_REMEDY));
                }
                (Some(_), _) => {
                    pads.shape[axis] = fixed;
                    pads.fixed.margins.push(margin);
                }
                (None, None) => pads.longest.margins.push(margin),
                (None, Some(_)) => {}
            }
            pads.first_open = pads.first_open.or(length.is_none().then_some(margin));
        }
        Ok(pads)
    }

    /// If any axis is padded to the batch's longest, so are all others that vary. With `ragged`, the
    /// first axis is left as it is.
    pub fn made_dense(mut self, ragged: bool) -> Self {
        let first = self.longest.margins.first().copied().or(self.first_open);
        let Some(first) = first else { return self };
        for axis in usize::from(ragged)..self.shape.len() {
            if self.shape[axis].is_none() && self.longest.margins.iter().all(|m| m.axis != axis) {
                self.longest.margins.insert(0, Margin { axis, multiple: 1, ..first });
            }
        }
        self
    }

    /// The shape of a value after its fixed padding.
    pub fn shape_for<'a>(&self, have: &[usize], sample: &Sample<'a>) -> Result<&'a [usize]> {
        let want = sample.scratch.copy(have)?;
        for &Margin { axis, .. } in &self.fixed.margins {
            want[axis] = self.shape[axis].unwrap_or(0);
            if have[axis] > want[axis] {
                let length = want[axis];
                let cause = format!("axis {axis} of {have:?} is longer than pad_to's {length}");
                return Err(Error::data(cause).remedy(TOO_LONG_REMEDY));
            }
        }
        if !ValueType::shape_fits(&self.shape, want) {
            let column = ValueType::Array { dtype: self.fixed.dtype, shape: self.shape.clone() };
            let cause = format!("its shape is {have:?}, but the column holds {column}");
            return Err(Error::data(cause));
        }
        Ok(want)
    }

    /// The size of a value of that shape.
    pub fn bytes(&self, shape: &[usize]) -> usize {
        Array::bytes_for(self.fixed.dtype, shape).unwrap_or(usize::MAX)
    }

    /// Fills `to`, whose shape [`shape_for`](Self::shape_for) gave.
    pub fn write_array(&self, array: Array<'_>, to: &mut [u8], want: &[usize]) {
        self.fixed.spread(array.bytes(), array.shape(), to, want);
    }

    /// The same for an image.
    pub fn write_image(
        &self,
        image: &Image<'_>,
        to: &mut [u8],
        want: &[usize],
        sample: &Sample<'_>,
    ) -> Result<()> {
        if image.shape() == want {
            return image.store(to, self.fixed.channels_last, sample);
        }
        let pixels = Array::room(image.dtype(), &image.shape(), sample.scratch)?;
        image.write(pixels, self.fixed.channels_last, sample)?;
        self.fixed.spread(pixels, &image.shape(), to, want);
        Ok(())
    }

    pub(super) fn pad<'a>(&self, value: Value<'a>, sample: &Sample<'a>) -> Result<Value<'a>> {
        let Value::Image(mut image) = value else {
            let array = value.as_array()?;
            let want = self.shape_for(array.shape(), sample)?;
            let to = Array::room(array.dtype(), want, sample.scratch)?;
            self.write_array(array, to, want);
            return Ok(Array::from_bytes(array.dtype(), want, to)?.into());
        };
        let want = self.shape_for(&image.shape(), sample)?;
        for &Margin { axis, fill, .. } in &self.fixed.margins {
            let (length, (height, width)) = (want[axis] as u32, image.size());
            let size = if axis == 1 { (length, width) } else { (height, length) };
            let fill = [sample_value::decode(&fill[..image.dtype().size()], image.dtype()); 4];
            let border = Border { mode: PaddingMode::Constant, fill };
            image = Window::new(0, 0, size).cut(image, border, sample)?;
        }
        Ok(image.into())
    }
}

const TOO_LONG_REMEDY: &str =
    "Raise the length or leave it out, or cut first with fix_length() or a crop.";

/// In the middle of an expression, it is an op.
impl Op for Pads {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let last = "Make it the column's last op, after any stack().";
        if !self.longest.margins.is_empty() {
            let cause = "without a length it pads a whole batch, so only pad_to() can follow it";
            return Err(Error::spec(cause).remedy(last));
        }
        let ValueType::Image(image) = *input else {
            return Ok(ValueType::Array { dtype: self.fixed.dtype, shape: self.shape.clone() });
        };
        let side =
            |axis: usize| u32::try_from(self.shape[axis]?).ok().filter(|&n| n <= LONGEST_SIDE);
        let sides = self.fixed.margins.iter().all(|m| m.axis > 0 && side(m.axis).is_some());
        if image.is_scaled() || !sides {
            let cause = "before other ops it pads only the sides of an image of whole numbers";
            return Err(Error::spec(cause).remedy(last));
        }
        Ok(ValueType::Image(ImageType { size: side(1).zip(side(2)), ..image }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        self.pad(value, sample)
    }

    fn name(&self) -> String {
        Self::NAME.to_owned()
    }
}

impl BuiltIn for Pads {}
