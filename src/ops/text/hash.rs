//! `hash`.
//!
//! Trained embeddings depend on these buckets, so this arithmetic can never change.

use serde::Deserialize;
use xxhash_rust::xxh64::xxh64;

use crate::ops::arguments::{require, wrong_input};
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Array, DType, Result, ValueType};
use crate::{Op, Sample, Value};

/// Gives the bucket of a string, or of each whole number of an array, as int64: the XXH64 of its
/// bytes with seed 0, modulo the number of buckets.
///
/// Text is hashed as UTF-8, and a whole number of any dtype as 8 little-endian bytes.
///
/// ```
/// use flatbatch::{Columns, Dataset, Dense, Loader, field, ops::Hash};
///
/// let data = Dataset::from_columns(Columns::new().text("city", ["a"])?)?;
/// let mut loader = Loader::builder(data).column("x", field("city").then(Hash::new(1000))).build()?;
/// let batch = loader.epoch().next().unwrap()?;
/// assert_eq!(batch.column::<Dense<i64>>("x")?.values(), [(0xd24e_c4f1_a98c_6e5b_u64 % 1000) as i64]);
/// # Ok::<(), flatbatch::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hash {
    buckets: u64,
}

impl Hash {
    /// The results are from 0 to `buckets - 1`.
    pub fn new(buckets: u64) -> Self {
        Self { buckets }
    }

    #[inline]
    fn bucket(&self, bytes: &[u8]) -> i64 {
        (xxh64(bytes, 0) % self.buckets) as i64
    }
}

impl Op for Hash {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        require((1..=i64::MAX as u64).contains(&self.buckets), || {
            format!("buckets must be from 1 to 2**63 - 1, not {}", self.buckets)
        })?;
        match input {
            ValueType::Text | ValueType::Bytes => Ok(ValueType::scalar(DType::I64)),
            ValueType::Array { dtype, shape } if !dtype.is_float() => {
                Ok(ValueType::Array { dtype: DType::I64, shape: shape.clone() })
            }
            ValueType::Array { .. } => Err(wrong_input("text or whole numbers", input).remedy(
                "If they are ids that were stored as floats, put cast(\"int64\") before it.",
            )),
            _ => Err(wrong_input("text or whole numbers", input)),
        }
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let Value::Array(array) = value else {
            return Ok(Array::scalar(&*sample.scratch.put(self.bucket(value.as_bytes()?))?).into());
        };
        let numbers = array.whole_numbers(sample.scratch)?;
        numbers.iter_mut().for_each(|number| *number = self.bucket(&number.to_le_bytes()));
        Ok(Array::new(array.shape(), numbers)?.into())
    }
}

impl BuiltIn for Hash {
    fn roles(&self) -> Roles<'_> {
        Roles { elementwise: true, ..Roles::default() }
    }
}
