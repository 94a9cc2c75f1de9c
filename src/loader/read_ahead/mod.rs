//! Reading records ahead of the workers, on I/O threads, where storage is slow.
//!
//! Workers claim rows in the run's order, and so do readers, a window ahead of them. A worker
//! claims only rows that have been read. All of this is under the queue's lock.

mod pace;
mod reader;

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use pace::Pace;
pub(super) use reader::wake_reader;

use super::queue::Job;
use crate::batching::{BatchPlan, Batcher, Position};
use crate::plan::Settings;
use crate::storage::Reads;

/// The most rows that a worker claims at once, while they are read ahead.
const MAX_RUN: usize = 8;

pub(super) struct ReadAhead {
    pace: Pace,
    /// From the first row that no worker has claimed, up to the cursor.
    window: VecDeque<Row>,
    /// How many rows have left the window, which numbers those in it.
    passed: u64,
    /// The next row to be read.
    cursor: Option<(Arc<BatchPlan>, usize)>,
    reach: Reach,
    /// Those that the workers have done with. Readers empty and use them in turn, so that none
    /// stays outsized.
    spares: VecDeque<Reads>,
    pub threads: Vec<JoinHandle<()>>,
    /// The readers that are running, and those of them that are reading a row or asleep.
    running: usize,
    pub reading: usize,
    sleeping: usize,
}

struct Row {
    place: (Position, usize),
    /// `None` until it has been read.
    reads: Option<Reads>,
}

/// How far reading may go on from the batch that the workers are at.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Batch,
    Epoch,
    Anywhere,
}

impl ReadAhead {
    pub fn new(settings: &Settings, workers: usize, memory_limit: u64) -> Self {
        Self {
            pace: Pace::new(settings.io_threads, workers, memory_limit),
            window: VecDeque::new(),
            passed: 0,
            cursor: None,
            reach: if settings.prefetch == 0 { Reach::Batch } else { Reach::Anywhere },
            spares: VecDeque::new(),
            threads: Vec::new(),
            running: 0,
            reading: 0,
            sleeping: 0,
        }
    }

    /// How many threads may read at once.
    pub fn readers(&self) -> usize {
        self.pace.readers
    }

    pub fn keep_within_epoch(&mut self) {
        self.reach = self.reach.min(Reach::Epoch);
    }

    /// Whether the workers' next row is still being read.
    pub fn holds_workers_up(&self) -> bool {
        self.window.front().is_some_and(|row| row.reads.is_none())
    }

    /// Moves what has been read for the next rows of `job` to `taken`, for up to `most` rows.
    pub fn take(&mut self, job: &Job, batcher: &dyn Batcher, most: usize, taken: &mut Vec<Reads>) {
        let (position, first) = (job.batch.position, job.batch.rows() - job.arena.unclaimed());
        let cursor = self.cursor.as_ref().map(|(batch, row)| (batch.position, *row));
        if self.window.front().map(|row| row.place).or(cursor) != Some((position, first)) {
            self.forget_rows();
            self.cursor = Some((Arc::new(batcher.plan(position)), first));
        }
        let is_ready = |row: &mut Row| row.place.0 == position && row.reads.is_some();
        while taken.len() < most.min(MAX_RUN).min(job.arena.unclaimed())
            && let Some(row) = self.window.pop_front_if(is_ready)
        {
            self.passed += 1;
            taken.extend(row.reads);
        }
        self.pace.has_fallen_behind |= taken.is_empty() && self.reading >= self.pace.readers;
    }

    /// Notes a worker's run of `rows`, and takes back the buffers that it has `used`.
    pub fn note_run(&mut self, rows: usize, [cpu, slept]: [Duration; 2], used: &mut Vec<Reads>) {
        self.pace.note_run(rows, cpu, slept);
        self.spares.extend(used.drain(..).filter(|_| self.cursor.is_some()));
    }

    /// Drops all that has been read, and frees its memory.
    pub fn clear(&mut self) {
        self.forget_rows();
        self.spares.clear();
    }

    fn forget_rows(&mut self) {
        self.passed += self.window.len() as u64;
        self.window.clear();
        self.cursor = None;
    }

    fn has_work(&self) -> bool {
        self.cursor.as_ref().is_some_and(|(batch, row)| *row < batch.rows())
            && self.reading < self.pace.readers
            && self.window.len() < self.pace.window()
    }

    /// Whether another reader is worth waking. Those that are awake top the window up, and so go
    /// from row to row without a sleep between.
    fn needs_help(&self) -> bool {
        self.has_work() && self.window.len() < self.pace.window() - self.pace.window() / 3
    }

    /// Gives a reader the next row, and its number.
    fn claim(&mut self, batcher: &dyn Batcher) -> Option<(Arc<BatchPlan>, usize, u64)> {
        let has_work = self.has_work();
        let (batch, row) = self.cursor.take_if(|_| has_work)?;
        let (position, next) = (batch.position, batch.next);
        let reach = if next.epoch == position.epoch { Reach::Epoch } else { Reach::Anywhere };
        let goes_on = row + 1 == batch.rows() && self.reach >= reach && batcher.has_step(next);
        self.cursor = Some(match goes_on {
            true => (Arc::new(batcher.plan(next)), 0),
            false => (Arc::clone(&batch), row + 1),
        });
        self.window.push_back(Row { place: (position, row), reads: None });
        self.reading += 1;
        Some((batch, row, self.passed + self.window.len() as u64 - 1))
    }

    /// Hands in the row of that `number`, unless it has been dropped meanwhile.
    fn deliver(&mut self, number: u64, reads: Reads) {
        self.reading -= 1;
        let place = number.checked_sub(self.passed);
        if let Some(row) = place.and_then(|place| self.window.get_mut(place as usize)) {
            row.reads = Some(reads);
        }
    }
}
