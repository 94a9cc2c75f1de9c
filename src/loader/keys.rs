//! A sampler's or a batcher's key for every record: computed once on all cores, and then mapped.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::skips::Skips;
use crate::plan::{KeyPlan, KeySource, Spec};
use crate::sampling::{BadKeys, KeyKind, KeyTable, UNKNOWN};
use crate::storage::{Progress, retry_if_stale};
use crate::sys::{self, Budget, HeapReservation, Interpreter, Launch, Scratch};
use crate::types::{Array, Error, ErrorKind, Interrupt, Result, Stopwatch, keyed, lock};
use crate::{Columns, Dataset, OnError};

/// The most records that a thread takes at once.
const MAX_RUN: u64 = 4096;
/// How many bad records' errors are kept.
const BAD_KEPT: usize = 10;
/// Arrays of keys share this many files for each dataset, so that new ones in every epoch do not
/// fill the disk.
const ARRAY_FILES: u64 = 8;

/// The table of a key. `name` is what messages call it.
pub(super) fn key_table(
    spec: &Spec,
    budget: &Arc<Budget>,
    (name, key): (&str, &KeySource),
    kind: KeyKind,
) -> Result<KeyTable> {
    let (data, expr) = match key {
        KeySource::Own(expr) => (spec.data.clone(), expr.clone()),
        KeySource::Beside(data, expr) => (data.clone(), expr.clone()),
        KeySource::Numbers(numbers) => {
            let column = Columns::new().dense(name, Array::new(&[numbers.len()], numbers)?)?;
            (Dataset::from_columns(column)?, name.into())
        }
    };
    let (given, records) = (data.len(), spec.data.len());
    if given != records {
        return Err(Error::spec(format!(
            "there are {given} numbers in its {name}, for {records} records"
        ))
        .remedy("Give one for each record of the dataset, after any select()."));
    }
    let plan = KeyPlan::new(data, (name, &expr), kind, budget)?;
    // The other ranks of this machine wait meanwhile.
    let threads = spec.settings.threads.unwrap_or_else(|| sys::cores(&Launch::alone()));
    let interpreter = spec.interpreter.as_ref();
    let threads = threads + interpreter.map_or(0, |python| python.waiting_threads());
    let pass = Pass { records, threads, budget, interpreter };

    let stamp = AtomicU64::new(plan.stamp);
    if plan.has_record_stamps() {
        let stamp_of = |index, scratch: &Scratch, stopwatch: &Stopwatch| match plan
            .record_stamp(index, scratch, stopwatch)
        {
            Err(error) if error.kind() == ErrorKind::Data => Ok(index),
            stamp => stamp,
        };
        pass.run("checking keys", stamp_of, |_, stamps| {
            stamp.fetch_add(stamps.iter().fold(0, |sum, &stamp| stamp.wrapping_add(sum)), Relaxed);
            Ok(())
        })?;
    }
    let (stamp, skips) = (stamp.into_inner(), spec.settings.on_error == OnError::Skip);
    let file =
        if let KeySource::Own(_) = key { plan.id } else { keyed(plan.id, stamp % ARRAY_FILES) };
    let table = KeyTable::open_or_build(spec.data.cache_entry(file), kind, stamp, |store| {
        let bad = Mutex::new(BadKeys::default());
        let key_of = |index, scratch: &Scratch, stopwatch: &Stopwatch| match plan
            .key(index, scratch, stopwatch)
        {
            Err(error) if error.kind() == ErrorKind::Data && skips => {
                let BadKeys { count, first } = &mut *lock(&bad);
                *count += 1;
                first.insert(
                    first.partition_point(|other| other.0 < index),
                    (index, error.cause().into()),
                );
                first.truncate(BAD_KEPT);
                Ok(UNKNOWN)
            }
            key => key,
        };
        pass.run("computing keys", key_of, store)?;
        Ok(std::mem::take(&mut *lock(&bad)))
    })?;
    match table.bad() {
        BadKeys { first, .. } if !skips && !first.is_empty() => {
            Err(Error::data(&first[0].1).remedy("Fix the record, or pass on_error=\"skip\"."))
        }
        BadKeys { count, first } => {
            let last = first.last().map_or("", |(_, cause)| cause);
            Skips::check_rate(*count, records, spec.settings.max_error_rate, last).map(|()| table)
        }
    }
}

/// A visit to every record, on several threads.
struct Pass<'p> {
    records: u64,
    threads: usize,
    budget: &'p Arc<Budget>,
    interpreter: Option<&'p Arc<dyn Interpreter>>,
}

impl Pass<'_> {
    /// Gives `store` the words of each run of records, and its first index. Of several errors, that
    /// of the first record is returned.
    fn run(
        &self,
        doing: &str,
        word: impl Fn(u64, &Scratch, &Stopwatch) -> Result<u64> + Sync,
        store: impl Fn(u64, &[u64]) -> Result<()> + Sync,
    ) -> Result<()> {
        let Self { records, threads, budget, interpreter } = *self;
        let (next, progress) = (AtomicU64::new(0), Progress::records(doing, records));
        let run_len = (records / (64 * threads as u64)).clamp(1, MAX_RUN);
        let failures = Interrupt::share(0..threads.min(records as usize), |_| {
            HeapReservation::serve(budget, threads);
            if let Some(interpreter) = interpreter.cloned() {
                interpreter.adopt_thread(budget);
            }
            let (mut scratch, stopwatch, mut words) =
                (Scratch::within(budget), Stopwatch::default(), Vec::new());
            let mut one_run = |run: Range<u64>| {
                words.clear();
                for index in run.clone() {
                    words.push(retry_if_stale(|| {
                        scratch.reset();
                        word(index, &scratch, &stopwatch)
                    })?);
                    if index % 64 == 0 {
                        Interrupt::check()?;
                    }
                }
                store(run.start, &words)?;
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
