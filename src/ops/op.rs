//! The trait that every op implements, whether it is built in or a user's own.

use std::any::{Any, TypeId};

use super::registry;
use super::sample::Sample;
use super::value::Value;
use crate::types::{Result, ValueType};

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

    /// Does the work. New data goes in [`Sample::scratch`], and random numbers come from [`Sample::rng`].
    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>>;

    /// Whether the op uses random numbers. Its RNG key counts the random ops before it, so adding
    /// an op that is not random leaves all others' draws as they were.
    fn is_random(&self) -> bool {
        false
    }

    /// What messages call the op. By default, its type's name in snake case.
    fn name(&self) -> String {
        registry::name_of(TypeId::of::<Self>()).map_or_else(snake_name::<Self>, str::to_owned)
    }
}

/// `RandomCrop` as `random_crop`.
fn snake_name<T: ?Sized>() -> String {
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
