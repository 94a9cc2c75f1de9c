//! Batches and their columns.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::sync::{Arc, OnceLock};

use super::sized::{Extensible, write_sized};
use super::status::{flatbatch_error, guard, return_value};
use crate::batch::{Batch, Layout, Part, Tensor};
use crate::ffi::dlpack::{DLManagedTensorVersioned, DLTensor, Managed, delete, export};
use crate::ffi::pointers::{arg, c_string, release, text_arg};
use crate::types::{Error, Result};

/// Rows of one shape: `values` is `[rows, ...]`.
pub const FLATBATCH_DENSE: i32 = 0;
/// Rows of any shape: flat `values`, with `offsets` and `shapes`.
pub const FLATBATCH_RAGGED: i32 = 1;
/// UTF-8 strings without a NUL at their end: uint8 `values`, with `offsets`.
pub const FLATBATCH_TEXT: i32 = 2;
/// Byte strings: uint8 `values`, with `offsets`.
pub const FLATBATCH_BYTES: i32 = 3;

/// A column's `values`, for `flatbatch_batch_retain`.
pub const FLATBATCH_VALUES: i32 = 0;
/// A column's `offsets`.
pub const FLATBATCH_OFFSETS: i32 = 1;
/// A column's `shapes`.
pub const FLATBATCH_SHAPES: i32 = 2;

const PARTS: [Part; 3] = [Part::Values, Part::Offsets, Part::Shapes];

/// One batch. It stays valid until it is released, even after its loader is.
pub struct flatbatch_batch {
    pub(in crate::ffi) batch: Batch,
    names: Arc<[CString]>,
    warnings: Vec<CString>,
    /// The shapes and strides that the `DLTensor`s of `flatbatch_batch_column` point to.
    tensors: OnceLock<Vec<[Option<Tensor>; 3]>>,
}

/// What a batch holds.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct flatbatch_batch_info {
    /// The caller sets this to `sizeof(flatbatch_batch_info)`.
    pub size: usize,
    /// The number of samples.
    pub rows: usize,
    /// The number of columns, which are in the order of the spec.
    pub columns: usize,
    /// The number of bad records that were skipped and replaced by others.
    pub skipped: usize,
    /// A number that no other batch of this process has. A batch from `flatbatch_loader_peek` has
    /// the same one when it is handed out.
    pub serial: u64,
}

// SAFETY: it is `repr(C)`, begins with its size, and holds only integers.
unsafe impl Extensible for flatbatch_batch_info {}

/// A column's buffers, which it does not own. One that its layout lacks is all zeros.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct flatbatch_column {
    /// The caller sets this to `sizeof(flatbatch_column)`.
    pub size: usize,
    /// The names of nested columns are joined with dots.
    pub name: *const c_char,
    /// `FLATBATCH_DENSE`, `FLATBATCH_RAGGED`, `FLATBATCH_TEXT` or `FLATBATCH_BYTES`.
    pub layout: i32,
    /// Not zero if each row is an image of shape `[C, H, W]` that is stored as `[H, W, C]`. The
    /// strides of a dense column say so too.
    pub channels_last: i32,
    /// All the rows, back to back.
    pub values: DLTensor,
    /// int64 `[rows + 1]`: the element of `values` at which each row begins, and then the end.
    pub offsets: DLTensor,
    /// int64 `[rows, axes]`: the shape of each row.
    pub shapes: DLTensor,
}

// SAFETY: it is `repr(C)`, begins with its size, and holds only integers and raw pointers.
unsafe impl Extensible for flatbatch_column {}

pub(super) fn layout_code(layout: &Layout) -> i32 {
    match layout {
        Layout::Dense { .. }
        | Layout::Padded { .. }
        | Layout::Uniform { .. }
        | Layout::Whole { .. } => FLATBATCH_DENSE,
        Layout::Ragged { .. } => FLATBATCH_RAGGED,
        Layout::Strings { text: true } => FLATBATCH_TEXT,
        Layout::Strings { text: false } => FLATBATCH_BYTES,
    }
}

impl flatbatch_batch {
    pub(super) fn new(batch: Batch, names: &Arc<[CString]>, warnings: &[String]) -> Self {
        let warnings = warnings.iter().map(c_string).collect();
        Self { batch, names: Arc::clone(names), warnings, tensors: OnceLock::new() }
    }

    fn check_column(&self, column: usize) -> Result<()> {
        match self.names.len() {
            count if column < count => Ok(()),
            count => Err(Error::spec(format!("there is no column {column} among {count}"))),
        }
    }

    pub(in crate::ffi) fn retain<M: Managed>(&self, column: usize, part: i32) -> Result<*mut M> {
        self.check_column(column)?;
        let codes = [FLATBATCH_VALUES, FLATBATCH_OFFSETS, FLATBATCH_SHAPES];
        let number = codes.iter().position(|&code| code == part);
        let buffer = number.and_then(|number| self.batch.keep(column, PARTS[number]));
        let no_part = || Error::spec(format!("column {:?} has no part {part}", self.names[column]));
        buffer.map(export).ok_or_else(no_part)
    }
}

/// Fills `info`, whose `size` must be set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_batch_describe(
    batch: Option<&flatbatch_batch>,
    info: *mut flatbatch_batch_info,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    // SAFETY: the caller follows the header's rules for pointers.
    unsafe {
        guard(error, || {
            let flatbatch_batch { batch, names, warnings, .. } = arg(batch, "batch")?;
            let (rows, columns, skipped) = (batch.rows(), names.len(), warnings.len());
            let filled =
                flatbatch_batch_info { size: 0, rows, columns, skipped, serial: batch.serial() };
            write_sized(info, &filled, "info")
        })
    }
}

/// Finds the number of the column called `name`, which is the same in every batch of a loader.
/// An unknown name is `FLATBATCH_ERROR_SPEC`, with the nearest match in its message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_batch_find(
    batch: Option<&flatbatch_batch>,
    name: *const c_char,
    index: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    // SAFETY: the caller follows the header's rules for pointers.
    unsafe {
        return_value((index, "index"), error, || {
            arg(batch, "batch")?.batch.schema().find(text_arg(name, "name")?)
        })
    }
}

/// Fills `column`, whose `size` must be set. Nothing is copied: all that it points to is valid
/// until the batch is released. An index past the last column is `FLATBATCH_ERROR_SPEC`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_batch_column(
    batch: Option<&flatbatch_batch>,
    index: usize,
    column: *mut flatbatch_column,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    let describe = |handle: &flatbatch_batch| {
        handle.check_column(index)?;
        let of_column = |column| PARTS.map(|part| handle.batch.tensor(column, part));
        let tensors =
            handle.tensors.get_or_init(|| (0..handle.names.len()).map(of_column).collect());
        let view = |tensor: &Option<Tensor>| tensor.as_ref().map(DLTensor::of).unwrap_or_default();
        let [values, offsets, shapes] = tensors[index].each_ref().map(view);
        let schema = &handle.batch.schema().columns[index];
        let layout = layout_code(&schema.layout);
        let channels_last = schema.options.channels_last.into();
        let name = handle.names[index].as_ptr();
        Ok(flatbatch_column { size: 0, name, layout, channels_last, values, offsets, shapes })
    };
    // SAFETY: the caller follows the header's rules for pointers.
    unsafe {
        guard(error, || write_sized(column, &arg(batch, "batch").and_then(describe)?, "column"))
    }
}

/// Keeps one buffer of a column valid on its own, for as long as the caller likes.
///
/// `part` is `FLATBATCH_VALUES`, `FLATBATCH_OFFSETS` or `FLATBATCH_SHAPES`. A buffer under 64 KiB
/// is copied; a larger one is shared with the batch, and is not used again until it is released.
/// A part that the column's layout lacks is `FLATBATCH_ERROR_SPEC`.
/// Release the tensor from any thread, with its own deleter or `flatbatch_tensor_release`.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_batch_retain(
    batch: Option<&flatbatch_batch>,
    index: usize,
    part: i32,
    tensor: Option<&mut MaybeUninit<*mut DLManagedTensorVersioned>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_value((tensor, "tensor"), error, || arg(batch, "batch")?.retain(index, part))
}

/// Releases a tensor from `flatbatch_batch_retain`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_tensor_release(tensor: *mut DLManagedTensorVersioned) {
    // SAFETY: the caller hands over null or a retained tensor.
    unsafe { delete(tensor) }
}

/// Says which record was skipped, and why. `index` is below the batch's `skipped`, and the message
/// is valid until the batch is released.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_batch_warning(
    batch: Option<&flatbatch_batch>,
    index: usize,
    message: Option<&mut MaybeUninit<*const c_char>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_value((message, "message"), error, || {
        let warning = arg(batch, "batch")?.warnings.get(index).map(|text| text.as_ptr());
        warning.ok_or_else(|| Error::spec(format!("there is no warning {index}")))
    })
}

/// Gives a batch's memory back to its loader, except for the buffers that are retained.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_batch_release(batch: Option<Box<flatbatch_batch>>) {
    release(batch)
}
