//! A finished batch, and its buffers as tensors that borrow from it or outlive it.

use std::slice;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::arena::Buffers;
use super::pool::HeldCount;
use super::slab::Slab;
use super::{ColumnView, Layout, MOST_AXES, Part, Pool, Schema};
use crate::types::{DType, Result, lock};

/// Smaller buffers are copied when they are kept, so that keeping one costs about its bytes.
const COPIED_BELOW: usize = 64 << 10;
/// What DLPack asks of a buffer's address.
const ALIGNMENT: usize = 256;

/// Typed columns in flat buffers. Dropping a batch returns its memory to the pool.
///
/// It stays valid for as long as it is kept, on any thread, even after its loader is gone.
#[derive(Debug)]
pub struct Batch {
    pool: Pool,
    rows: usize,
    columns: Vec<Buffers>,
    hold: Mutex<HeldState>,
    serial: u64,
}

/// Counts the batch as held by the user. The count moves to the heap only when a buffer that outlives
/// the batch has to share it.
#[derive(Debug, Default)]
struct HeldState {
    alone: Option<HeldCount>,
    shared: Option<Arc<HeldCount>>,
}

/// One buffer of a batch, described as a tensor.
#[derive(Clone, Copy)]
pub(crate) struct Tensor {
    pub start: *mut u8,
    pub dtype: DType,
    pub axes: usize,
    pub shape: [i64; MOST_AXES],
    /// In elements.
    pub strides: [i64; MOST_AXES],
}

impl Tensor {
    /// A contiguous tensor. If it is `channels_last`, its last axes `[C, H, W]` lie as `[H, W, C]`.
    pub fn new(start: *mut u8, dtype: DType, extents: &[usize], channels_last: bool) -> Self {
        let (mut shape, mut strides) = ([0; MOST_AXES], [0; MOST_AXES]);
        let axes = shape.iter_mut().zip(extents).map(|(own, &extent)| *own = extent as i64).count();
        let mut stride = 1i64;
        for step in 0..axes {
            let axis = axes - 1 - if channels_last && step < 3 { [2, 0, 1][step] } else { step };
            strides[axis] = stride;
            stride = stride.saturating_mul(shape[axis].max(1));
        }
        Self { start, dtype, axes, shape, strides }
    }
}

/// What keeps a buffer valid without its batch.
pub(crate) struct BufferGuard {
    _copy: Vec<u8>,
    _share: Option<(Slab, Option<Arc<HeldCount>>)>,
}

impl Batch {
    pub(super) fn new(pool: Pool, rows: usize, columns: Vec<Buffers>) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(1);
        Self { pool, rows, columns, hold: Mutex::default(), serial: MADE.fetch_add(1, Relaxed) }
    }

    /// The same batch again, in the same slabs.
    pub(crate) fn share(&self) -> Self {
        let (pool, columns) = (self.pool.clone(), self.columns.clone());
        Self { pool, columns, hold: Mutex::default(), ..*self }
    }

    /// A number that only this batch and its [clones](Self::share) have.
    pub(crate) fn serial(&self) -> u64 {
        self.serial
    }

    /// The number of samples.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// One column, as [`Dense`](super::Dense), [`Ragged`](super::Ragged) or
    /// [`Strings`](super::Strings). A [`Reader`](super::Reader) checks names and types only once.
    pub fn column<'a, V: ColumnView<'a>>(&'a self, name: &str) -> Result<V> {
        V::read(self, V::find(self.schema(), name)?)
    }

    /// From here on, the batch counts as held by the user.
    pub(crate) fn hand_out(&mut self) {
        lock(&self.hold).alone = Some(HeldCount::new(&self.pool));
    }

    pub(crate) fn schema(&self) -> &Arc<Schema> {
        self.pool.schema()
    }

    pub(super) fn bytes(&self, column: usize, part: Part) -> &[u8] {
        let (start, len) = (self.columns[column].start(part), self.size(column, part));
        // SAFETY: the slab holds that many bytes, and lives as long as the batch. Nothing writes to
        // a finished batch, except C or Python code that keeps a buffer, and that has no Rust view of it.
        unsafe { slice::from_raw_parts(start, len) }
    }

    /// The shape of a dense column.
    pub(super) fn shape(&self, column: usize) -> &[usize] {
        self.columns[column].shape()
    }

    /// The shape and the bytes of one view of one sample, in a column that has a value for each.
    pub(crate) fn sample(&self, column: usize, view: usize, row: usize) -> (Vec<usize>, &[u8]) {
        let (described, values) =
            (&self.schema().columns[column], self.bytes(column, Part::Values));
        let size = described.dtype().size();
        if described.layout.is_dense() {
            let shape = &self.shape(column)[described.leading(self.rows).count()..];
            let len = shape.iter().product::<usize>() * size;
            return (shape.to_vec(), &values[(view * self.rows + row) * len..][..len]);
        }
        let words = |part| bytemuck::cast_slice::<_, i64>(self.bytes(column, part));
        let shape = match described.layout {
            Layout::Ragged { axes, .. } => &words(Part::Shapes)[row * axes..][..axes],
            _ => &[],
        };
        let [start, end] = [row, row + 1].map(|at| words(Part::Offsets)[at] as usize * size);
        (shape.iter().map(|&extent| extent as usize).collect(), &values[start..end])
    }

    /// Describes a buffer, if the column's layout has it. It is valid for as long as the batch.
    pub(crate) fn tensor(&self, index: usize, part: Part) -> Option<Tensor> {
        let (column, buffers) = (&self.schema().columns[index], &self.columns[index]);
        let start = buffers.slabs[part as usize].as_ref()?.start();
        if column.layout.is_dense() {
            let channels_last = column.options.channels_last;
            return Some(Tensor::new(start, column.dtype(), buffers.shape(), channels_last));
        }
        let (dtype, shape): (_, &[usize]) = match (&column.layout, part) {
            (_, Part::Values) => (column.dtype(), &[buffers.used / column.dtype().size()]),
            (Layout::Ragged { axes, .. }, Part::Shapes) => (DType::I64, &[self.rows, *axes]),
            _ => (DType::I64, &[self.rows + 1]),
        };
        Some(Tensor::new(start, dtype, shape, false))
    }

    /// Describes a buffer that stays valid, and is never reused, until the [`BufferGuard`] is dropped.
    pub(crate) fn keep(&self, column: usize, part: Part) -> Option<(Tensor, BufferGuard)> {
        let mut tensor = self.tensor(column, part)?;
        if self.size(column, part) >= COPIED_BELOW {
            let slab = self.columns[column].slabs[part as usize].clone()?;
            let holder = &mut *lock(&self.hold);
            holder.shared = holder.shared.take().or_else(|| holder.alone.take().map(Arc::new));
            let hold = holder.shared.clone();
            return Some((tensor, BufferGuard { _copy: Vec::new(), _share: Some((slab, hold)) }));
        }
        // Aligned by hand, since glibc's aligned allocations fragment its heap.
        let bytes = self.bytes(column, part);
        let mut copy = Vec::<u8>::with_capacity(bytes.len() + ALIGNMENT);
        let gap = copy.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        copy.resize(gap, 0);
        copy.extend_from_slice(bytes);
        tensor.start = copy.as_mut_ptr().wrapping_add(gap);
        Some((tensor, BufferGuard { _copy: copy, _share: None }))
    }

    fn size(&self, column: usize, part: Part) -> usize {
        let fixed = self.schema().columns[column].fixed_bytes(part, self.rows);
        fixed.unwrap_or(self.columns[column].used)
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.pool.take_back(std::mem::take(&mut self.columns), None);
    }
}
