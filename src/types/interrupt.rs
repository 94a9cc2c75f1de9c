//! Long work that can be told to stop: indexing at Ctrl-C, and downloads when a loader closes.

use std::cell::RefCell;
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

    /// What this thread heeds, for the threads that help it.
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
