//! A worker: it takes runs of rows from the first batch that has any, and fills them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::engine::Shared;
use super::queue::{Job, Queue, RowErrors, SharedJob};
use super::read_ahead::wake_reader;
use crate::OnError;
use crate::batch::Rows;
use crate::batching::{BatchPlan, SampleKey};
use crate::sampling::Draw;
use crate::source::GROUP;
use crate::storage::{Reads, limit_downloads, retry_if_stale, take_delay};
use crate::sys::{HeapReservation, Scratch, thread_cpu_time, thread_sleeps};
use crate::types::{Error, ErrorKind, Result, Stage, Stopwatch, catch_panic, lock};

/// The CPU time that a run of rows should take: enough to make the cost of the lock negligible.
const RUN_TIME: Duration = Duration::from_micros(200);
/// Rows that are copied together, so that their cache misses overlap.
const COPIED: usize = 32;
/// How many of the records after a bad one are tried in its place.
const STAND_INS: usize = 16;
/// How often a sleeping worker looks for memory that has stayed idle.
const IDLE_CHECK: Duration = Duration::from_secs(5);

/// Works until the loader is closed.
pub(super) fn serve(shared: &Arc<Shared>) {
    shared.interrupt.heed();
    HeapReservation::serve(shared.pool.budget(), shared.settings.threads());
    if let Some(interpreter) = shared.interpreter.clone() {
        interpreter.adopt_thread(shared.pool.budget());
    }
    limit_downloads(shared.settings.io_threads);
    let mut worker = Worker {
        shared,
        stopwatch: Stopwatch::default(),
        run_len: 1,
        cpu: thread_cpu_time(),
        reads: Vec::new(),
    };
    let mut queue = lock(&shared.queue);
    while !shared.closed.load(Relaxed) {
        let mut waits_for_reader = None;
        if let Some((id, job)) = queue.open_job().map(|(id, job)| (id, Arc::clone(job))) {
            if let rows @ 1.. = worker.rows_ready(&mut queue, &job) {
                queue = worker.take_run(queue, (id, job), rows);
                continue;
            }
            waits_for_reader = Some(Instant::now());
        }
        queue.sleeping += 1;
        let slept;
        (queue, slept) =
            shared.work.wait_timeout(queue, IDLE_CHECK).unwrap_or_else(PoisonError::into_inner);
        queue.sleeping -= 1;
        waits_for_reader.inspect(|since| shared.clocks.charge_storage(since.elapsed()));
        if slept.timed_out() {
            queue.scratches.retain(|scratch| !scratch.is_outsized());
            shared.pool.release_idle();
        }
    }
    queue.scratches.clear();
}

struct Worker<'s> {
    shared: &'s Arc<Shared>,
    stopwatch: Stopwatch,
    /// The rows to take next time.
    run_len: usize,
    /// This thread's CPU time that has been accounted for.
    cpu: Duration,
    /// What has been read ahead for each row of its run, if anything has.
    reads: Vec<Reads>,
}

impl<'s> Worker<'s> {
    /// How many of a job's rows to take now. Where rows are read ahead, it takes what was read.
    fn rows_ready(&mut self, queue: &mut Queue, job: &SharedJob) -> usize {
        let is_on = |queue: &Queue| queue.ahead.readers() > 0 && !queue.throttle.is_lowered();
        if self.shared.steps_ahead.is_some() && is_on(queue) {
            let job = Option::as_ref(job).expect("an open job is not emptied");
            queue.ahead.take(job, &*self.shared.batcher, self.run_len, &mut self.reads);
            wake_reader(self.shared, queue);
            // It is off now if no thread could be started.
            if is_on(queue) {
                return self.reads.len();
            }
        }
        self.run_len
    }

    /// Fills one run of batch `id` with the lock released, and packs the batch if it was the last.
    fn take_run(
        &mut self,
        mut queue: MutexGuard<'s, Queue>,
        (id, shared_job): (u64, SharedJob),
        run_len: usize,
    ) -> MutexGuard<'s, Queue> {
        let Shared { plan, pool, work, progress, steps_ahead, .. } = &**self.shared;
        let job = Option::as_ref(&shared_job).expect("an open job is not emptied");
        let mut rows = job.arena.claim(run_len);
        let mut scratch = queue.scratches.pop().unwrap_or_else(|| Scratch::within(pool.budget()));
        queue.busy += 1;
        if queue.sleeping > 0 && queue.open_job().is_some() && !queue.ahead.holds_workers_up() {
            work.notify_one();
        }
        drop(queue);

        let (begun, sleeps) = (Instant::now(), steps_ahead.as_ref().map(|_| thread_sleeps()));
        let (first, count) = (rows.range().start, rows.range().len());
        let failed = |error| RowErrors { failure: Some((first, error)), skipped: Vec::new() };
        let errors =
            catch_panic(|| Ok(self.fill(job, &mut rows, &mut scratch))).unwrap_or_else(failed);
        let times = self.account(count, begun.elapsed(), sleeps);
        // The queue must be the job's only owner by the time that its last row is reported.
        drop(shared_job);

        let mut queue = lock(&self.shared.queue);
        queue.ahead.note_run(count, times, &mut self.reads);
        let last = queue.find(id).and_then(|entry| {
            entry.errors.merge(errors);
            entry.rows_left -= count;
            let job = entry.job.take_if(|_| entry.rows_left == 0)?;
            Some((job, entry.errors.failure.take()))
        });
        let finished = last.is_some();
        if let Some((mut shared_job, failure)) = last {
            drop(queue);
            let mut job = Arc::get_mut(&mut shared_job)
                .and_then(Option::take)
                .expect("all workers have let go");
            let outcome = match failure {
                Some((_, error)) => Err(error),
                None => catch_panic(|| {
                    plan.finish(&mut job.arena, job.batch.batch_rng_key, &mut scratch)?;
                    Ok(job.arena.pack()?)
                }),
            };
            let spent = self.cpu_since_last_call();
            self.shared.clocks.charge(Stage::Pack, spent, spent);
            queue = lock(&self.shared.queue);
            queue.spare_jobs.push(shared_job);
            if let Some(entry) = queue.find(id) {
                entry.outcome = Some(outcome);
            }
        }
        if finished {
            // Space that an outsized sample needed must age even while no worker picks it up.
            queue.scratches.iter_mut().for_each(Scratch::reset);
        }
        queue.scratches.push(scratch);
        queue.busy -= 1;
        // The consumer waits for a batch, or for cancelled work to end. To wake it for every run
        // would cost a tenth of a photo's time.
        if queue.waiting > 0 && (finished || (queue.busy == 0 && queue.pending.is_empty())) {
            progress.notify_all();
        }
        queue
    }

    fn fill(&self, job: &Job, rows: &mut Rows<'_>, scratch: &mut Scratch) -> RowErrors {
        let (range, mut errors) = (rows.range(), RowErrors::default());
        let mut chunk = [Draw::default(); BatchPlan::CHUNK];
        let group_len = if self.shared.plan.has_grouped() { GROUP } else { COPIED };
        // Only the first group of a run is timed by stage, and stands for the rest.
        self.stopwatch.start();
        'run: for start in range.clone().step_by(chunk.len()) {
            let draws = &mut chunk[..BatchPlan::CHUNK.min(range.end - start)];
            job.batch.draw(start, draws);
            for (group, first) in draws.chunks(group_len).zip((start..).step_by(group_len)) {
                let go_on = self.fill_group(job, group, first, rows, scratch, &mut errors);
                self.stopwatch.stop();
                if !go_on {
                    break 'run;
                }
            }
        }
        self.stopwatch.stop();
        errors
    }

    /// Fills the rows from `first` on. False if no later row of the batch is wanted.
    #[inline]
    fn fill_group(
        &self,
        job: &Job,
        draws: &[Draw],
        first: usize,
        rows: &mut Rows<'_>,
        scratch: &mut Scratch,
        errors: &mut RowErrors,
    ) -> bool {
        let (plan, indices) = (&self.shared.plan, &mut [0; GROUP][..draws.len()]);
        indices.iter_mut().zip(draws).for_each(|(index, draw)| *index = draw.index);
        self.stopwatch.enter(Stage::Pack);
        let mut parts = indices.chunks_mut(COPIED).zip((first..).step_by(COPIED));
        if let Err(error) = parts.try_for_each(|(part, first)| plan.copy(part, rows, first)) {
            errors.failure.get_or_insert((first, error));
            return false;
        }
        // What readers have waited for is not read again.
        let is_grouped = self.reads.is_empty()
            && plan.fill_grouped(indices, (rows, first), scratch, &self.stopwatch);
        for (&draw, row) in draws.iter().zip(first..).take_while(|_| plan.has_steps(is_grouped)) {
            if row >= job.rows_wanted.load(Relaxed) {
                return false;
            }
            let sample_key = job.batch.sample_key(row, draw);
            let Err(error) = self.make_sample(sample_key, is_grouped, rows, row, scratch) else {
                continue;
            };
            match self.stand_in(error, (&job.batch, sample_key), rows, row, scratch) {
                // Padding repeats a record that is counted in its own row.
                Ok(skipped) => errors.skipped.extend(sample_key.valid.then_some((row, skipped))),
                Err(error) => {
                    job.rows_wanted.fetch_min(row, Relaxed);
                    errors.failure = Some((row, error));
                }
            }
        }
        true
    }

    #[inline]
    fn make_sample(
        &self,
        sample_key: SampleKey,
        is_grouped: bool,
        rows: &mut Rows<'_>,
        row: usize,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let reads = self.reads.get(row - rows.range().start);
        retry_if_stale(|| {
            let made = self.shared.plan.run(
                (sample_key, reads),
                is_grouped,
                rows,
                row,
                scratch,
                &self.stopwatch,
            );
            scratch.reset();
            made
        })
    }

    /// Puts the next good record in a bad one's row. It gives `error` back as `Ok` if that worked.
    #[cold]
    fn stand_in(
        &self,
        error: Error,
        (batch, bad): (&BatchPlan, SampleKey),
        rows: &mut Rows<'_>,
        row: usize,
        scratch: &mut Scratch,
    ) -> Result<Error> {
        if error.kind() != ErrorKind::Data || self.shared.settings.on_error != OnError::Skip {
            return Err(error);
        }
        let (others, near) = match batch.stand_ins(row, STAND_INS) {
            Some(alike) => (alike, "that are most like it"),
            None => (
                self.shared.shards.others_in_shard(bad.index).take(STAND_INS).collect(),
                "after it in its shard",
            ),
        };
        let tries = others.len();
        for index in others {
            match self.make_sample(
                SampleKey { index, valid: false, ..bad },
                false,
                rows,
                row,
                scratch,
            ) {
                Ok(()) => return self.shared.plan.copy(&mut [index], rows, row).map(|()| error),
                Err(other) if other.kind() == ErrorKind::Data => {}
                Err(other) => return Err(other),
            }
        }
        Err(error.remedy(format!(
            "None of the {tries} records {near} can stand in. Fix them, or leave them out with select()."
        )))
    }

    /// Charges a run's time to the stages, and sizes the next run. Gives its CPU time, and how long
    /// it slept in reads. `sleeps` is the thread's count of them before the run.
    fn account(&mut self, rows: usize, time: Duration, sleeps: Option<u64>) -> [Duration; 2] {
        let (spent, delay) = (self.cpu_since_last_call(), take_delay());
        self.shared.clocks.charge_run(self.stopwatch.take(), spent, time, delay.all);
        let work =
            spent + self.shared.interpreter.as_ref().map_or(Duration::ZERO, |it| it.take_time());
        let fitting = (RUN_TIME.as_nanos() * rows as u128 / work.as_nanos().max(1)) as usize;
        self.run_len = fitting.clamp(1, 4 * self.run_len);
        if self.run_len > GROUP {
            // A short group costs nearly as much as a whole one.
            self.run_len = self.run_len.next_multiple_of(GROUP);
        }
        let stalled = delay.reading.min(time.saturating_sub(spent));
        let has_slept = stalled > spent / 8 && sleeps.is_some_and(|count| count != thread_sleeps());
        [spent, if has_slept { stalled } else { Duration::ZERO }]
    }

    fn cpu_since_last_call(&mut self) -> Duration {
        let now = thread_cpu_time();
        now - std::mem::replace(&mut self.cpu, now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::Get;
    use crate::ops::roles::BatchOp;
    use crate::source::{Flat, SourceHooks};
    use crate::{
        Array, Columns, DType, Dataset, Expr, Field, Loader, Rng, Source, Value, ValueType,
    };

    /// Its one field is copied, which panics on a worker.
    struct PanicsInCopy(Dataset);

    impl Source for PanicsInCopy {
        fn records(&self) -> u64 {
            self.0.len()
        }

        fn fields(&self) -> Vec<Field> {
            self.0.fields().to_vec()
        }

        fn read<'a>(&'a self, _: u64, _: usize, _: &'a Scratch) -> Result<Value<'a>> {
            unreachable!("the field is copied")
        }
    }

    impl SourceHooks for PanicsInCopy {
        fn flat(&self, field: usize) -> Option<Flat<'_>> {
            assert!(!super::super::threads::Threads::is_worker(), "planted");
            self.0.source().flat(field)
        }
    }

    struct PanicsInFinish;

    impl BatchOp for PanicsInFinish {
        fn name(&self) -> &'static str {
            "panics"
        }

        fn check(&self) -> Result<()> {
            Ok(())
        }

        fn parts(&self) -> Vec<(String, ValueType)> {
            vec![("x".into(), ValueType::ragged(DType::U8, 1))]
        }

        fn apply<'a>(&self, _: usize, _: &mut Rng, _: &'a Scratch) -> Result<&'a [Array<'a>]> {
            panic!("planted")
        }
    }

    #[test]
    fn a_panic_outside_a_samples_ops_is_an_error_and_the_loader_goes_on() {
        let data = Dataset::from_columns(Columns::new().bytes("x", [b"a", b"b"]).unwrap()).unwrap();
        let in_copy = (Dataset::with_hooks(PanicsInCopy(data.clone())).unwrap(), "x".into());
        let in_finish = (data, Expr::from_batch_op(PanicsInFinish).then(Get::new("x")));
        for (data, column) in [in_copy, in_finish] {
            let mut loader = Loader::builder(data).column("x", column).threads(1).build().unwrap();
            for _ in 0..2 {
                let error = loader.epoch().next().unwrap().unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Bug);
                assert!(error.to_string().contains("planted"), "{error}");
            }
        }
    }
}
