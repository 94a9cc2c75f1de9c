//! A caller's buffers, checked and copied into the fields of a dataset.

use super::batch::{
    FLATBATCH_BYTES, FLATBATCH_DENSE, FLATBATCH_RAGGED, FLATBATCH_TEXT, flatbatch_column,
};
use crate::Columns;
use crate::ffi::pointers::text_arg;
use crate::types::{Array, DType, Error, Result};

/// # Safety
/// The column's pointers are null or valid for the shapes of its tensors.
pub(super) unsafe fn add(columns: Columns, column: &flatbatch_column) -> Result<Columns> {
    let mut extents = [Vec::new(), Vec::new(), Vec::new()];
    let [values_shape, offsets_shape, shapes_shape] = &mut extents;
    // SAFETY: guaranteed by the caller.
    let name = unsafe { text_arg(column.name, "name") }?;
    let in_field = |error: Error| error.at(format_args!("field {name:?}"));
    let refuse = |cause: &str| Err(in_field(Error::spec(cause)));
    // SAFETY: guaranteed by the caller.
    let values = unsafe { column.values.to_array(values_shape, "values") }.map_err(in_field)?;
    if column.layout == FLATBATCH_DENSE {
        return columns.dense(name, values);
    }
    // SAFETY: guaranteed by the caller.
    let offsets = unsafe { column.offsets.to_array(offsets_shape, "offsets") }.map_err(in_field)?;
    let rows = split_rows(values, offsets).map_err(in_field)?;
    match column.layout {
        FLATBATCH_BYTES => columns.bytes(name, rows),
        FLATBATCH_TEXT => match rows.clone().position(|row| str::from_utf8(row).is_err()) {
            Some(record) => refuse(&format!("record {record} is not UTF-8")),
            None => columns.text(name, rows.flat_map(str::from_utf8)),
        },
        FLATBATCH_RAGGED => {
            // SAFETY: guaranteed by the caller.
            let shapes =
                unsafe { column.shapes.to_array(shapes_shape, "shapes") }.map_err(in_field)?;
            let extents = as_sizes(shapes, "shapes").map_err(in_field)?;
            let axes = shapes.shape().get(1).copied().unwrap_or(0);
            if axes == 0 || extents.len() != axes * rows.len() {
                return refuse("`shapes` is not [rows, axes]");
            }
            let arrays = extents.chunks_exact(axes).zip(rows);
            let arrays = arrays.map(|(shape, row)| Array::from_bytes(values.dtype(), shape, row));
            if let Some(record) = arrays.clone().position(|array| array.is_err()) {
                return refuse(&format!("record {record} is not the size of its shape"));
            }
            columns.ragged(name, arrays.flatten())
        }
        other => refuse(&format!("there is no layout {other}")),
    }
}

fn as_sizes<'a>(array: Array<'a>, name: &str) -> Result<&'a [usize]> {
    let numbers = array.values::<i64>().ok().filter(|numbers| numbers.iter().all(|&n| n >= 0));
    let wrong =
        || Error::spec(format!("`{name}` must be aligned {}, and not negative", DType::I64));
    numbers.map(bytemuck::cast_slice).ok_or_else(wrong)
}

/// The bytes of each row.
fn split_rows<'a>(
    values: Array<'a>,
    offsets: Array<'a>,
) -> Result<impl ExactSizeIterator<Item = &'a [u8]> + Clone> {
    let (offsets, bytes, size) =
        (as_sizes(offsets, "offsets")?, values.bytes(), values.dtype().size());
    if !offsets.is_sorted() || offsets.last().is_none_or(|&end| end > bytes.len() / size) {
        return Err(Error::spec("`offsets` must rise, and end within `values`"));
    }
    Ok(offsets.windows(2).map(move |row| &bytes[row[0] * size..row[1] * size]))
}
