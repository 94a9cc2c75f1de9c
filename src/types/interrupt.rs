//! Long work that can be told to stop: indexing at Ctrl-C, and downloads when a loader closes.

use std::cell::RefCell;
use std::ops::Range;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use super::{Error, ErrorKind, Result};

thread_local! {
    static HEEDED: RefCell<Interrupt> = const { RefCell::new(Interrupt(None)) };
}

/// A flag that stops the long work of the threads that heed it.
#[derive(Clone, Debug)]
pub(crate) struct Interrupt(Option<Arc<AtomicBool>>);

impl Interrupt {
    /// How long a wait may last before it looks at the flag.
    pub const TICK: Duration = Duration::from_millis(50);

    pub fn new() -> Self {
        Self(Some(Arc::default()))
    }

    /// Does `work` for each number on a thread of its own, which heeds what this one does.
    pub fn share<T: Send>(numbers: Range<usize>, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
        let heeded = Self::current();
        let work = &|number| {
            heeded.heed();
            work(number)
        };
        thread::scope(|scope| {
            let threads: Vec<_> = numbers.map(|number| scope.spawn(move || work(number))).collect();
            let joined = threads.into_iter().map(|thread| thread.join());
            joined.map(|done| done.unwrap_or_else(|panic| resume_unwind(panic))).collect()
        })
    }

    /// The one that this thread heeds.
    pub fn current() -> Self {
        HEEDED.with_borrow(Self::clone)
    }

    /// Makes this thread heed it from now on.
    pub fn heed(&self) {
        HEEDED.set(self.clone());
    }

    pub fn raise(&self) {
        self.0.iter().for_each(|flag| flag.store(true, Relaxed));
    }

    /// Fails once this thread has been told to stop.
    pub fn check() -> Result<()> {
        match HEEDED.with_borrow(|heeded| heeded.0.iter().any(|flag| flag.load(Relaxed))) {
            true => Err(Error::new(ErrorKind::Usage, "the work was interrupted")),
            false => Ok(()),
        }
    }

    /// Sleeps, unless this thread is told to stop.
    pub fn sleep(time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            Self::check()?;
            thread::sleep(left.min(Self::TICK));
        }
        Ok(())
    }
}
