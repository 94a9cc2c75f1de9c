//! State that is made anew in a child of `fork`, since the parent's threads may hold its locks.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Once, OnceLock};

/// How many forks lie between the first process and this one. Reading it is cheaper than `getpid`.
static FORKS: AtomicU32 = AtomicU32::new(0);

extern "C" fn count_fork() {
    FORKS.fetch_add(1, Relaxed);
}

/// A number that is another in each child of `fork` that is made from now on.
#[inline]
pub(crate) fn forks() -> u32 {
    static COUNTING: Once = Once::new();
    COUNTING.call_once(|| {
        // SAFETY: the handler touches one atomic, which is allowed in a child of `fork`.
        unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
    });
    FORKS.load(Relaxed)
}

/// A value of which each process has its own.
pub(crate) struct PerProcess<T> {
    forks: u32,
    /// `None` only while it is dropped.
    value: Option<T>,
    child: OnceLock<Box<Self>>,
}

impl<T: Default> Default for PerProcess<T> {
    fn default() -> Self {
        Self { forks: forks(), value: Some(T::default()), child: OnceLock::new() }
    }
}

impl<T: Default> PerProcess<T> {
    pub fn get(&self) -> &T {
        match &self.value {
            Some(value) if self.forks == FORKS.load(Relaxed) => value,
            _ => self.child.get_or_init(Box::default).get(),
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        // A parent's thread may have been halfway through changing it.
        std::mem::forget(self.value.take_if(|_| self.forks != FORKS.load(Relaxed)));
    }
}
