//! Memory that libraries take from the C allocator, counted against a memory limit.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use super::machine::page_size;
use super::{Budget, OutOfMemory, Reservation};

/// The most that a thread leaves with the allocator once it has been freed.
const MAX_RETAINED: usize = 4 << 20;
/// A loader's threads together leave no more than its limit divided by this.
const RETAINED_SHARE: u64 = 32;
const MIN_PIECE: usize = 32 << 10;

thread_local! {
    static BUDGET: RefCell<Option<Arc<Budget>>> = const { RefCell::new(None) };
    static PURGE_THRESHOLD: Cell<usize> = const { Cell::new(MAX_RETAINED) };
}

/// A claim for what a library is about to allocate. It must outlive that memory.
#[derive(Debug)]
pub(crate) struct HeapReservation {
    /// `None` on a thread that works for no loader, as when a dataset is opened.
    reservation: Option<Reservation>,
    bytes: usize,
}

impl HeapReservation {
    /// Makes this thread's [claims](Self::claim) count against `budget` from now on. `threads` is
    /// how many threads share that budget.
    pub fn serve(budget: &Arc<Budget>, threads: usize) {
        let share = budget.limit() / RETAINED_SHARE / threads as u64;
        PURGE_THRESHOLD.set((share as usize).clamp(MIN_PIECE, MAX_RETAINED));
        BUDGET.set(Some(Arc::clone(budget)));
    }

    /// The memory limit of the loader that this thread works for.
    #[cfg(feature = "remote")]
    pub fn limit() -> Option<u64> {
        BUDGET.with_borrow(|budget| Some(budget.as_ref()?.limit()))
    }

    /// Claims `bytes` from the loader that this thread works for.
    pub fn claim(bytes: usize) -> Result<Self, OutOfMemory> {
        BUDGET.with_borrow(|budget| match budget {
            Some(budget) => Self::within(budget, bytes),
            None => Ok(Self { reservation: None, bytes }),
        })
    }

    pub(super) fn within(budget: &Arc<Budget>, bytes: usize) -> Result<Self, OutOfMemory> {
        let mut reservation = Reservation::new(budget);
        reservation.resize(bytes)?;
        Ok(Self { reservation: Some(reservation), bytes })
    }

    /// Gives back all but `kept` bytes, once the rest has been freed.
    pub fn shrink(&mut self, kept: usize) {
        let Some(reservation) = self.reservation.as_mut().filter(|_| kept < self.bytes) else {
            return;
        };
        if self.bytes - kept >= PURGE_THRESHOLD.get() {
            purge(self.bytes - kept);
        }
        self.bytes = kept;
        reservation.resize(kept).ok();
    }
}

impl Drop for HeapReservation {
    fn drop(&mut self) {
        self.shrink(0);
    }
}

/// Returns to the system about `bytes` that this thread has just freed.
///
/// glibc keeps up to 64 MiB at the end of each thread's heap, where `malloc_trim` does not reach,
/// and its settings are the whole process's. So that memory is taken again, in pieces too small to
/// get mappings of their own, and their pages are given up.
fn purge(bytes: usize) {
    const PIECES: usize = 128;
    if !cfg!(all(target_os = "linux", target_env = "gnu")) {
        return;
    }
    let page = page_size();
    let size = (bytes / PIECES).clamp(MIN_PIECE, 1 << 20).next_multiple_of(page);
    let mut pieces = [const { Vec::<u8>::new() }; PIECES];
    for piece in pieces.iter_mut().take(bytes.div_ceil(size)) {
        if piece.try_reserve_exact(size).is_err() {
            break;
        }
        let start = piece.as_mut_ptr();
        let start = start.wrapping_add(start.align_offset(page));
        // SAFETY: these whole pages lie in the piece's spare room, which holds no value.
        unsafe { libc::madvise(start.cast(), size - page, libc::MADV_DONTNEED) };
    }
}
