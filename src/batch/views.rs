//! Typed views of a batch's columns. Each borrows from its batch, and so cannot outlive it.

use std::ops::Index;

use super::schema::Column;
use super::{Batch, Layout, Part, Schema};
use crate::types::{Element, Error, Result};

/// [`Dense`], [`Ragged`] or [`Strings`]: what a field of a
/// [`batch_struct!`](crate::batch_struct) can be.
pub trait ColumnView<'a>: Sized {
    /// The number of the column called `name`, if it can be seen as this type.
    #[doc(hidden)]
    fn find(schema: &Schema, name: &str) -> Result<usize>;

    /// Views a column that [`find`](Self::find) gave.
    #[doc(hidden)]
    fn read(batch: &'a Batch, column: usize) -> Result<Self>;
}

fn find_as(
    schema: &Schema,
    name: &str,
    view: &str,
    fits: impl Fn(&Column) -> bool,
) -> Result<usize> {
    let index = schema.find(name)?;
    let column = &schema.columns[index];
    if fits(column) { Ok(index) } else { Err(column.mismatch(view)) }
}

fn elements<T: Element>(batch: &Batch, column: usize, part: Part) -> Result<&[T]> {
    bytemuck::checked::try_cast_slice(batch.bytes(column, part))
        .map_err(|why| Error::data(format!("the column is not valid {}: {why}", T::DTYPE)))
}

/// A column whose rows all have one shape.
///
/// An image's shape is `[C, H, W]`. With `channels_last`, its values lie as `[H, W, C]`.
///
/// Rows are what lies along the first axis. So in a column of [views](crate::Expr::views), each is
/// one view of the whole batch.
#[derive(Clone, Copy, Debug)]
pub struct Dense<'a, T> {
    values: &'a [T],
    rows: usize,
    row_shape: &'a [usize],
}

impl<'a, T> Dense<'a, T> {
    /// All the rows, back to back.
    pub fn values(&self) -> &'a [T] {
        self.values
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The shape of each row.
    pub fn row_shape(&self) -> &'a [usize] {
        self.row_shape
    }

    /// The values of one row. Panics if there is no such row.
    pub fn row(&self, row: usize) -> &'a [T] {
        let len = self.row_shape.iter().product();
        &self.values[row * len..][..len]
    }
}

impl<'a, T: Element> ColumnView<'a> for Dense<'a, T> {
    fn find(schema: &Schema, name: &str) -> Result<usize> {
        find_as(schema, name, std::any::type_name::<Self>(), |column| {
            column.layout.is_dense() && column.dtype() == T::DTYPE
        })
    }

    fn read(batch: &'a Batch, column: usize) -> Result<Self> {
        let (values, shape) = (elements(batch, column, Part::Values)?, batch.shape(column));
        Ok(Self { values, rows: shape[0], row_shape: &shape[1..] })
    }
}

/// A column whose rows differ in shape.
#[derive(Clone, Copy, Debug)]
pub struct Ragged<'a, T> {
    values: &'a [T],
    offsets: &'a [i64],
    shapes: &'a [i64],
}

impl<'a, T> Ragged<'a, T> {
    /// All the rows, back to back.
    pub fn values(&self) -> &'a [T] {
        self.values
    }

    /// Where each row begins in [`values`](Self::values), and then where the last one ends.
    pub fn offsets(&self) -> &'a [i64] {
        self.offsets
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The shape of one row. Panics if there is no such row.
    pub fn shape(&self, row: usize) -> &'a [i64] {
        let axes = self.shapes.len() / self.rows();
        &self.shapes[row * axes..][..axes]
    }

    /// The values of one row. Panics if there is no such row.
    pub fn row(&self, row: usize) -> &'a [T] {
        &self.values[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }
}

impl<'a, T: Element> ColumnView<'a> for Ragged<'a, T> {
    fn find(schema: &Schema, name: &str) -> Result<usize> {
        find_as(schema, name, std::any::type_name::<Self>(), |column| {
            matches!(column.layout, Layout::Ragged { .. }) && column.dtype() == T::DTYPE
        })
    }

    fn read(batch: &'a Batch, column: usize) -> Result<Self> {
        Ok(Self {
            values: elements(batch, column, Part::Values)?,
            offsets: elements(batch, column, Part::Offsets)?,
            shapes: elements(batch, column, Part::Shapes)?,
        })
    }
}

/// A column of text, or as `Strings<[u8]>` of bytes, in Arrow's large layout.
#[derive(Debug)]
pub struct Strings<'a, S: ?Sized = str> {
    data: &'a S,
    offsets: &'a [i64],
}

impl<S: ?Sized> Clone for Strings<'_, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: ?Sized> Copy for Strings<'_, S> {}

impl<'a, S: ?Sized + Index<std::ops::Range<usize>, Output = S>> Strings<'a, S> {
    /// All the rows, back to back.
    pub fn data(&self) -> &'a S {
        self.data
    }

    /// Where each row begins in [`data`](Self::data), and then where the last one ends.
    pub fn offsets(&self) -> &'a [i64] {
        self.offsets
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// One row. Panics if there is no such row.
    pub fn row(&self, row: usize) -> &'a S {
        &self.data[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }

    /// Each row in turn.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &'a S> + use<'a, S> {
        let strings = *self;
        (0..self.rows()).map(move |row| strings.row(row))
    }
}

impl<'a> ColumnView<'a> for Strings<'a, [u8]> {
    fn find(schema: &Schema, name: &str) -> Result<usize> {
        find_as(schema, name, "Strings<[u8]>", |c| matches!(c.layout, Layout::Strings { .. }))
    }

    fn read(batch: &'a Batch, column: usize) -> Result<Self> {
        let offsets = elements(batch, column, Part::Offsets)?;
        Ok(Self { data: batch.bytes(column, Part::Values), offsets })
    }
}

impl<'a> ColumnView<'a> for Strings<'a, str> {
    fn find(schema: &Schema, name: &str) -> Result<usize> {
        find_as(schema, name, "Strings<str>", |c| c.layout == Layout::Strings { text: true })
    }

    fn read(batch: &'a Batch, column: usize) -> Result<Self> {
        let Strings::<[u8]> { data, offsets } = ColumnView::read(batch, column)?;
        Ok(Self { data: str::from_utf8(data).map_err(Error::data)?, offsets })
    }
}
