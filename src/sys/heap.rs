//! Memory that libraries take from the C allocator, counted against a memory limit.

use std::cell::RefCell;
use std::sync::Arc;

use super::{Budget, OutOfMemory, Reservation};

/// Less than this is left with the allocator once it has been freed.
const PURGED_FROM: usize = 4 << 20;

thread_local! {
    static SERVED: RefCell<Option<Arc<Budget>>> = const { RefCell::new(None) };
}

/// A claim for what a library is about to allocate. It must outlive that memory.
#[derive(Debug)]
pub(crate) struct Heap {
    /// `None` on a thread that works for no loader, as when a dataset is opened.
    reservation: Option<Reservation>,
    bytes: usize,
}

impl Heap {
    /// Makes this thread's [claims](Self::claim) count against `budget` from now on.
    pub fn serve(budget: &Arc<Budget>) {
        SERVED.set(Some(Arc::clone(budget)));
    }

    /// Claims `bytes` from the loader that this thread works for.
    pub fn claim(bytes: usize) -> Result<Self, OutOfMemory> {
        SERVED.with_borrow(|budget| match budget {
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
        if self.bytes - kept >= PURGED_FROM {
            purge(self.bytes - kept);
        }
        self.bytes = kept;
        reservation.resize(kept).ok();
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.shrink(0);
    }
}

/// Returns to the system about `bytes` that this thread has just freed.
///
/// glibc keeps up to 64 MiB at the end of each thread's heap, where `malloc_trim` does not reach,
/// and its settings are the whole process's. So that memory is taken again, in pieces too small to
/// be mapped apart, and their pages are given up.
fn purge(bytes: usize) {
    const PIECE: usize = 1 << 20;
    const MOST: usize = 128 << 20;
    if !cfg!(all(target_os = "linux", target_env = "gnu")) {
        return;
    }
    // SAFETY: `sysconf` has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let mut pieces = [const { Vec::<u8>::new() }; MOST / PIECE];
    for piece in pieces.iter_mut().take(bytes.div_ceil(PIECE)) {
        if piece.try_reserve_exact(PIECE).is_err() {
            break;
        }
        let start = piece.as_mut_ptr();
        let start = start.wrapping_add(start.align_offset(page));
        // SAFETY: these whole pages lie in the piece's spare room, which holds no value.
        unsafe { libc::madvise(start.cast(), PIECE - page, libc::MADV_DONTNEED) };
    }
}
