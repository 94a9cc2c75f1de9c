//! The time that a thread spends in calls to storage.

use std::cell::Cell;
use std::time::{Duration, Instant};

thread_local! {
    static DELAY: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Counts `call` as time in storage. Calls within it are not counted again.
pub(crate) fn timed<T>(call: impl FnOnce() -> T) -> T {
    let (before, begun) = (DELAY.get(), Instant::now());
    let outcome = call();
    DELAY.set(before + begun.elapsed());
    outcome
}

/// This thread's time in storage since this was last called.
pub(crate) fn take_delay() -> Duration {
    DELAY.take()
}
