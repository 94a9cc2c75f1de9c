//! Records held in memory, in a few flat buffers for each field.

use std::sync::OnceLock;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Field, Source};
use crate::Value;
use crate::sys::{Scratch, prefetch};
use crate::types::{Array, DType, Error, Result, ValueType, hash_text, keyed};

/// Fields for [`Dataset::from_columns`](crate::Dataset::from_columns). Each is copied once.
///
/// ```
/// use flatbatch::{Array, Columns, Dataset};
///
/// let columns = Columns::new()
///     .dense("x", Array::new(&[2, 3], &[0f32; 6])?)?
///     .ragged("tokens", [Array::new(&[1], &[7i64])?, Array::new(&[2], &[8i64, 9])?])?
///     .text("name", ["first", "second"]);
/// assert_eq!(Dataset::from_columns(columns)?.len(), 2);
/// # Ok::<(), flatbatch::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Columns {
    fields: Vec<(String, Store)>,
}

enum Store {
    Dense {
        dtype: DType,
        shape: Vec<usize>,
        rows: usize,
        row_bytes: usize,
        words: Vec<u64>,
    },
    /// Offsets count bytes, and each row has `axes` numbers in `shapes`.
    Ragged {
        dtype: DType,
        axes: usize,
        shapes: Vec<usize>,
        offsets: Vec<usize>,
        words: Vec<u64>,
    },
    Text {
        offsets: Vec<usize>,
        text: String,
    },
    Bytes {
        offsets: Vec<usize>,
        bytes: Vec<u8>,
    },
}

/// Appends `bytes` at `end` in a buffer that is aligned for any element.
fn append(words: &mut Vec<u64>, end: usize, bytes: &[u8]) -> usize {
    words.resize((end + bytes.len()).div_ceil(8), 0);
    bytemuck::cast_slice_mut(words)[end..][..bytes.len()].copy_from_slice(bytes);
    end + bytes.len()
}

impl Columns {
    /// No fields yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A field of one shape. The array's first axis runs over the records.
    pub fn dense(self, name: impl Into<String>, array: Array<'_>) -> Result<Self> {
        let name = name.into();
        let Some((&rows, shape)) = array.shape().split_first() else {
            return Err(Error::spec(format!(
                "field {name:?} is one number, not one for each record"
            )));
        };
        let (dtype, mut words) = (array.dtype(), Vec::new());
        let row_bytes = append(&mut words, 0, array.bytes()) / rows.max(1);
        Ok(self.with(name, Store::Dense { dtype, shape: shape.to_vec(), rows, row_bytes, words }))
    }

    /// A field with an array for each record. They share a dtype and a number of axes.
    pub fn ragged<'a>(
        self,
        name: impl Into<String>,
        arrays: impl IntoIterator<Item = Array<'a>>,
    ) -> Result<Self> {
        let (name, mut arrays) = (name.into(), arrays.into_iter().peekable());
        let kind = |array: &Array<'_>| (array.dtype(), array.shape().len());
        let (dtype, axes) = arrays.peek().map_or((DType::F32, 1), kind);
        let (mut shapes, mut offsets, mut words) = (Vec::new(), vec![0], Vec::new());
        for (record, array) in arrays.enumerate() {
            if kind(&array) != (dtype, axes) {
                let (own, first) = (
                    ValueType::array(array.dtype(), array.shape()),
                    ValueType::ragged(dtype, axes),
                );
                return Err(Error::spec(format!(
                    "field {name:?}: record {record} is {own}, not {first}"
                )));
            }
            shapes.extend(array.shape());
            offsets.push(append(&mut words, offsets[record], array.bytes()));
        }
        Ok(self.with(name, Store::Ragged { dtype, axes, shapes, offsets, words }))
    }

    /// A field with a string for each record.
    pub fn text(
        self,
        name: impl Into<String>,
        rows: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let (mut offsets, mut text) = (vec![0], String::new());
        for row in rows {
            text.push_str(row.as_ref());
            offsets.push(text.len());
        }
        self.with(name.into(), Store::Text { offsets, text })
    }

    /// A field with bytes for each record, such as an encoded image.
    pub fn bytes(
        self,
        name: impl Into<String>,
        rows: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Self {
        let (mut offsets, mut bytes) = (vec![0], Vec::new());
        for row in rows {
            bytes.extend_from_slice(row.as_ref());
            offsets.push(bytes.len());
        }
        self.with(name.into(), Store::Bytes { offsets, bytes })
    }

    fn with(mut self, name: String, store: Store) -> Self {
        self.fields.push((name, store));
        self
    }

    pub(super) fn finish(self) -> Result<impl Source> {
        let Some((first, store)) = self.fields.first() else {
            return Err(Error::spec("there are no columns").remedy("Give at least one."));
        };
        let records = store.rows();
        if let Some((name, other)) = self.fields.iter().find(|(_, other)| other.rows() != records) {
            let cause =
                format!("field {name:?} has {} records, but {first:?} has {records}", other.rows());
            return Err(Error::spec(cause).remedy("Give every field the same length."));
        }
        Ok(InMemory { fields: self.fields, records, fingerprint: OnceLock::new() })
    }
}

impl Store {
    fn rows(&self) -> usize {
        if let Self::Dense { rows, .. } = self { *rows } else { self.buffers().0.len() - 1 }
    }

    /// The offsets, if there are any, and the values.
    #[inline]
    fn buffers(&self) -> (&[usize], &[u8]) {
        match self {
            Self::Dense { words, .. } => (&[], bytemuck::cast_slice(words)),
            Self::Ragged { offsets, words, .. } => (offsets, bytemuck::cast_slice(words)),
            Self::Text { offsets, text } => (offsets, text.as_bytes()),
            Self::Bytes { offsets, bytes } => (offsets, bytes),
        }
    }

    #[inline]
    fn span(&self, row: usize) -> std::ops::Range<usize> {
        match self {
            Self::Dense { row_bytes, .. } => row * row_bytes..(row + 1) * row_bytes,
            _ => self.buffers().0[row]..self.buffers().0[row + 1],
        }
    }
}

struct InMemory {
    fields: Vec<(String, Store)>,
    records: usize,
    fingerprint: OnceLock<u64>,
}

impl Source for InMemory {
    fn records(&self) -> u64 {
        self.records as u64
    }

    fn fields(&self) -> Vec<Field> {
        let value_type = |store: &Store| match store {
            Store::Dense { dtype, shape, .. } => ValueType::array(*dtype, shape),
            Store::Ragged { dtype, axes, .. } => ValueType::ragged(*dtype, *axes),
            Store::Text { .. } => ValueType::Text,
            Store::Bytes { .. } => ValueType::Bytes,
        };
        self.fields.iter().map(|(name, store)| Field::new(name, value_type(store))).collect()
    }

    fn read<'a>(&'a self, record: u64, field: usize, _: &'a Scratch) -> Result<Value<'a>> {
        let (store, row) = (&self.fields[field].1, record as usize);
        let span = store.span(row);
        Ok(match store {
            Store::Dense { dtype, shape, .. } => {
                Array::from_bytes(*dtype, shape, &store.buffers().1[span])?.into()
            }
            Store::Ragged { dtype, axes, shapes, .. } => {
                Array::from_bytes(*dtype, &shapes[row * axes..][..*axes], &store.buffers().1[span])?
                    .into()
            }
            Store::Text { text, .. } => Value::Text(&text[span]),
            Store::Bytes { bytes, .. } => Value::Bytes(&bytes[span]),
        })
    }

    fn prefetch(&self, record: u64, field: usize) {
        let store = &self.fields[field].1;
        let value = &store.buffers().1[store.span(record as usize)];
        value.first().into_iter().chain(value.last()).for_each(prefetch);
    }

    fn fingerprint(&self) -> u64 {
        *self.fingerprint.get_or_init(|| {
            let of_field = |(name, store): &(String, Store)| {
                let (offsets, values) = store.buffers();
                let seed = xxh3_64_with_seed(bytemuck::cast_slice(offsets), hash_text(name));
                keyed(xxh3_64_with_seed(values, seed), 0)
            };
            self.fields.iter().map(of_field).fold(0, u64::wrapping_add)
        })
    }
}
