//! Many small jobs that wait for storage, such as stats, done side by side.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::sys::{self, Launch, thread_cpu_time};
use crate::types::{Interrupt, Result, lock};

/// The threads that begin, before anything is known of the latency.
const FIRST_THREADS: usize = 4;
/// A thread takes as many jobs at once as last about this long.
const RUN_TIME: Duration = Duration::from_millis(1);
const MAX_RUN: usize = 1024;

struct State<T> {
    /// The first job that no thread has.
    next: usize,
    /// The results of runs that have not been taken, by their first job.
    done: BTreeMap<usize, thread::Result<Vec<T>>>,
    /// How many more runs may begin before one is taken.
    room: usize,
    /// What the jobs have taken so far, on the clock and on a processor.
    time: Duration,
    cpu: Duration,
}

/// Does `job` for each number below `count`, and gives `take` the results in order. Up to `most`
/// threads are started, as many as keep the cores busy. An error of `take` ends the work.
pub(crate) fn in_parallel<T: Send>(
    count: usize,
    most: usize,
    job: impl Fn(usize) -> T + Sync,
    mut take: impl FnMut(usize, T) -> Result<()>,
) -> Result<()> {
    if count < 2 {
        return (0..count).try_for_each(|only| take(only, job(only)));
    }
    let (time, cpu) = (Duration::ZERO, Duration::ZERO);
    let state = Mutex::new(State { next: 0, done: BTreeMap::new(), room: 0, time, cpu });
    let (has_room, has_result, heeded) = (Condvar::new(), Condvar::new(), Interrupt::current());
    let serve = || {
        heeded.heed();
        let (mut shared, mut run_len) = (lock(&state), 1);
        loop {
            shared = wait_while(&has_room, shared, |state| state.room == 0 && state.next < count);
            let run = shared.next..count.min(shared.next + run_len);
            if run.is_empty() {
                return;
            }
            (shared.next, shared.room) = (run.end, shared.room - 1);
            drop(shared);
            let (begun, cpu) = (Instant::now(), thread_cpu_time());
            let results = catch_unwind(AssertUnwindSafe(|| run.clone().map(&job).collect()));
            let (time, cpu) = (begun.elapsed(), thread_cpu_time() - cpu);
            run_len =
                if time < RUN_TIME { (2 * run_len).min(MAX_RUN) } else { run_len.div_ceil(4) };
            shared = lock(&state);
            (shared.time, shared.cpu) = (shared.time + time, shared.cpu + cpu);
            shared.done.insert(run.start, results);
            has_result.notify_one();
        }
    };
    // Each job may hold a few files open.
    let mut most = most.min(count).min(sys::open_file_limit() / 8).max(1);
    let cores = sys::cores(&Launch::alone()) as f64;
    thread::scope(|scope| {
        // However this ends, the threads must stop.
        let _stop = OnDrop(|| {
            lock(&state).next = count;
            has_room.notify_all();
        });
        let (mut threads, mut wanted, mut taken) = (0, FIRST_THREADS, 0);
        while taken < count {
            while threads < wanted.min(most) {
                if thread::Builder::new().spawn_scoped(scope, serve).is_err() {
                    most = threads;
                    break;
                }
                threads += 1;
                lock(&state).room += 2;
                has_room.notify_all();
            }
            if threads == 0 {
                return (0..count).try_for_each(|number| take(number, job(number)));
            }
            let is_missing = |state: &mut State<T>| !state.done.contains_key(&taken);
            let mut shared = wait_while(&has_result, lock(&state), is_missing);
            let results = shared.done.remove(&taken).expect("the run is done");
            // Threads that merely wait for a core must not call for more.
            let waiting = shared.time.div_duration_f64(shared.cpu.max(Duration::from_nanos(1)));
            let is_slow = waiting > 2.0 * (threads as f64 / cores).max(1.0);
            wanted = if is_slow { 2 * threads } else { cores as usize };
            shared.room += 1;
            has_room.notify_one();
            drop(shared);
            for result in results.unwrap_or_else(|panic| resume_unwind(panic)) {
                Interrupt::check()?;
                take(taken, result)?;
                taken += 1;
            }
        }
        Ok(())
    })
}

fn wait_while<'s, T>(
    signal: &Condvar,
    guard: MutexGuard<'s, T>,
    condition: impl FnMut(&mut T) -> bool,
) -> MutexGuard<'s, T> {
    signal.wait_while(guard, condition).unwrap_or_else(PoisonError::into_inner)
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;
    use crate::types::Error;

    #[test]
    fn results_come_in_order_and_an_error_ends_the_work() {
        for (count, pause) in [(0, 0), (1, 0), (50_000, 0), (300, 2)] {
            let job = |number: usize| {
                thread::sleep(Duration::from_millis(pause * (number as u64 % 3)));
                number * number
            };
            let mut all = Vec::new();
            let take = |number, square| {
                all.push((number, square));
                Ok(())
            };
            in_parallel(count, 64, job, take).unwrap();
            assert!(all.into_iter().eq((0..count).map(|number| (number, number * number))));
        }
        let begun = AtomicUsize::new(0);
        let take = |number, _| if number == 5 { Err(Error::data("planted")) } else { Ok(()) };
        let outcome = in_parallel(usize::MAX / 2, 8, |_| begun.fetch_add(1, Relaxed), take);
        assert_eq!(outcome.unwrap_err().cause(), "planted");
        assert!(begun.into_inner() < 32 * MAX_RUN);
    }
}
