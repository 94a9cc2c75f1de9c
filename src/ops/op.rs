//! What every op is.

use std::any::Any;
use std::sync::Arc;

use super::GeometricOp;
use super::sample::Sample;
use super::value::Value;
use crate::types::{Result, ValueType};

/// Shows an op its input for each of a dataset's first records.
pub type Examples<'e> = dyn FnMut(&mut Visit<'_>) -> Result<()> + 'e;
pub type Visit<'v> = dyn for<'a> FnMut(Value<'a>, &mut Sample<'a>) -> Result<()> + 'v;

/// A step from one value to another, run on the loader's threads.
///
/// ```
/// use flatbatch::{Array, DType, Dataset, Dense, Error, Loader, Op, Sample, Value, ValueType, field};
///
/// struct Jitter;
///
/// impl Op for Jitter {
///     fn output(&self, input: &ValueType) -> Result<ValueType, Error> {
///         if *input != ValueType::scalar(DType::I64) {
///             return Err(Error::spec(format!("it takes int64, but gets {input}")));
///         }
///         Ok(ValueType::scalar(DType::F64))
///     }
///
///     fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>, Error> {
///         let number = value.as_array()?.values::<i64>()?[0] as f64 + sample.rng().uniform(0.0, 1.0);
///         Ok(Array::new(&[], sample.scratch().copy(&[number])?)?.into())
///     }
///
///     fn is_random(&self) -> bool {
///         true
///     }
/// }
///
/// let x = field("_index").then(Jitter);
/// let mut loader = Loader::builder(Dataset::range(3)?).column("x", x).batch_size(3).build()?;
/// let batch = loader.epoch().next().unwrap()?;
/// assert_eq!(batch.column::<Dense<f64>>("x")?.values()[2].floor(), 2.0);
/// # Ok::<(), Error>(())
/// ```
pub trait Op: Any + Send + Sync {
    /// Checks the op's arguments and its input, and gives the type of its result. It is called
    /// once, when the loader is made.
    fn output(&self, input: &ValueType) -> Result<ValueType>;

    /// Does the work. New data goes in [`Sample::scratch`], and chance comes from [`Sample::rng`].
    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>>;

    /// Whether the op draws. Draws are keyed by the number of random ops before them, so adding an
    /// op that is not random leaves all others' draws as they were.
    fn is_random(&self) -> bool {
        false
    }

    /// What messages call the op. By default, its type's name in snake case.
    fn name(&self) -> String {
        snake_name::<Self>()
    }

    /// Whether the op mostly just describes pixels. Such ops run first, so that a decoder knows
    /// all that is wanted of it.
    #[doc(hidden)]
    fn is_lazy(&self) -> bool {
        false
    }

    /// The op as geometry, which `follow` repeats.
    #[doc(hidden)]
    fn moves(&self) -> Option<&dyn GeometricOp> {
        None
    }

    /// Whether the op is given [`Value::Missing`], which otherwise passes it by.
    #[doc(hidden)]
    fn takes_missing(&self) -> bool {
        false
    }

    /// An op to run first, where only the data can tell the type of `input`. An op that takes
    /// [`ValueType::Json`] or [`ValueType::AnyArray`] as it is has none.
    #[doc(hidden)]
    fn settler(&self, input: &ValueType) -> Option<Arc<dyn Op>> {
        super::Settle::of(input, None)
    }

    /// Whether the op is given [`Value::Clip`], which is otherwise decoded for it.
    #[doc(hidden)]
    fn takes_clips(&self) -> bool {
        false
    }

    /// All that a built-in op's result depends on besides its input, where the op is not in the
    /// registry, or its `Debug` text does not say that or differs from run to run.
    #[doc(hidden)]
    fn recipe(&self) -> Option<String> {
        None
    }

    /// An op to use instead, where the type of the result depends on the data.
    #[doc(hidden)]
    fn fitted(&self, _examples: &mut Examples<'_>) -> Result<Option<Arc<dyn Op>>> {
        Ok(None)
    }
}

/// `RandomCrop` as `random_crop`.
pub(super) fn snake_name<T: ?Sized>() -> String {
    let path = std::any::type_name::<T>().split('<').next().unwrap_or_default();
    let mut name = String::new();
    for letter in path.rsplit("::").next().unwrap_or_default().chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.extend(letter.to_lowercase());
    }
    name
}
