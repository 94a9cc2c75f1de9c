//! A visit to every record of a dataset, on all cores.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::storage::{Progress, retry_if_stale};
use crate::sys::{self, Budget, HeapReservation, Interpreter, Launch, Scratch};
use crate::types::{Interrupt, Result, Stopwatch};

/// The most records that a thread takes at once.
const MAX_RUN: u64 = 4096;

pub(crate) struct Pass<'p> {
    records: u64,
    threads: usize,
    budget: &'p Arc<Budget>,
    interpreter: Option<&'p Arc<dyn Interpreter>>,
}

/// What one thread of a pass works with.
pub(super) struct Visitor {
    scratch: Scratch,
    stopwatch: Stopwatch,
}

impl Visitor {
    /// Does the `work` for one record, in empty scratch space.
    pub fn visit<T>(
        &mut self,
        mut work: impl FnMut(&Scratch, &Stopwatch) -> Result<T>,
    ) -> Result<T> {
        Interrupt::check()?;
        retry_if_stale(|| {
            self.scratch.reset();
            work(&self.scratch, &self.stopwatch)
        })
    }
}

impl<'p> Pass<'p> {
    pub fn new(
        records: u64,
        threads: Option<usize>,
        budget: &'p Arc<Budget>,
        interpreter: Option<&'p Arc<dyn Interpreter>>,
    ) -> Self {
        // The other ranks of this machine wait meanwhile.
        let threads = threads.unwrap_or_else(|| sys::cores(&Launch::alone()));
        let threads = threads + interpreter.map_or(0, |python| python.waiting_threads());
        Self { records, threads, budget, interpreter }
    }

    /// Gives `store` a word for each record of a run, and the run's first index.
    pub fn words(
        &self,
        doing: &str,
        word: impl Fn(u64, &Scratch, &Stopwatch) -> Result<u64> + Sync,
        store: impl Fn(u64, &[u64]) -> Result<()> + Sync,
    ) -> Result<()> {
        self.runs(doing, &|run, visitor| {
            let one = |index| visitor.visit(|scratch, stopwatch| word(index, scratch, stopwatch));
            store(run.start, &run.map(one).collect::<Result<Vec<_>>>()?)
        })
    }

    /// Does the `work` for each run of indices. Of several errors, that of the first run is returned.
    pub(super) fn runs(
        &self,
        doing: &str,
        work: &(dyn Fn(Range<u64>, &mut Visitor) -> Result<()> + Sync),
    ) -> Result<()> {
        let Self { records, threads, budget, interpreter } = *self;
        let (next, progress) = (AtomicU64::new(0), Progress::records(doing, records));
        let run_len = (records / (64 * threads as u64)).clamp(1, MAX_RUN);
        let failures = Interrupt::share(0..threads.min(records as usize), |_| {
            HeapReservation::serve(budget, threads);
            if let Some(interpreter) = interpreter.cloned() {
                interpreter.adopt_thread(budget);
            }
            let mut visitor =
                Visitor { scratch: Scratch::within(budget), stopwatch: Stopwatch::default() };
            let mut one_run = |run: Range<u64>| {
                work(run.clone(), &mut visitor)?;
                progress.advance(run.end - run.start)
            };
            let firsts = std::iter::repeat_with(|| next.fetch_add(run_len, Relaxed))
                .take_while(|&first| first < records);
            let mut failures = firsts.filter_map(|first| {
                Some((first, one_run(first..records.min(first + run_len)).err()?))
            });
            failures.next().inspect(|_| next.store(records, Relaxed))
        });
        failures
            .into_iter()
            .flatten()
            .min_by_key(|&(first, _)| first)
            .map_or(Ok(()), |(_, error)| Err(error))
    }
}
