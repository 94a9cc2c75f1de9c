//! A batch's columns and their layouts, which follow from types alone.

use std::fmt::Display;

use crate::sys::Pages;
use crate::types::{Array, DType, Error, Result, ValueType, unknown};

/// The most axes of a buffer, with the batch's own.
pub(crate) const MOST_AXES: usize = 12;

/// How a column's rows lie in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    /// Rows of one shape, back to back.
    Dense { dtype: DType, shape: Vec<usize>, row_bytes: usize },
    /// Rows of any shape, back to back, with their offsets and shapes.
    Ragged { dtype: DType, axes: usize },
    /// Text or bytes, back to back, with their offsets.
    Strings { text: bool },
}

/// One of a column's buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Values,
    /// `rows + 1` of `i64`, counting elements.
    Offsets,
    /// `rows * axes` of `i64`.
    Shapes,
    /// Where each row's bytes wait, until the batch is packed.
    Waiting,
}

impl Part {
    pub const ALL: [Self; 4] = [Self::Values, Self::Offsets, Self::Shapes, Self::Waiting];
}

/// A named column.
#[derive(Debug)]
pub struct Column {
    pub(crate) name: String,
    pub(crate) value_type: ValueType,
    pub(crate) layout: Layout,
    /// Each row is an image of shape `[C, H, W]` that is stored as `[H, W, C]`.
    pub(crate) channels_last: bool,
}

impl Column {
    fn new(name: String, value_type: ValueType, channels_last: bool) -> Result<Self> {
        let layout = match value_type.tensor() {
            None => Layout::Strings { text: value_type == ValueType::Text },
            Some((_, shape)) if shape.len() >= MOST_AXES => {
                let most = MOST_AXES - 1;
                return Err(Error::spec(format!("column {name:?} has more than {most} axes")));
            }
            Some((dtype, shape)) => match shape.iter().copied().collect::<Option<Vec<_>>>() {
                None => Layout::Ragged { dtype, axes: shape.len() },
                Some(shape) => {
                    let row_bytes = Array::bytes_for(dtype, &shape).unwrap_or(usize::MAX);
                    Layout::Dense { dtype, shape, row_bytes }
                }
            },
        };
        let channels_last = channels_last && matches!(value_type, ValueType::Image(_));
        Ok(Self { name, value_type, layout, channels_last })
    }

    /// The size of `part`, if the column has it and the number of rows alone decides it.
    pub(crate) fn fixed_bytes(&self, part: Part, rows: usize) -> Option<usize> {
        match (&self.layout, part) {
            (Layout::Dense { row_bytes, .. }, Part::Values) => Some(row_bytes.saturating_mul(rows)),
            (Layout::Dense { .. }, _) | (_, Part::Values) => None,
            (_, Part::Offsets) => Some(rows.saturating_add(1).saturating_mul(8)),
            (_, Part::Waiting) => Some(rows.saturating_mul(size_of::<super::arena::Waiting>())),
            (Layout::Ragged { axes, .. }, Part::Shapes) => Some(rows.saturating_mul(axes * 8)),
            (Layout::Strings { .. }, Part::Shapes) => None,
        }
    }

    /// The error for using this column as something that it is not.
    pub(super) fn mismatch(&self, wanted: impl Display) -> Error {
        let layout = match self.layout {
            Layout::Dense { .. } => "dense",
            Layout::Ragged { .. } => "ragged",
            Layout::Strings { .. } => "strings",
        };
        let (name, held) = (&self.name, &self.value_type);
        Error::spec(format!(
            "column {name:?} is {layout} and holds {held}, but is used as {wanted}"
        ))
    }

    /// The type of the elements of [`Part::Values`].
    pub(crate) fn dtype(&self) -> DType {
        match self.layout {
            Layout::Dense { dtype, .. } | Layout::Ragged { dtype, .. } => dtype,
            Layout::Strings { .. } => DType::U8,
        }
    }
}

/// The columns of every batch of one pool, and the most rows that they hold.
#[derive(Debug)]
pub struct Schema {
    pub(crate) columns: Vec<Column>,
    pub(crate) rows: usize,
}

impl Schema {
    pub(crate) fn new(
        columns: impl IntoIterator<Item = (String, ValueType)>,
        rows: usize,
        channels_last: bool,
    ) -> Result<Self> {
        let mut schema = Self { columns: Vec::new(), rows };
        for (name, value_type) in columns {
            if schema.columns.iter().any(|column| column.name == name) {
                let cause = format!("two columns are called {name:?}");
                return Err(Error::spec(cause).remedy("Rename one of them."));
            }
            schema.columns.push(Column::new(name, value_type, channels_last)?);
        }
        Ok(schema)
    }

    pub(crate) fn find(&self, name: &str) -> Result<usize> {
        let names = || self.columns.iter().map(|column| column.name.as_str());
        names().position(|known| known == name).ok_or_else(|| unknown("column", name, names()))
    }

    /// The memory of one arena, without the values of ragged and string columns.
    pub(crate) fn fixed_bytes(&self) -> u64 {
        let parts = self.columns.iter().flat_map(|column| Part::ALL.map(|part| (column, part)));
        parts
            .filter_map(|(column, part)| column.fixed_bytes(part, self.rows))
            .fold(0, |sum, len| sum.saturating_add(Pages::size_for(len).unwrap_or(len) as u64))
    }
}
