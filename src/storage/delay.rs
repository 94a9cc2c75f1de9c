//! The time that a thread spends in storage.

use std::cell::Cell;
use std::thread::LocalKey;
use std::time::{Duration, Instant};

thread_local! {
    static ALL: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static FETCHING: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

#[derive(Clone, Copy)]
pub(crate) struct Delay {
    pub all: Duration,
    /// Without the waits for whole shards: the part that reading records ahead can hide.
    pub reading: Duration,
}

/// Counts `call` as time in storage. Calls within it are not counted again.
pub(crate) fn timed<T>(call: impl FnOnce() -> T) -> T {
    count(&ALL, call)
}

/// The same, for a call that brings a shard into the cache.
pub(super) fn timed_fetch<T>(call: impl FnOnce() -> T) -> T {
    timed(|| count(&FETCHING, call))
}

fn count<T>(total: &'static LocalKey<Cell<Duration>>, call: impl FnOnce() -> T) -> T {
    let (before, begun) = (total.get(), Instant::now());
    let outcome = call();
    total.set(before + begun.elapsed());
    outcome
}

/// This thread's time in storage since this was last called.
pub(crate) fn take_delay() -> Delay {
    let all = ALL.take();
    Delay { all, reading: all.saturating_sub(FETCHING.take()) }
}
