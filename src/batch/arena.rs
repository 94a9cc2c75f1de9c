//! A batch while it is being filled.

use std::ops::Range;
use std::slice;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::packing::{self, Staged};
use super::slab::Slab;
use super::{Batch, Layout, MOST_AXES, Part, Pool};
use crate::sys::{OutOfMemory, Scratch};
use crate::types::{Array, Element, Error, Result, ValueType, lock};

/// A worker takes this much staging space for each row of its run at once, so that short strings
/// do not each take the lock.
const STAGING_PER_ROW: usize = 64;

/// The slabs of one column, by [`Part`].
#[derive(Clone, Debug, Default)]
pub(super) struct Buffers {
    pub slabs: [Option<Slab>; 4],
    /// The bytes of [`Part::Values`] that are in use.
    pub used: usize,
    /// The shape of a dense column, in its first `axes`.
    extents: [usize; MOST_AXES],
    axes: usize,
}

impl Buffers {
    pub fn shape(&self) -> &[usize] {
        &self.extents[..self.axes]
    }

    pub fn set_shape(&mut self, shape: impl Iterator<Item = usize>) {
        self.axes = self.extents.iter_mut().zip(shape).map(|(own, extent)| *own = extent).count();
    }

    #[inline]
    pub fn start<T>(&self, part: Part) -> *mut T {
        self.slabs[part as usize].as_ref().expect("the layout has this part").start().cast()
    }
}

/// The memory of one batch, to be filled and then finished. See [`Pool`] for an example.
///
/// Dense rows are written in place. Rows of unknown size go to staging space, and
/// [`finish`](Self::finish) packs them into flat buffers.
#[derive(Debug)]
pub struct Arena {
    pool: Pool,
    rows: usize,
    claimed: AtomicUsize,
    columns: Vec<Buffers>,
    staging: Mutex<Option<Scratch>>,
    /// The [`Layout::Uniform`] columns, by number, until the batch is packed.
    uniform: Mutex<Vec<(usize, Buffers)>>,
}

impl Arena {
    pub(super) fn new(
        pool: Pool,
        rows: usize,
        columns: Vec<Buffers>,
        staging: Scratch,
    ) -> Result<Self, OutOfMemory> {
        let (claimed, staging) = (AtomicUsize::new(0), Mutex::new(Some(staging)));
        let mut arena = Self { pool, rows, claimed, columns, staging, uniform: Mutex::default() };
        let schema = arena.pool.schema();
        assert!(rows <= schema.rows);
        for (index, column) in schema.columns.iter().enumerate() {
            let used = column.fixed_bytes(Part::Values, rows).unwrap_or(0);
            let mut buffers = Buffers { used, ..Buffers::default() };
            if let Layout::Dense { shape, .. } = &column.layout {
                buffers.set_shape(column.leading(rows).chain(shape.iter().copied()));
            }
            for part in Part::ALL {
                let Some(len) = column.fixed_bytes(part, schema.rows) else { continue };
                let slab = arena.pool.free_lists().lease(index, part, len, false)?;
                if matches!(part, Part::Staged | Part::Shapes) {
                    // SAFETY: the slab has `len` bytes, and nobody else refers to it.
                    unsafe { slab.start().write_bytes(0, len) };
                }
                buffers.slabs[part as usize] = Some(slab);
            }
            if let Layout::Uniform { .. } = column.layout {
                let mut own = Buffers::default();
                own.slabs[Part::Values as usize] =
                    arena.pool.free_lists().lease_largest(index, None).ok();
                lock(&arena.uniform).push((index, own));
            } else if !matches!(column.layout, Layout::Dense { .. }) {
                buffers.slabs[Part::Values as usize] = arena.pool.free_lists().lease_ahead(index);
            }
            arena.columns.push(buffers);
        }
        Ok(arena)
    }

    /// All the rows of a dense column, back to back.
    pub fn dense_mut<T: Element>(&mut self, column: &str) -> Result<&mut [T]> {
        let index = self.pool.schema().find(column)?;
        let column = &self.pool.schema().columns[index];
        if !matches!(column.layout, Layout::Dense { dtype, .. } if dtype == T::DTYPE) {
            return Err(column.mismatch(format_args!("dense {}", T::DTYPE)));
        }
        let buffers = &self.columns[index];
        // SAFETY: the slab holds `used` bytes, and `&mut self` shuts out every other writer.
        let bytes = unsafe { slice::from_raw_parts_mut(buffers.start(Part::Values), buffers.used) };
        bytemuck::checked::try_cast_slice_mut::<u8, T>(bytes).map_err(Error::data)
    }

    /// Copies `array` into one row of a dense or ragged column.
    pub fn set_array(&mut self, column: &str, row: usize, array: Array<'_>) -> Result<()> {
        let given = ValueType::array(array.dtype(), array.shape());
        self.set(column, row, &given, array.shape(), array.bytes())
    }

    /// Copies `text` into one row of a text column.
    pub fn set_text(&mut self, column: &str, row: usize, text: &str) -> Result<()> {
        self.set(column, row, &ValueType::Text, &[], text.as_bytes())
    }

    /// Copies `bytes` into one row of a bytes column.
    pub fn set_bytes(&mut self, column: &str, row: usize, bytes: &[u8]) -> Result<()> {
        self.set(column, row, &ValueType::Bytes, &[], bytes)
    }

    /// Packs the staged rows, and gives the batch.
    pub fn finish(self) -> Result<Batch> {
        let mut batch = self.pack()?;
        batch.hand_out();
        Ok(batch)
    }

    pub(crate) fn pack(mut self) -> Result<Batch, OutOfMemory> {
        lock(&self.uniform).drain(..).for_each(|(index, buffers)| self.columns[index] = buffers);
        let columns = self.pool.schema().columns.iter().zip(&mut self.columns);
        for (index, (column, buffers)) in columns.enumerate() {
            let lease = |len: usize| self.pool.free_lists().lease(index, Part::Values, len, true);
            // SAFETY: owning the arena means that no `Rows` is left to write to it, and its staging
            // space is not reset before it is dropped.
            unsafe { packing::pack(column, buffers, self.rows, lease) }?;
        }
        Ok(Batch::new(self.pool.clone(), self.rows, std::mem::take(&mut self.columns)))
    }

    /// Fills a column that has one array for the whole batch.
    pub(crate) fn set_whole(&mut self, column: usize, array: Array<'_>) -> Result<(), OutOfMemory> {
        let (bytes, buffers) = (array.bytes(), &mut self.columns[column]);
        assert!(
            self.pool.schema().columns[column].layout == Layout::Whole { dtype: array.dtype() }
        );
        buffers.slabs[Part::Values as usize] = None;
        let slab = self.pool.free_lists().lease(column, Part::Values, bytes.len(), true)?;
        // SAFETY: the slab is fresh, and has room for the bytes.
        unsafe { slab.start().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        (buffers.slabs[Part::Values as usize], buffers.used) = (Some(slab), bytes.len());
        buffers.set_shape(array.shape().iter().copied());
        Ok(())
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    /// Hands the next rows, `most` at most, to one worker. No row is ever handed out twice.
    pub(crate) fn claim(&self, most: usize) -> Rows<'_> {
        let end = |start: usize| start.saturating_add(most).min(self.rows);
        let (Ok(start) | Err(start)) =
            self.claimed.fetch_update(Relaxed, Relaxed, |n| Some(end(n)));
        Rows { arena: self, range: start..end(start), block: &mut [] }
    }

    pub(crate) fn unclaimed(&self) -> usize {
        self.rows - self.claimed.load(Relaxed)
    }

    /// The values of a uniform column, if a row of that `shape` and `len` belongs there.
    fn uniform_values(&self, index: usize, shape: &[usize], len: usize) -> Result<*mut u8> {
        let (column, mut all) = (&self.pool.schema().columns[index], lock(&self.uniform));
        let (_, buffers) =
            all.iter_mut().find(|own| own.0 == index).expect("the column is uniform");
        // A batch's only row may be replaced by any other.
        if buffers.shape().is_empty() || column.slots(self.rows) == 1 {
            *buffers =
                Buffers { used: len.saturating_mul(column.slots(self.rows)), ..Buffers::default() };
            let slab = self.pool.free_lists().lease_largest(index, Some(buffers.used))?;
            buffers.slabs[Part::Values as usize] = Some(slab);
            buffers.set_shape(column.leading(self.rows).chain(shape.iter().copied()));
        }
        let others = &buffers.shape()[column.leading(self.rows).count()..];
        if others != shape {
            let cause = format!("its shape is {shape:?}, but another in its batch has {others:?}");
            return Err(Error::spec(cause).remedy(
                "The ShapeBatcher's expression must decide this column's shape. If a record has changed, make a new loader.",
            ));
        }
        Ok(buffers.start(Part::Values))
    }

    pub(super) fn clear(&mut self) {
        for buffers in self.columns.iter().filter(|buffers| buffers.used > 0) {
            // SAFETY: the slab holds `used` bytes, and `&mut self` shuts out every other writer.
            unsafe { buffers.start::<u8>(Part::Values).write_bytes(0, buffers.used) };
        }
    }

    fn set(
        &mut self,
        name: &str,
        row: usize,
        given: &ValueType,
        shape: &[usize],
        bytes: &[u8],
    ) -> Result<()> {
        let index = self.pool.schema().find(name)?;
        let column = &self.pool.schema().columns[index];
        let fits = match (column.value_type.tensor(), given) {
            (Some((dtype, extents)), ValueType::Array { dtype: given, .. }) => {
                dtype == *given && ValueType::shape_fits(&extents, shape)
            }
            _ => column.value_type == *given,
        };
        if !fits {
            return Err(column.mismatch(given));
        }
        if row >= self.rows {
            return Err(Error::spec(format!("there is no row {row} in {} rows", self.rows)));
        }
        // `&mut self` means that no other `Rows` exists.
        let mut rows = Rows { arena: self, range: row..row + 1, block: &mut [] };
        rows.place(index, 0, row, shape, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        self.pool.take_back(std::mem::take(&mut self.columns), lock(&self.staging).take());
    }
}

/// Exclusive access to some rows of an arena.
pub(crate) struct Rows<'a> {
    arena: &'a Arena,
    range: Range<usize>,
    /// Staging space that has been taken and not yet used.
    block: &'a mut [u8],
}

impl<'a> Rows<'a> {
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    /// The `len` bytes in which to put one value of that `shape`. A later call replaces it.
    #[inline(always)]
    pub fn place(
        &mut self,
        column: usize,
        view: usize,
        row: usize,
        shape: &[usize],
        len: usize,
    ) -> Result<&mut [u8]> {
        let (index, buffers, column) =
            (column, &self.arena.columns[column], &self.arena.pool.schema().columns[column]);
        assert!(self.range.contains(&row) && view < column.options.views.unwrap_or(1));
        let slot = view * self.arena.rows + row;
        match column.layout {
            Layout::Dense { row_bytes, .. } => {
                assert_eq!(len, row_bytes);
                let values = buffers.start::<u8>(Part::Values);
                // SAFETY: the slab holds every row, this row is ours alone, and the batch is not
                // published while a `Rows` borrows the arena.
                return Ok(unsafe { slice::from_raw_parts_mut(values.add(slot * len), len) });
            }
            Layout::Uniform { dtype } => {
                assert_eq!(Some(len), Array::bytes_for(dtype, shape));
                let values = self.arena.uniform_values(index, shape, len)?;
                // SAFETY: as above. The slab has `len` bytes for every row, since all have this shape,
                // and it is replaced only where this row is the only one.
                return Ok(unsafe { slice::from_raw_parts_mut(values.add(slot * len), len) });
            }
            Layout::Ragged { axes, .. } | Layout::Padded { axes, .. } => {
                assert_eq!(shape.len(), axes);
                let shapes = buffers.start::<i64>(Part::Shapes);
                // SAFETY: the slab holds `axes` numbers for every row, and this row is ours alone.
                let own = unsafe { slice::from_raw_parts_mut(shapes.add(slot * axes), axes) };
                own.iter_mut().zip(shape).for_each(|(own, &extent)| *own = extent as i64);
            }
            Layout::Strings { .. } => {}
            Layout::Whole { .. } => unreachable!("such a column has no rows"),
        }
        let bytes = self.stage(row, len)?;
        let staged = Staged { start: bytes.as_ptr(), len };
        // SAFETY: the slab holds a `Staged` for every row, and this row is ours alone.
        unsafe { buffers.start::<Staged>(Part::Staged).add(slot).write(staged) };
        Ok(bytes)
    }

    /// Staging space, aligned for any element. It is not cleared.
    #[inline]
    fn stage(&mut self, row: usize, len: usize) -> Result<&'a mut [u8], OutOfMemory> {
        let words = len.div_ceil(8);
        if self.block.len() / 8 < words {
            let staging = lock(&self.arena.staging);
            let staging = staging.as_ref().expect("only drop takes the staging space");
            let fresh = staging.words(words.max((self.range.end - row) * STAGING_PER_ROW / 8))?;
            // SAFETY: bump space never moves, and is not reset while the arena is borrowed.
            self.block =
                unsafe { slice::from_raw_parts_mut(fresh.as_mut_ptr().cast(), fresh.len() * 8) };
        }
        let (bytes, rest) = std::mem::take(&mut self.block).split_at_mut(words * 8);
        self.block = rest;
        Ok(&mut bytes[..len])
    }
}
