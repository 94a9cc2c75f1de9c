//! How many readers hide the latency that is seen, and how far ahead they read.

use std::time::Duration;

use crate::sys::open_file_limit;

/// Reading ahead begins once the workers have slept this long in storage, beyond an eighth of
/// their CPU time, and in so many runs. A few sleeps also come from the kernel's own locks.
const PATIENCE: Duration = Duration::from_millis(10);
const SLEEPING_RUNS: u32 = 16;
/// Below this latency, in seconds, handing a sample over costs more than it saves.
const LEAST_LATENCY: f64 = 10e-6;
/// The weight of the latest row in the running means.
const SMOOTHING: f64 = 1.0 / 64.0;
/// The smallest `usual_bytes`.
const LEAST_BUFFER: usize = 4 << 10;
/// The window has this many rows for each reader, besides those for the workers.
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
    sleeping_runs: u32,
    /// Running means for a row, in seconds: of a reader's sleep, and of a worker's CPU time.
    latency: f64,
    work: f64,
    /// The rows that have been read.
    rows: u64,
    /// Running means of a row's bytes: as they are, and with outsized rows counted as less.
    bytes: f64,
    capped_bytes: f64,
    /// A buffer's size that holds nearly every row.
    pub usual_bytes: usize,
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
            sleeping_runs: 0,
            latency: 0.0,
            work: 0.0,
            rows: 0,
            bytes: 0.0,
            capped_bytes: 0.0,
            usual_bytes: 0,
        }
    }

    /// Notes a worker's run of rows, which took `cpu`, and in which it `slept` in storage.
    pub fn note_run(&mut self, rows: usize, cpu: Duration, slept: Duration) {
        let work = cpu.as_secs_f64() / rows as f64;
        self.work = if self.work == 0.0 { work } else { smoothed(self.work, work) };
        if self.readers == 0 {
            self.slept = (self.slept + slept).saturating_sub(cpu / 8).min(2 * PATIENCE);
            self.sleeping_runs += u32::from(!slept.is_zero());
            if self.slept.is_zero() {
                self.sleeping_runs = 0;
            } else if self.slept >= PATIENCE && self.sleeping_runs >= SLEEPING_RUNS {
                (self.slept, self.sleeping_runs) = (Duration::ZERO, 0);
                self.latency = slept.as_secs_f64() / rows as f64;
                self.adjust();
            }
        }
    }

    /// Notes a row that a reader has read.
    pub fn note_read(&mut self, bytes: usize, slept: Duration) {
        self.rows += 1;
        let weight = SMOOTHING.max(1.0 / self.rows as f64);
        let capped = if self.rows == 1 { bytes } else { bytes.min(2 * self.usual_bytes) };
        self.bytes += weight * (bytes as f64 - self.bytes);
        self.capped_bytes += weight * (capped as f64 - self.capped_bytes);
        let mean = self.capped_bytes as usize;
        if !(3 * mean / 2..=8 * mean).contains(&self.usual_bytes) || self.rows == 1 {
            self.usual_bytes = (2 * mean).max(LEAST_BUFFER).next_power_of_two();
        }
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
            // The number that `io_threads` chose stays.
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

    /// The most rows that are being read or wait for a worker.
    pub fn window(&self) -> usize {
        let wanted = ROWS_PER_READER * self.readers + 2 * super::MAX_RUN * self.workers;
        // Until the rows' size is known, few are read.
        let known = self.workers.saturating_add(2 * self.rows as usize);
        let row = self.usual_bytes.max(self.bytes as usize) + ROW_OVERHEAD;
        wanted.min(known).min(self.most_bytes / row).max(1)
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
        for slept in [MS * 500; 8].into_iter().chain([Duration::ZERO; 200]).chain([MS / 10; 1000]) {
            pace.note_run(1, MS, slept);
            assert_eq!(pace.readers, 0);
        }
        (0..16).for_each(|_| pace.note_run(1, MS, 6 * MS));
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

    #[test]
    fn buffers_follow_the_usual_record_and_not_an_outsized_one() {
        let mut pace = Pace::new(Some(4), 2, 1 << 30);
        for (bytes, rows, usual) in
            [(100_000, 99, 256 << 10), (50 << 20, 1, 256 << 10), (9, 999, 4096)]
        {
            (0..rows).for_each(|_| pace.note_read(bytes, MS));
            assert_eq!(pace.usual_bytes, usual);
        }
    }
}
