//! The batches in flight, which the consumer and the workers share under one lock.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::read_ahead::ReadAhead;
use crate::batch::{Arena, Batch};
use crate::batching::{BatchPlan, Position};
use crate::sys::Scratch;
use crate::types::Error;

/// What the workers need to fill one batch.
pub(super) struct Job {
    pub arena: Arena,
    pub batch: BatchPlan,
    /// Rows from here on need not be made: an earlier one has failed, or the batch is unwanted.
    pub rows_wanted: AtomicUsize,
}

/// A job that workers can share. The `Arc` is emptied and used again, so that no batch allocates.
pub(super) type SharedJob = Arc<Option<Job>>;

/// The errors in some rows, each with its row.
#[derive(Default)]
pub(super) struct RowErrors {
    pub skipped: Vec<(usize, Error)>,
    pub failure: Option<(usize, Error)>,
}

impl RowErrors {
    /// Keeps the failure of the first row, so that the error does not depend on timing.
    pub fn merge(&mut self, other: Self) {
        self.skipped.extend(other.skipped);
        let failures = self.failure.take().into_iter().chain(other.failure);
        self.failure = failures.min_by_key(|(row, _)| *row);
    }
}

/// A batch that is being made, or waits to be handed out.
pub(super) struct PendingBatch {
    pub id: u64,
    pub position: Position,
    /// Where the step after it begins.
    pub next: Position,
    pub own_rows: usize,
    /// `None` once every row is done.
    pub job: Option<SharedJob>,
    pub rows_left: usize,
    pub errors: RowErrors,
    pub outcome: Option<Result<Batch, Error>>,
}

pub(super) struct Queue {
    /// In the order in which they are handed out.
    pub pending: VecDeque<PendingBatch>,
    /// The id of the latest batch.
    pub launched: u64,
    pub spare_jobs: Vec<SharedJob>,
    /// The working space of workers that are not busy.
    pub scratches: Vec<Scratch>,
    /// The workers that are filling rows or packing a batch.
    pub busy: usize,
    pub sleeping: usize,
    /// The threads that wait for progress.
    pub waiting: usize,
    pub throttle: Throttle,
    pub ahead: ReadAhead,
}

impl Queue {
    pub fn new(depth: usize, workers: usize, ahead: ReadAhead) -> Self {
        Self {
            pending: VecDeque::with_capacity(depth + 1),
            launched: 0,
            spare_jobs: Vec::with_capacity(depth + 1),
            scratches: Vec::with_capacity(workers),
            busy: 0,
            sleeping: 0,
            waiting: 0,
            throttle: Throttle::new(depth, workers),
            ahead,
        }
    }

    /// The first batch with rows that no worker has, if one more worker may be busy.
    pub fn open_job(&self) -> Option<(u64, &SharedJob)> {
        let mut jobs =
            self.pending.iter().filter_map(|entry| Some((entry.id, entry.job.as_ref()?)));
        let open = jobs.find(|(_, job)| job.iter().any(|job| job.arena.unclaimed() > 0));
        open.filter(|_| self.busy < self.throttle.workers)
    }

    pub fn find(&mut self, id: u64) -> Option<&mut PendingBatch> {
        self.pending.iter_mut().find(|entry| entry.id == id)
    }

    /// Drops every batch. An arena goes back to the pool when its last worker has let go.
    pub fn cancel(&mut self) {
        self.ahead.clear();
        for job in self.pending.drain(..).filter_map(|entry| entry.job) {
            job.iter().for_each(|job| job.rows_wanted.store(0, Relaxed));
        }
    }
}

/// How much may go on at once. It is turned down when memory is short, and back up in time.
pub(super) struct Throttle {
    /// Batches that are made ahead.
    pub depth: usize,
    pub workers: usize,
    max_depth: usize,
    max_workers: usize,
    /// Batches since the last change, or `None` right after the throttle was turned down.
    since_change: Option<u32>,
}

impl Throttle {
    const BATCHES_BEFORE_RAISING: u32 = 8;

    fn new(depth: usize, workers: usize) -> Self {
        Self { depth, workers, max_depth: depth, max_workers: workers, since_change: Some(0) }
    }

    /// Gives up prefetch first, and then workers. False if there was nothing left to give up.
    pub fn lower(&mut self) -> bool {
        if self.since_change.take().is_some() {
            self.depth = 0;
        } else if self.workers > 1 {
            self.workers /= 2;
        } else {
            *self = Self::new(self.max_depth, self.max_workers);
            return false;
        }
        true
    }

    /// Whether the batch that found no memory is being made again.
    pub fn is_retrying(&self) -> bool {
        self.since_change.is_none()
    }

    /// Whether memory has been short of late.
    pub fn is_lowered(&self) -> bool {
        self.is_retrying() || self.depth < self.max_depth || self.workers < self.max_workers
    }

    /// Whether there is nothing left to give up, should the batch fail again.
    pub fn is_last_try(&self) -> bool {
        self.is_retrying() && self.workers == 1
    }

    /// Notes a batch that had the memory that it needed.
    pub fn raise(&mut self) {
        let since_change = (self.since_change.unwrap_or(0) + 1) % Self::BATCHES_BEFORE_RAISING;
        self.since_change = Some(since_change);
        if since_change == 0 && self.workers < self.max_workers {
            self.workers = (2 * self.workers).min(self.max_workers);
        } else if since_change == 0 {
            self.depth = (2 * self.depth).max(1).min(self.max_depth);
        }
    }
}
