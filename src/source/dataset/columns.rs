//! Records held in memory, in a few flat buffers for each field.

use std::sync::OnceLock;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Value;
use crate::source::{Field, Flat, Source, SourceHooks};
use crate::sys::{Frozen, Scratch};
use crate::types::{Array, DType, Error, Result, ValueType, hash_text, keyed};

/// Fields for [`Dataset::from_columns`](crate::Dataset::from_columns). Each is copied once.
///
/// ```
/// use flatbatch::{Array, Columns, Dataset};
///
/// let columns = Columns::new()
///     .dense("x", Array::new(&[2, 3], &[0f32; 6])?)?
///     .ragged("tokens", [Array::new(&[1], &[7i64])?, Array::new(&[2], &[8i64, 9])?])?
///     .text("name", ["first", "second"])?;
/// assert_eq!(Dataset::from_columns(columns)?.len(), 2);
/// # Ok::<(), flatbatch::Error>(())
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct Columns {
    stores: Vec<Store>,
}

#[derive(Debug)]
struct Store {
    name: String,
    kind: Kind,
    rows: usize,
    values: Frozen<u8>,
    /// The byte at which each row begins, and then the end. A dense field has none.
    offsets: Frozen<usize>,
}

#[derive(Debug)]
enum Kind {
    Dense { dtype: DType, shape: Vec<usize>, row_bytes: usize },
    Ragged { dtype: DType, axes: usize, shapes: Frozen<usize> },
    Text,
    Bytes,
}

/// Rows of any size, on their way into a store.
struct Rows {
    values: Vec<u8>,
    offsets: Vec<usize>,
}

impl Rows {
    fn new() -> Self {
        Self { values: Vec::new(), offsets: vec![0] }
    }

    fn with(mut self, row: &[u8]) -> Self {
        self.values.extend_from_slice(row);
        self.offsets.push(self.values.len());
        self
    }
}

impl Columns {
    /// No fields yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A field of one shape. The array's first axis runs over the records.
    pub fn dense(mut self, name: impl Into<String>, array: Array<'_>) -> Result<Self> {
        let name = name.into();
        let Some((&rows, shape)) = array.shape().split_first() else {
            return Err(Error::spec(format!(
                "field {name:?} is one number, not one for each record"
            )));
        };
        let (values, offsets) = (Frozen::new(array.bytes())?, Frozen::new(&[])?);
        let row_bytes = values.len() / rows.max(1);
        let kind = Kind::Dense { dtype: array.dtype(), shape: shape.to_vec(), row_bytes };
        self.stores.push(Store { name, kind, rows, values, offsets });
        Ok(self)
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
        let (mut shapes, mut rows) = (Vec::new(), Rows::new());
        for (record, array) in arrays.enumerate() {
            if kind(&array) != (dtype, axes) {
                let own = ValueType::array(array.dtype(), array.shape());
                let first = ValueType::ragged(dtype, axes);
                return Err(Error::spec(format!(
                    "field {name:?}: record {record} is {own}, not {first}"
                )));
            }
            shapes.extend(array.shape());
            rows = rows.with(array.bytes());
        }
        self.with(name, Kind::Ragged { dtype, axes, shapes: Frozen::new(&shapes)? }, rows)
    }

    /// A field with a string for each record.
    pub fn text(
        self,
        name: impl Into<String>,
        rows: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let rows = rows.into_iter().fold(Rows::new(), |all, row| all.with(row.as_ref().as_bytes()));
        self.with(name.into(), Kind::Text, rows)
    }

    /// A field with bytes for each record, such as an encoded image.
    pub fn bytes(
        self,
        name: impl Into<String>,
        rows: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Self> {
        let rows = rows.into_iter().fold(Rows::new(), |all, row| all.with(row.as_ref()));
        self.with(name.into(), Kind::Bytes, rows)
    }

    fn with(mut self, name: String, kind: Kind, rows: Rows) -> Result<Self> {
        let (values, offsets) = (Frozen::new(&rows.values)?, Frozen::new(&rows.offsets)?);
        self.stores.push(Store { name, kind, rows: offsets.len() - 1, values, offsets });
        Ok(self)
    }

    pub(super) fn finish(self) -> Result<impl SourceHooks> {
        let Some(Store { name: first, rows: records, .. }) = self.stores.first() else {
            return Err(Error::spec("there are no columns").remedy("Give at least one."));
        };
        if let Some(Store { name, rows, .. }) =
            self.stores.iter().find(|other| other.rows != *records)
        {
            let cause = format!("field {name:?} has {rows} records, but {first:?} has {records}");
            return Err(Error::spec(cause).remedy("Give every field the same length."));
        }
        Ok(InMemory { stores: self.stores, fingerprint: OnceLock::new() })
    }
}

impl Store {
    fn flat(&self) -> Flat<'_> {
        let flat = Flat {
            values: &self.values,
            offsets: &self.offsets,
            row_bytes: 0,
            shapes: &[],
            axes: 0,
        };
        match self.kind {
            Kind::Dense { row_bytes, .. } => Flat { row_bytes, ..flat },
            Kind::Ragged { axes, ref shapes, .. } => Flat { shapes, axes, ..flat },
            Kind::Text | Kind::Bytes => flat,
        }
    }
}

struct InMemory {
    stores: Vec<Store>,
    fingerprint: OnceLock<u64>,
}

impl Source for InMemory {
    fn records(&self) -> u64 {
        self.stores[0].rows as u64
    }

    fn fields(&self) -> Vec<Field> {
        let value_type = |kind: &Kind| match kind {
            Kind::Dense { dtype, shape, .. } => ValueType::array(*dtype, shape),
            Kind::Ragged { dtype, axes, .. } => ValueType::ragged(*dtype, *axes),
            Kind::Text => ValueType::Text,
            Kind::Bytes => ValueType::Bytes,
        };
        self.stores.iter().map(|store| Field::new(&store.name, value_type(&store.kind))).collect()
    }

    fn read<'a>(&'a self, record: u64, field: usize, _: &'a Scratch) -> Result<Value<'a>> {
        let store = &self.stores[field];
        let bytes = store.flat().bytes(record);
        Ok(match &store.kind {
            Kind::Dense { dtype, shape, .. } => Array::from_bytes(*dtype, shape, bytes)?.into(),
            Kind::Ragged { dtype, .. } => {
                Array::from_bytes(*dtype, store.flat().shape(record), bytes)?.into()
            }
            Kind::Text => Value::Text(str::from_utf8(bytes).map_err(Error::data)?),
            Kind::Bytes => Value::Bytes(bytes),
        })
    }

    fn fingerprint(&self) -> u64 {
        *self.fingerprint.get_or_init(|| {
            let of_field = |Store { name, values, offsets, .. }: &Store| {
                let seed = xxh3_64_with_seed(bytemuck::cast_slice(offsets), hash_text(name));
                keyed(xxh3_64_with_seed(values, seed), 0)
            };
            self.stores.iter().map(of_field).fold(0, u64::wrapping_add)
        })
    }
}

impl SourceHooks for InMemory {
    fn flat(&self, field: usize) -> Option<Flat<'_>> {
        Some(self.stores[field].flat())
    }

    fn is_nested(&self, _: usize) -> bool {
        true
    }
}
