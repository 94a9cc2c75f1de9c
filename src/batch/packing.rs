//! Rows of unknown size, moved from staging space into a column's flat buffers.

use std::slice;

use super::arena::Buffers;
use super::schema::Column;
use super::slab::Slab;
use super::{Layout, MOST_AXES, Margin, Padding, Part};
use crate::sys::{OutOfMemory, streaming};
use crate::types::Array;

/// Where one row lies in staging space. All zeros is an empty row.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Staged {
    pub start: *const u8,
    pub len: usize,
}

/// Packs a column, if its rows were staged. `lease` gives a slab of at least so many bytes.
///
/// # Safety
///
/// `buffers` are those that an arena of `rows` rows has for `column`. Nobody else uses them, and
/// the arena's staging space has not been reset.
pub(super) unsafe fn pack(
    column: &Column,
    buffers: &mut Buffers,
    rows: usize,
    lease: impl FnOnce(usize) -> Result<Slab, OutOfMemory>,
) -> Result<(), OutOfMemory> {
    let Some(staged) = buffers.slabs[Part::Staged as usize].take() else { return Ok(()) };
    // The slab that was leased ahead comes straight back, unless it is too small.
    buffers.slabs[Part::Values as usize] = None;
    let count = column.slots(rows);
    // SAFETY: the slab holds a zeroed or written `Staged` for each row of each view.
    let staged: &[Staged] = unsafe { slice::from_raw_parts(staged.start().cast(), count) };
    let bytes = |row: &Staged| match row.len {
        0 => &[][..],
        // SAFETY: a written row points to its `len` bytes in the staging space.
        len => unsafe { slice::from_raw_parts(row.start, len) },
    };
    let numbers = |part: Part, len: usize| match &buffers.slabs[part as usize] {
        // SAFETY: each part is asked for once, with the length that `fixed_bytes` gave its slab.
        Some(slab) => unsafe { slice::from_raw_parts_mut(slab.start().cast::<i64>(), len) },
        None => &mut [],
    };
    let axes = match column.layout {
        Layout::Ragged { axes, .. } | Layout::Padded { axes, .. } => axes,
        _ => 0,
    };
    let (offsets, shapes) =
        (numbers(Part::Offsets, count + 1), numbers(Part::Shapes, count * axes));
    let longest =
        column.options.longest.as_ref().map(|padding| PadToLongest::new(padding, shapes, axes));

    let total = match &longest {
        Some(longest) => {
            shapes.chunks(axes).map(|shape| longest.bytes(shape)).fold(0, usize::saturating_add)
        }
        None => staged.iter().map(|row| row.len).sum(),
    };
    let slab = lease(total)?;
    // SAFETY: the slab is fresh, and has that many bytes.
    let values = unsafe { slice::from_raw_parts_mut(slab.start(), total) };
    let (mut end, element) = (0, column.dtype().size().ilog2());
    offsets.iter_mut().take(1).for_each(|first| *first = 0);
    for (row, from) in staged.iter().map(bytes).enumerate() {
        end += match &longest {
            Some(longest) => {
                longest.pad(from, &mut shapes[row * axes..][..axes], &mut values[end..])
            }
            None if from.len() >= streaming::LARGE => {
                streaming::copy(from, &mut values[end..][..from.len()]);
                streaming::fence();
                from.len()
            }
            None => {
                values[end..][..from.len()].copy_from_slice(from);
                from.len()
            }
        };
        if let Some(offset) = offsets.get_mut(row + 1) {
            *offset = (end >> element) as i64;
        }
    }
    if matches!(column.layout, Layout::Padded { .. }) {
        let row = shapes.iter().take(axes).map(|&extent| extent as usize);
        buffers.set_shape(column.leading(rows).chain(row));
        buffers.slabs[Part::Shapes as usize] = None;
    }
    (buffers.slabs[Part::Values as usize], buffers.used) = (Some(slab), total);
    Ok(())
}

/// Padding to the longest of a batch's rows.
struct PadToLongest<'p> {
    padding: &'p Padding,
    /// 0 for an axis that is not padded.
    extents: [usize; MOST_AXES],
}

impl<'p> PadToLongest<'p> {
    fn new(padding: &'p Padding, shapes: &[i64], axes: usize) -> Self {
        let mut extents = [0; MOST_AXES];
        for &Margin { axis, multiple, .. } in &padding.margins {
            let longest = shapes.chunks(axes).map(|shape| shape[axis]).max().unwrap_or(0);
            extents[axis] = (longest as usize).next_multiple_of(multiple);
        }
        Self { padding, extents }
    }

    /// A row's shape before and after it is padded.
    fn shapes(&self, shape: &[i64]) -> ([usize; MOST_AXES], [usize; MOST_AXES]) {
        let have = std::array::from_fn(|axis| shape.get(axis).map_or(1, |&extent| extent as usize));
        (have, std::array::from_fn(|axis| have[axis].max(self.extents[axis])))
    }

    fn bytes(&self, shape: &[i64]) -> usize {
        Array::bytes_for(self.padding.dtype, &self.shapes(shape).1).unwrap_or(usize::MAX)
    }

    /// Pads a row into the start of `to`, updates its `shape`, and gives its new size.
    fn pad(&self, from: &[u8], shape: &mut [i64], to: &mut [u8]) -> usize {
        let ((have, want), len, axes) = (self.shapes(shape), self.bytes(shape), shape.len());
        self.padding.spread(from, &have[..axes], &mut to[..len], &want[..axes]);
        shape.iter_mut().zip(want).for_each(|(extent, padded)| *extent = padded as i64);
        len
    }
}
