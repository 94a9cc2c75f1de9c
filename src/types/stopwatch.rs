//! Where a worker's time goes.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A stage of making a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Read,
    Decode,
    Transform,
    Pack,
}

/// Splits elapsed time among the stages. While stopped it reads no clock, which tiny records need.
#[derive(Debug, Default)]
pub(crate) struct Stopwatch {
    running: Cell<Option<(Stage, Instant)>>,
    laps: [Cell<Duration>; 4],
}

impl Stopwatch {
    pub fn start(&self) {
        self.running.set(Some((Stage::Read, Instant::now())));
    }

    /// Charges the time from now on to `stage`.
    #[inline]
    pub fn enter(&self, stage: Stage) {
        if self.running.get().is_some_and(|(last, _)| last != stage) {
            self.lap(stage);
        }
    }

    #[inline]
    fn lap(&self, stage: Stage) {
        if let Some((last, since)) = self.running.get() {
            let (now, lap) = (Instant::now(), &self.laps[last as usize]);
            lap.set(lap.get() + (now - since));
            self.running.set(Some((stage, now)));
        }
    }

    #[inline]
    pub fn stop(&self) {
        self.lap(Stage::Read);
        self.running.set(None);
    }

    /// The time of each stage, by its number, since this was last called.
    pub fn take(&self) -> [Duration; 4] {
        self.laps.each_ref().map(Cell::take)
    }
}
