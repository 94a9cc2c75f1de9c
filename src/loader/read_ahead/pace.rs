//! How many readers hide the latency that is seen, and how far ahead they read.

use std::time::Duration;

use crate::sys::{Pages, open_file_limit};

/// Reading ahead begins once the workers have slept this long in storage, beyond an eighth of
/// their CPU time. One run counts for half of it at most, so a single hiccup starts nothing.
const PATIENCE: Duration = Duration::from_millis(10);
/// Below this latency, in seconds, handing a sample over costs more than it saves.
const LEAST_LATENCY: f64 = 10e-6;
/// The weight of the latest row in the running means.
const SMOOTHING: f64 = 1.0 / 64.0;
const ROWS_PER_READER: usize = 3;
/// What a row's scratch space takes besides its large buffers.
const ROW_OVERHEAD: usize = 72 << 10;

pub(super) struct Pace {
    /// How many may read at once. With 0, the workers read for themselves.
    pub readers: usize,
    /// Whether a worker has just had to wait while all of them were reading.
    pub has_fallen_behind: bool,
    /// Whether `io_threads` has chosen their number.
    is_fixed: bool,
    most_readers: usize,
    most_bytes: usize,
    workers: usize,
    slept: Duration,
    /// Running means for a row, in seconds: of a reader's sleep, and of a worker's CPU time.
    latency: f64,
    work: f64,
    /// The rows that have been read, and their bytes.
    rows: u64,
    bytes: u64,
}

impl Pace {
    pub fn new(io_threads: Option<usize>, workers: usize, memory_limit: u64) -> Self {
        Self {
            readers: io_threads.unwrap_or(0),
            has_fallen_behind: false,
            is_fixed: io_threads.is_some(),
            most_readers: (32 * workers).clamp(128, 512).min(open_file_limit() / 8),
            most_bytes: (memory_limit / 8).min((128 + 16 * workers as u64) << 20) as usize,
            workers,
            slept: Duration::ZERO,
            latency: 0.0,
            work: 0.0,
            rows: 0,
            bytes: 0,
        }
    }

    /// Notes a worker's run of rows, which took `cpu`, and in which it `slept` in storage.
    pub fn note_run(&mut self, rows: usize, cpu: Duration, slept: Duration) {
        let work = cpu.as_secs_f64() / rows as f64;
        self.work = if self.work == 0.0 { work } else { smoothed(self.work, work) };
        if self.readers == 0 {
            self.slept = (self.slept + slept.min(PATIENCE / 2)).saturating_sub(cpu / 8);
            if self.slept >= PATIENCE {
                (self.slept, self.latency) = (Duration::ZERO, slept.as_secs_f64() / rows as f64);
                self.adjust();
            }
        }
    }

    /// Notes a row that a reader has read.
    pub fn note_read(&mut self, bytes: usize, slept: Duration) {
        (self.rows, self.bytes) = (self.rows + 1, self.bytes + bytes as u64);
        self.latency = smoothed(self.latency, slept.as_secs_f64());
        self.adjust();
    }

    /// Takes half as many readers again as are needed, and keeps them through noise, so that memory
    /// stays flat. Busy cores add to the latency too, but more readers do not help with that.
    fn adjust(&mut self) {
        let (needed, now) =
            (self.workers as f64 * self.latency / self.work.max(1e-9), self.readers as f64);
        let is_short = self.readers == 0 || (self.has_fallen_behind && now < 1.2 * needed);
        if self.is_fixed {
        } else if self.latency < LEAST_LATENCY.max(self.work / 32.0) {
            self.readers = 0;
        } else if is_short || now > 8.0 * needed + 4.0 {
            self.readers = ((1.5 * needed) as usize).saturating_add(2).min(self.most_readers);
        }
        self.has_fallen_behind &= self.readers == now as usize && now < 1.2 * needed;
    }

    /// Makes do with the `started` threads, since the system gives no more.
    pub fn limit_to(&mut self, started: usize) {
        (self.readers, self.most_readers) = (started, started);
    }

    /// A buffer's size that holds nearly every row.
    pub fn usual_bytes(&self) -> usize {
        let mean = self.bytes / self.rows.max(1);
        Pages::size_for((2 * mean).next_power_of_two() as usize).unwrap_or(usize::MAX)
    }

    /// The most rows that are being read or wait for a worker.
    pub fn window(&self) -> usize {
        let wanted = ROWS_PER_READER * self.readers + 2 * super::MAX_RUN * self.workers;
        // Until the rows' size is known, few are read.
        let known = self.workers.saturating_add(2 * self.rows as usize);
        wanted.min(known).min(self.most_bytes / (self.usual_bytes() + ROW_OVERHEAD)).max(1)
    }
}

fn smoothed(mean: f64, latest: f64) -> f64 {
    mean + SMOOTHING * (latest - mean)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn the_readers_follow_the_latency_up_and_down() {
        let mut pace = Pace::new(None, 2, 1 << 30);
        for slept in [MS * 500].into_iter().chain([MS / 10; 1000]) {
            pace.note_run(1, MS, slept);
            assert_eq!(pace.readers, 0);
        }
        (0..3).for_each(|_| pace.note_run(1, MS, 6 * MS));
        assert!((12..=48).contains(&pace.readers));
        for (latency, fitting) in [(20 * MS, 40..=160), (MS, 2..=20), (Duration::ZERO, 0..=0)] {
            for _ in 0..1000 {
                pace.has_fallen_behind = true;
                pace.note_read(100_000, latency);
            }
            assert!(fitting.contains(&pace.readers), "{latency:?}: {}", pace.readers);
        }
    }

    #[test]
    fn a_chosen_number_stays_and_the_window_keeps_to_its_share_of_memory() {
        let mut pace = Pace::new(Some(50), 2, 64 << 20);
        (0..1000).for_each(|_| pace.note_read(1 << 19, Duration::ZERO));
        assert_eq!((pace.readers, pace.window()), (50, 7));
    }
}
