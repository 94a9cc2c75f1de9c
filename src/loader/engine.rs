//! The consumer's side of prefetching: launching batches in order, and collecting them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::cache_budget::shard_cache_budget;
use super::fetcher::Fetcher;
use super::order::Order;
use super::queue::{Job, PendingBatch, Queue, RowErrors};
use super::read_ahead::ReadAhead;
use super::stats::{Clocks, Progress};
use super::threads::Threads;
use super::{Stats, siblings, worker};
use crate::batch::{Batch, Pool, Schema};
use crate::batching::{Batcher, Position, Ranks};
use crate::plan::{Plan, Settings, Spec, StepsAhead};
use crate::source::Grouping;
use crate::sys::{self, Hooks, Interpreter, OutOfMemory};
use crate::types::{ByteSize, Error, ErrorKind, Interrupt, Result, lock};

/// All that the consumer and the workers share.
pub(super) struct Shared {
    pub plan: Plan,
    pub steps_ahead: Option<StepsAhead>,
    pub pool: Pool,
    pub batcher: Arc<dyn Batcher>,
    pub shards: Arc<Grouping>,
    pub settings: Settings,
    pub queue: Mutex<Queue>,
    /// Wakes a worker.
    pub work: Condvar,
    /// Wakes a reader.
    pub reading: Condvar,
    /// Wakes the consumer.
    pub progress: Condvar,
    pub closed: AtomicBool,
    /// Stops downloads when the loader is closed.
    pub interrupt: Interrupt,
    pub clocks: Clocks,
    pub interpreter: Option<Arc<dyn Interpreter>>,
}

impl Shared {
    /// Waits until a batch has finished or the workers have gone idle. It may also wake early.
    pub fn wait<'q>(
        &self,
        mut queue: MutexGuard<'q, Queue>,
        deadline: Option<Instant>,
    ) -> MutexGuard<'q, Queue> {
        let time =
            deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
        queue.waiting += 1;
        queue = self.progress.wait_timeout(queue, time).unwrap_or_else(PoisonError::into_inner).0;
        queue.waiting -= 1;
        queue
    }
}

/// A batch that is ready to be handed out.
pub(super) struct Finished {
    pub batch: Batch,
    /// The errors of the records that others stood in for.
    pub skipped: Vec<Error>,
    /// Where the step after it begins.
    pub next: Position,
    /// Its rows before any padding.
    pub own_rows: usize,
}

pub(super) struct Engine {
    pub shared: Arc<Shared>,
    pub ranks: Ranks,
    pub order: Order,
    threads: Threads,
    fetcher: Option<Fetcher>,
    memory_planned: u64,
    /// Whether a sample may depend on more than its position in the epoch, as Python code's may.
    is_impure: AtomicBool,
}

impl Engine {
    pub fn new(spec: &Spec, hooks: Option<Arc<dyn Hooks>>) -> Result<Self> {
        let (ranks, shards) = (spec.settings.ranks()?, Arc::new(Grouping::new(spec.data.clone())));
        let (settings, budget) = (spec.settings.clone(), spec.settings.budget());
        let plan = Plan::new(spec, &budget)?;
        let order = Order::new(spec, &shards, ranks, &budget)?;
        let (batcher, rows) = (Arc::clone(&order.batcher), order.batcher.most_rows());
        let schema = Schema::new(plan.columns(), rows)?;
        let (batch, limit) = (schema.fixed_bytes(), budget.limit());
        if batch > limit {
            let (batch, limit) = (ByteSize(batch), ByteSize(limit));
            let cause = format!("one batch of {rows} needs {batch}, but memory_limit is {limit}");
            return Err(Error::new(ErrorKind::MemoryLimit, cause)
                .remedy("Raise memory_limit, or lower batch_size."));
        }

        // However small the batches, each worker has one sample to do and one waiting.
        let waiting = spec.interpreter.as_ref().map_or(0, |python| python.waiting_threads());
        let workers = settings.threads() + waiting;
        let depth = match settings.prefetch {
            0 => 0,
            asked => asked.max((2 * workers).div_ceil(settings.batch_size)),
        };
        // Besides those, the user has the batch that is in use and, for a moment, the one before.
        let arenas = depth + 2;
        let memory_planned = batch * (arenas as u64).min(limit / batch.max(1));
        let streamed = shards.sharding().filter(|all| all.is_streamed() && plan.reads_records());
        let cache_budget =
            streamed.map(|_| shard_cache_budget(spec, &order, &shards, ranks)).transpose()?;
        let ahead = ReadAhead::new(&settings, workers, limit);
        let shared = Arc::new(Shared {
            steps_ahead: plan.steps_ahead(),
            plan,
            pool: Pool::within(schema, arenas, budget, hooks.clone()),
            batcher,
            shards,
            settings,
            queue: Mutex::new(Queue::new(depth, workers, ahead)),
            work: Condvar::new(),
            reading: Condvar::new(),
            progress: Condvar::new(),
            closed: AtomicBool::new(false),
            interrupt: Interrupt::new(),
            clocks: Clocks::default(),
            interpreter: spec.interpreter.clone(),
        });
        if shared.settings.memory_limit.is_none() {
            siblings::register(&shared);
        }
        let for_workers = Arc::clone(&shared);
        let threads = Threads::start(workers, hooks, move || worker::serve(&for_workers))?;
        let mut engine = Self {
            shared,
            threads,
            fetcher: None,
            ranks,
            order,
            memory_planned,
            is_impure: false.into(),
        };
        // The steps in flight need their shards, and so does one round of the lanes.
        let round = spec.lanes().unwrap_or(0) / ranks.world_size / spec.settings.batch_size as u64;
        let start = |bytes| Fetcher::start(&engine.shared, depth as u64, round, bytes);
        engine.fetcher = cache_budget.map(start).transpose()?;
        Ok(engine)
    }

    pub fn pool(&self) -> &Pool {
        &self.shared.pool
    }

    pub fn check_open(&self) -> Result<()> {
        if self.shared.closed.load(Relaxed) {
            let closed = Error::new(ErrorKind::Usage, "the loader is closed");
            return Err(closed.remedy("Make a new one."));
        }
        Ok(())
    }

    /// Keeps prefetching within the epoch, since what impure code reads may change at its end.
    pub fn mark_impure(&self) {
        self.is_impure.store(true, Relaxed);
        lock(&self.shared.queue).ahead.keep_within_epoch();
    }

    /// Returns to the system the memory that no batch and no thread is using.
    pub fn release_spares(&self) {
        lock(&self.shared.queue).scratches.clear();
        self.pool().release_spares();
    }

    /// Drops the batches that impure code has made ahead.
    pub fn expire_prefetched(&self) {
        if self.is_impure.load(Relaxed) {
            lock(&self.shared.queue).cancel();
        }
    }

    /// The batch at `position`, or `None` at the deadline.
    pub fn fetch(&self, position: Position, deadline: Option<Instant>) -> Result<Option<Finished>> {
        self.check_open()?;
        self.fetcher.iter().for_each(|fetcher| fetcher.follow(position));
        let mut queue = lock(&self.shared.queue);
        if queue.pending.front().is_some_and(|entry| entry.position != position) {
            queue.cancel();
        }
        loop {
            self.check_open()?;
            let outcome =
                if self.is_draining(&queue) { None } else { self.collect(&mut queue, position) };
            match outcome {
                None if deadline.is_some_and(|deadline| Instant::now() >= deadline) => {
                    return Ok(None);
                }
                None => queue = self.shared.wait(queue, deadline),
                Some(Err(error)) if error.kind() == ErrorKind::MemoryLimit => {
                    queue.cancel();
                    let retrying = queue.throttle.lower();
                    self.fetcher.iter().for_each(|fetcher| fetcher.pause(retrying));
                    if !retrying {
                        return Err(self.out_of_memory(error));
                    }
                    drop(queue);
                    siblings::release_memory(&self.shared);
                    queue = lock(&self.shared.queue);
                }
                Some(outcome) => {
                    self.fetcher.iter().for_each(|fetcher| fetcher.pause(false));
                    queue.throttle.raise();
                    let (finished, depth) = (outcome?, queue.throttle.depth);
                    // A batch that finds no memory now is launched when its turn comes.
                    self.launch(&mut queue, finished.next, position.epoch, depth).ok();
                    return Ok(Some(finished));
                }
            }
        }
    }

    pub fn peek(&self) -> Option<Batch> {
        let queue = lock(&self.shared.queue);
        queue.pending.front()?.outcome.as_ref()?.as_ref().ok().map(Batch::share)
    }

    /// Waits until [`fetch`](Self::fetch) may have something, without taking it.
    pub fn wait(&self, time: Duration) {
        let queue = lock(&self.shared.queue);
        let pending = queue.pending.front().is_some_and(|first| first.outcome.is_none());
        if pending || self.is_draining(&queue) {
            drop(self.shared.wait(queue, Some(Instant::now() + time)));
        }
    }

    pub fn stats(&self, progress: Progress, skipped: u64) -> Stats {
        let (clocks, budget) = (&self.shared.clocks, self.pool().budget());
        Stats {
            samples: progress.samples,
            skipped,
            bottleneck: clocks.bottleneck(progress),
            seconds_elapsed: progress.elapsed.as_secs_f64(),
            seconds_waited: progress.waited.as_secs_f64(),
            seconds_waited_for_storage: clocks.storage_seconds(),
            cpu_seconds: clocks.cpu_seconds(),
            threads: self.threads.count,
            io_threads: self.readers(),
            memory_planned: self.memory_planned,
            memory_in_use: budget.used(),
            memory_limit: budget.limit(),
            batches_held: self.pool().held(),
        }
    }

    fn readers(&self) -> usize {
        let reads = self.shared.steps_ahead.is_some() && !self.pool().forked();
        if reads { lock(&self.shared.queue).ahead.readers() } else { 0 }
    }

    /// Tells the workers to stop, without waiting for them.
    pub fn stop(&self) {
        if self.pool().forked() {
            return;
        }
        let mut queue = lock(&self.shared.queue);
        self.shared.closed.store(true, Relaxed);
        self.shared.interrupt.raise();
        self.fetcher.iter().for_each(Fetcher::stop);
        self.pool().close();
        queue.cancel();
        queue.scratches.clear();
        self.shared.work.notify_all();
        self.shared.reading.notify_all();
        self.shared.progress.notify_all();
    }

    pub fn would_wait(&self) -> bool {
        let is_busy = |queue: &Queue| queue.busy + queue.ahead.reading > 0;
        !self.pool().forked() && !Threads::is_worker() && is_busy(&lock(&self.shared.queue))
    }

    pub fn close(&self) {
        self.stop();
        if !self.pool().forked() && self.threads.join() {
            let readers = std::mem::take(&mut lock(&self.shared.queue).ahead.threads);
            readers.into_iter().for_each(|reader| drop(reader.join()));
            self.fetcher.iter().for_each(Fetcher::join);
            sys::trim_heap();
        }
    }

    /// Whether cancelled work has yet to let go of its memory, which it must before more is asked
    /// for. Fetches may take long, and so only a batch's last try waits for them.
    fn is_draining(&self, queue: &Queue) -> bool {
        let fetching = || queue.ahead.reading > 0 || self.fetcher.iter().any(Fetcher::is_fetching);
        queue.pending.is_empty() && (queue.busy > 0 || (queue.throttle.is_last_try() && fetching()))
    }

    /// Keeps the queue full, and takes its first batch if that is finished.
    fn collect(&self, queue: &mut Queue, position: Position) -> Option<Result<Finished>> {
        if queue.pending.is_empty() && queue.throttle.is_retrying() {
            queue.scratches.clear();
            self.pool().release_spares();
        }
        let launched = self.launch(queue, position, position.epoch, queue.throttle.depth.max(1));
        let Some(first) = queue.pending.front_mut() else {
            return launched.err().map(|e| Err(e.into()));
        };
        let outcome = first.outcome.take()?;
        let PendingBatch { mut errors, next, own_rows, .. } = queue.pending.pop_front()?;
        errors.skipped.sort_unstable_by_key(|(row, _)| *row);
        let skipped = errors.skipped.into_iter().map(|(_, error)| error).collect();
        Some(outcome.map(|batch| Finished { batch, skipped, next, own_rows }))
    }

    /// Launches batches until `depth` are in flight. In an empty queue they begin at `first`.
    /// Impure ones stay within `epoch`.
    fn launch(
        &self,
        queue: &mut Queue,
        first: Position,
        epoch: u64,
        depth: usize,
    ) -> Result<(), OutOfMemory> {
        let Shared { batcher, pool, work, .. } = &*self.shared;
        while queue.pending.len() < depth {
            let position = queue.pending.back().map_or(first, |last| last.next);
            if position.epoch != epoch && self.is_impure.load(Relaxed) {
                break;
            }
            // With drop_last, a batcher's next epoch may have no step.
            if position.offset == 0 && !batcher.has_step(position) {
                break;
            }
            let batch = batcher.plan(position);
            let (rows, own_rows, next) = (batch.rows(), batch.own_rows(), batch.next);
            let job = Job { arena: pool.take(rows)?, batch, rows_wanted: rows.into() };
            let mut shared = queue.spare_jobs.pop().unwrap_or_default();
            *Arc::get_mut(&mut shared).expect("an emptied job has one owner") = Some(job);
            queue.launched += 1;
            queue.pending.push_back(PendingBatch {
                id: queue.launched,
                position,
                next,
                own_rows,
                job: Some(shared),
                rows_left: rows,
                errors: RowErrors::default(),
                outcome: None,
            });
            if queue.sleeping > 0 {
                work.notify_one();
            }
        }
        Ok(())
    }

    fn out_of_memory(&self, error: Error) -> Error {
        let (limit, held) = (ByteSize(self.pool().budget().limit()), self.pool().held());
        let batches = if held == 1 { "batch is" } else { "batches are" };
        let cause =
            format!("{}, beyond the memory_limit of {limit}; {held} {batches} held", error.cause());
        let cause = match siblings::of(&self.shared).iter().map(|s| s.pool.budget().used()).sum() {
            0 => cause,
            bytes => format!("{cause}, and other loaders have {} of that limit", ByteSize(bytes)),
        };
        let remedy = match held {
            0 => "Raise memory_limit, or lower batch_size.",
            _ => {
                "Let go of earlier batches or clone just what you keep of them, or raise memory_limit."
            }
        };
        Error::new(ErrorKind::MemoryLimit, cause).remedy(remedy)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.close();
        if self.pool().forked() {
            // The threads stayed in the parent, so they can be neither joined nor detached.
            self.threads.abandon();
            std::mem::forget(self.fetcher.take());
        }
    }
}
