//! A batch's columns and their layouts, which follow from types alone.

use std::fmt::Display;

use super::Padding;
use crate::sys::Pages;
use crate::types::{Array, DType, Error, Result, ValueType, unknown};

/// The most axes of a buffer, with the batch's own.
pub(crate) const MOST_AXES: usize = 12;

/// How a column's rows lie in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    /// Rows of one shape, back to back.
    Dense { dtype: DType, shape: Vec<usize>, row_bytes: usize },
    /// The same, but the shape is only known once a batch's rows have been padded to the longest.
    Padded { dtype: DType, axes: usize },
    /// Rows of one shape, back to back. Each batch has its own shape, which its first row sets.
    Uniform { dtype: DType },
    /// One array for the whole batch, of any shape.
    Whole { dtype: DType },
    /// Rows of any shape, back to back, with their offsets and shapes.
    Ragged { dtype: DType, axes: usize },
    /// Text or bytes, back to back, with their offsets.
    Strings { text: bool },
}

impl Layout {
    /// Whether a finished column is one tensor.
    pub fn is_dense(&self) -> bool {
        !matches!(self, Self::Ragged { .. } | Self::Strings { .. })
    }
}

/// One of a column's buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Values,
    /// `rows + 1` of `i64`, counting elements.
    Offsets,
    /// `rows * axes` of `i64`.
    Shapes,
    /// Where each row's bytes lie in staging space, until the batch is packed.
    Staged,
}

impl Part {
    pub const ALL: [Self; 4] = [Self::Values, Self::Offsets, Self::Shapes, Self::Staged];
}

/// What decides a column's layout, besides its type.
#[derive(Clone, Debug, Default)]
pub(crate) struct LayoutOptions {
    /// The column is `[views, rows, ...]`.
    pub views: Option<usize>,
    /// The axes that are padded to a batch's longest.
    pub longest: Option<Padding>,
    /// Each row is an image of shape `[C, H, W]` that is stored as `[H, W, C]`.
    pub channels_last: bool,
    /// The type is that of the whole column, not of a row.
    pub whole: bool,
    /// The rows of each batch are known to agree in shape.
    pub uniform: bool,
}

/// A named column.
#[derive(Debug)]
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) value_type: ValueType,
    pub(crate) layout: Layout,
    pub(crate) options: LayoutOptions,
}

impl Column {
    fn new(name: String, value_type: ValueType, options: LayoutOptions) -> Result<Self> {
        let most = MOST_AXES - 1 - usize::from(options.views.is_some());
        let padded = options.longest.as_ref().map_or(0, |padding| padding.margins.len());
        let layout = match value_type.tensor() {
            None => Layout::Strings { text: value_type == ValueType::Text },
            Some((_, shape)) if shape.len() > most => {
                return Err(Error::spec(format!("column {name:?} has more than {most} axes")));
            }
            Some((dtype, _)) if options.whole => Layout::Whole { dtype },
            Some((dtype, extents)) => {
                let (shape, axes): (Vec<_>, _) =
                    (extents.iter().flatten().copied().collect(), extents.len());
                match axes - shape.len() {
                    0 => {
                        let row_bytes = Array::bytes_for(dtype, &shape).unwrap_or(usize::MAX);
                        Layout::Dense { dtype, shape, row_bytes }
                    }
                    varying if varying == padded => Layout::Padded { dtype, axes },
                    _ if options.uniform && padded == 0 => Layout::Uniform { dtype },
                    _ => Layout::Ragged { dtype, axes },
                }
            }
        };
        if options.views.is_some() && !layout.is_dense() {
            let cause =
                format!("column {name:?} has views, which need one shape, but holds {value_type}");
            return Err(Error::spec(cause).remedy(match layout {
                Layout::Ragged { .. } => "Give them one with a crop, resize() or pad_to().",
                _ => "Turn it into numbers of one shape, or make a column of each view.",
            }));
        }
        Ok(Self { name, value_type, layout, options })
    }

    /// The extents that come before a row's own.
    pub(super) fn leading(&self, rows: usize) -> impl Iterator<Item = usize> + use<> {
        self.options.views.into_iter().chain([rows])
    }

    /// The rows of all the views.
    pub(super) fn slots(&self, rows: usize) -> usize {
        rows.saturating_mul(self.options.views.unwrap_or(1))
    }

    /// The size of `part`, if the column has it and the number of rows alone decides it.
    pub(crate) fn fixed_bytes(&self, part: Part, rows: usize) -> Option<usize> {
        let rows = self.slots(rows);
        match (&self.layout, part) {
            (Layout::Dense { row_bytes, .. }, Part::Values) => Some(row_bytes.saturating_mul(rows)),
            (Layout::Dense { .. } | Layout::Uniform { .. } | Layout::Whole { .. }, _)
            | (_, Part::Values) => None,
            (Layout::Padded { .. }, Part::Offsets) | (Layout::Strings { .. }, Part::Shapes) => None,
            (_, Part::Offsets) => Some(rows.saturating_add(1).saturating_mul(8)),
            (_, Part::Staged) => Some(rows.saturating_mul(size_of::<super::packing::Staged>())),
            (Layout::Ragged { axes, .. } | Layout::Padded { axes, .. }, Part::Shapes) => {
                Some(rows.saturating_mul(axes * 8))
            }
        }
    }

    /// The error for using this column as something that it is not.
    pub(super) fn mismatch(&self, wanted: impl Display) -> Error {
        let layout = match self.layout {
            Layout::Ragged { .. } => "ragged",
            Layout::Strings { .. } => "strings",
            _ => "dense",
        };
        let (name, held) = (&self.name, &self.value_type);
        Error::spec(format!(
            "column {name:?} is {layout} and holds {held}, but is used as {wanted}"
        ))
    }

    /// The type of the elements of [`Part::Values`].
    pub(crate) fn dtype(&self) -> DType {
        match self.layout {
            Layout::Dense { dtype, .. }
            | Layout::Padded { dtype, .. }
            | Layout::Uniform { dtype }
            | Layout::Whole { dtype }
            | Layout::Ragged { dtype, .. } => dtype,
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
        columns: impl IntoIterator<Item = (String, ValueType, LayoutOptions)>,
        rows: usize,
    ) -> Result<Self> {
        let mut schema = Self { columns: Vec::new(), rows };
        for (name, value_type, options) in columns {
            if schema.columns.iter().any(|column| column.name == name) {
                let cause = format!("two columns are called {name:?}");
                return Err(Error::spec(cause).remedy("Rename one of them."));
            }
            schema.columns.push(Column::new(name, value_type, options)?);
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
