//! Records held in memory, in a few flat buffers for each field.

use std::sync::OnceLock;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Value;
use crate::source::hooks::FlatKind;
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
    columns: Vec<Column>,
}

#[derive(Debug)]
struct Column {
    name: String,
    kind: FlatKind,
    rows: usize,
    values: Frozen<u8>,
    /// The byte at which each row begins, and then the end. A dense field has none.
    offsets: Frozen<usize>,
    /// The extents of each row of a ragged field.
    shapes: Frozen<usize>,
}

/// Rows of varying size, while a column is being built.
struct Rows {
    values: Vec<u8>,
    offsets: Vec<usize>,
    shapes: Vec<usize>,
}

impl Rows {
    fn new() -> Self {
        Self { values: Vec::new(), offsets: vec![0], shapes: Vec::new() }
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
            let cause = format!("field {name:?} is one number, not one for each record");
            return Err(Error::spec(cause));
        };
        let (values, offsets) = (Frozen::new(array.bytes())?, Frozen::new(&[])?);
        let row_bytes = values.len() / rows.max(1);
        let kind = FlatKind::Dense { dtype: array.dtype(), shape: shape.to_vec(), row_bytes };
        self.columns.push(Column { name, kind, rows, values, offsets, shapes: Frozen::new(&[])? });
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
        let mut rows = Rows::new();
        for (record, array) in arrays.enumerate() {
            if kind(&array) != (dtype, axes) {
                let own = ValueType::array(array.dtype(), array.shape());
                let first = ValueType::ragged(dtype, axes);
                let cause = format!("field {name:?}: record {record} is {own}, not {first}");
                return Err(Error::spec(cause));
            }
            rows.shapes.extend(array.shape());
            rows = rows.with(array.bytes());
        }
        self.with(name, FlatKind::Ragged { dtype, shape: vec![None; axes] }, rows)
    }

    /// A field with a string for each record.
    pub fn text(
        self,
        name: impl Into<String>,
        rows: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let rows = rows.into_iter().fold(Rows::new(), |all, row| all.with(row.as_ref().as_bytes()));
        self.with(name.into(), FlatKind::Text, rows)
    }

    /// A field with bytes for each record, such as an encoded image.
    pub fn bytes(
        self,
        name: impl Into<String>,
        rows: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Self> {
        let rows = rows.into_iter().fold(Rows::new(), |all, row| all.with(row.as_ref()));
        self.with(name.into(), FlatKind::Bytes, rows)
    }

    fn with(mut self, name: String, kind: FlatKind, rows: Rows) -> Result<Self> {
        let (values, offsets) = (Frozen::new(&rows.values)?, Frozen::new(&rows.offsets)?);
        let (shapes, rows) = (Frozen::new(&rows.shapes)?, offsets.len() - 1);
        self.columns.push(Column { name, kind, rows, values, offsets, shapes });
        Ok(self)
    }

    pub(super) fn finish(self) -> Result<impl SourceHooks> {
        let Some(Column { name: first, rows: records, .. }) = self.columns.first() else {
            return Err(Error::spec("there are no columns").remedy("Give at least one."));
        };
        if let Some(Column { name, rows, .. }) = self.columns.iter().find(|c| c.rows != *records) {
            let cause = format!("field {name:?} has {rows} records, but {first:?} has {records}");
            return Err(Error::spec(cause).remedy("Give every field the same length."));
        }
        Ok(InMemory { columns: self.columns, fingerprint: OnceLock::new() })
    }
}

impl Column {
    fn flat(&self) -> Flat<'_> {
        Flat::new(&self.kind, &self.values, &self.offsets, &self.shapes)
    }
}

struct InMemory {
    columns: Vec<Column>,
    fingerprint: OnceLock<u64>,
}

impl Source for InMemory {
    fn records(&self) -> u64 {
        self.columns[0].rows as u64
    }

    fn fields(&self) -> Vec<Field> {
        let field = |column: &Column| Field::new(&column.name, column.kind.value_type());
        self.columns.iter().map(field).collect()
    }

    fn read<'a>(&'a self, record: u64, field: usize, _: &'a Scratch) -> Result<Value<'a>> {
        let column = &self.columns[field];
        let flat = column.flat();
        column.kind.value(flat.bytes(record), flat.shape(record))
    }

    fn fingerprint(&self) -> u64 {
        *self.fingerprint.get_or_init(|| {
            let of_field = |Column { name, values, offsets, .. }: &Column| {
                let seed = xxh3_64_with_seed(bytemuck::cast_slice(offsets), hash_text(name));
                keyed(xxh3_64_with_seed(values, seed), 0)
            };
            self.columns.iter().map(of_field).fold(0, u64::wrapping_add)
        })
    }
}

impl SourceHooks for InMemory {
    fn field_stamp(&self, _: usize) -> Option<u64> {
        Some(0)
    }

    fn flat(&self, field: usize) -> Option<Flat<'_>> {
        Some(self.columns[field].flat())
    }

    fn is_nested(&self, _: usize) -> bool {
        true
    }
}
