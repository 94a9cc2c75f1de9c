//! `features`.

use std::sync::Arc;

use serde::Deserialize;

use crate::ops::arguments::{float32, require, wrong_input};
use crate::ops::roles::{BuiltIn, Roles, Stacks};
use crate::ops::{Cast, Constant, FillMissing};
use crate::types::{Array, DType, Error, Result, ValueType};
use crate::{Op, Sample, Value};

/// Stacks the numbers of several [`inputs`](crate::inputs) along a new last axis, each converted as
/// by [`Cast`]. So `n` scalar fields become one column of `[B, n]`.
///
/// An input that is missing makes the record bad, unless a [`FillMissing`] comes right after this
/// op. That then fills each input by itself, with one number or with its own of `n`.
///
/// ```
/// use flatbatch::ops::Features;
/// use flatbatch::{Array, Columns, Dataset, Dense, Loader, inputs};
///
/// let columns = Columns::new().dense("age", Array::new(&[2], &[30u8, 41])?)?;
/// let data = Dataset::from_columns(columns.dense("height", Array::new(&[2], &[1.5f64, 1.75])?)?)?;
/// let x = inputs(["age", "height"]).then(Features::new());
/// let mut loader = Loader::builder(data).column("x", x).batch_size(2).build()?;
/// let batch = loader.epoch().next().unwrap()?;
/// assert_eq!(batch.column::<Dense<f32>>("x")?.values(), [30.0, 1.5, 41.0, 1.75]);
/// # Ok::<(), flatbatch::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Features {
    dtype: DType,
}

impl Features {
    /// Gives float32.
    pub fn new() -> Self {
        Self { dtype: float32() }
    }

    setters! {
        /// The type of the result.
        dtype: DType,
    }
}

default_is_new!(Features);

/// The shape of an input, which must be numbers.
fn shape_of(feature: usize, input: &ValueType) -> Result<&[Option<usize>]> {
    let ValueType::Array { shape, .. } = input else {
        return Err(Error::spec(format!("feature {feature} is {input}, not numbers"))
            .remedy("Turn it into a number first, with hash(), lookup() or cast()."));
    };
    Ok(shape)
}

/// Copies the elements of `from` to every `stride`th element of `to`.
fn scatter<const SIZE: usize>(from: &[u8], to: &mut [u8], stride: usize) {
    let to = to.as_chunks_mut::<SIZE>().0;
    from.as_chunks().0.iter().enumerate().for_each(|(at, element)| to[at * stride] = *element);
}

impl Op for Features {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let ValueType::Parts(parts) = input else {
            return Err(wrong_input("several inputs", input).remedy("Start it from \"inputs\"."));
        };
        require(!parts.is_empty(), || "it needs at least one feature".to_owned())?;
        let (first, mut shape) = (&parts[0].1, shape_of(0, &parts[0].1)?.to_vec());
        for (feature, (_, part)) in parts.iter().enumerate() {
            let own = shape_of(feature, part)?;
            let clashes =
                |(a, b): (&Option<usize>, &Option<usize>)| a.zip(*b).is_some_and(|(a, b)| a != b);
            if own.len() != shape.len() || shape.iter().zip(own).any(clashes) {
                return Err(Error::spec(format!(
                    "feature {feature} is {part}, but feature 0 is {first}"
                ))
                .remedy("Give them one shape, or make columns of them."));
            }
            shape.iter_mut().zip(own).for_each(|(extent, own)| *extent = extent.or(*own));
        }
        shape.push(Some(parts.len()));
        Ok(ValueType::Array { dtype: self.dtype, shape })
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (parts, scratch) = match value {
            Value::Parts(parts) => (parts, sample.scratch),
            // Passing it on would let a later fill_missing replace the features that are there too.
            Value::Missing(why) => {
                return Err(Error::data(why).remedy(
                    "Put fill_missing() right after features() or on that input, or pass on_error=\"skip\".",
                ));
            }
            _ => unreachable!("the plan has checked the input"),
        };
        let (first, size) = (parts[0].as_array()?.shape(), self.dtype.size());
        let shape = scratch.filled(first.len() + 1, parts.len())?;
        shape[..first.len()].copy_from_slice(first);
        let stacked = Array::room(self.dtype, shape, scratch)?;
        let converted = Array::room(self.dtype, first, scratch)?;
        for (feature, part) in parts.iter().enumerate() {
            let array = part.as_array()?;
            if array.shape().iter().ne(first) {
                let own = array.shape();
                return Err(Error::data(format!(
                    "feature {feature} has the shape {own:?}, but feature 0 has {first:?}"
                )));
            }
            let from = if array.dtype() == self.dtype {
                array.bytes()
            } else {
                let cast = array.cast_into(self.dtype, converted);
                cast.map_err(|error| error.at(format_args!("feature {feature}")))?;
                &*converted
            };
            let to = stacked.get_mut(feature * size..).unwrap_or_default();
            match size {
                1 => scatter::<1>(from, to, parts.len()),
                2 => scatter::<2>(from, to, parts.len()),
                4 => scatter::<4>(from, to, parts.len()),
                _ => scatter::<8>(from, to, parts.len()),
            }
        }
        Ok(Array::from_bytes(self.dtype, shape, stacked)?.into())
    }
}

impl Stacks for Features {
    fn filling(&self, value: &Constant, input: usize, inputs: usize) -> [Arc<dyn BuiltIn>; 2] {
        let value = value.item(input, inputs).unwrap_or_else(|| value.clone());
        [
            Arc::new(Feature { number: input, cast: Cast::new(self.dtype) }),
            Arc::new(FillMissing::new(value)),
        ]
    }
}

impl BuiltIn for Features {
    fn roles(&self) -> Roles<'_> {
        Roles { stacks: Some(self), takes_missing: true, elementwise: true, ..Roles::default() }
    }
}

/// Converts one input ahead of its filling, whose value may not fit the stored dtype.
#[derive(Debug)]
struct Feature {
    number: usize,
    cast: Cast,
}

impl Op for Feature {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        shape_of(self.number, input).and_then(|_| self.cast.output(input))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        self.cast
            .apply(value, sample)
            .map_err(|error| error.at(format_args!("feature {}", self.number)))
    }

    fn name(&self) -> String {
        "features".to_owned()
    }
}

impl BuiltIn for Feature {
    fn roles(&self) -> Roles<'_> {
        self.cast.roles()
    }
}
