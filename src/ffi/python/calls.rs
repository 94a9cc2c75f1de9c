//! Where a loader's calls of Python code go, to this interpreter or to workers, and what they cost.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;

use super::interpreter;
use super::workers::{Call, Workers, workers_gone};
use crate::ffi::c::status::{flatbatch_error, guard};
use crate::ffi::c::text::{flatbatch_text, return_json};
use crate::ffi::pointers::{into_handle, release, slice_arg};
use crate::sys::{Budget, Interpreter, Scratch, thread_cpu_time};
use crate::types::{Error, Result, lock};

thread_local! {
    static ADOPTED_BY: RefCell<Option<(Arc<Calls>, Arc<Budget>)>> = const { RefCell::new(None) };
    static WORKERS_TIME: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// One loader's calls.
#[derive(Debug)]
pub(super) struct Calls {
    worker_count: usize,
    /// The object that raises the exception whose pickle it is called with.
    raiser: u64,
    workers: Mutex<Option<Arc<Workers>>>,
    /// In nanoseconds: how long threads have been in calls, and how much of that the code ran.
    waited: AtomicU64,
    running: AtomicU64,
}

impl Interpreter for Calls {
    fn adopt_thread(self: Arc<Self>, budget: &Arc<Budget>) {
        ADOPTED_BY.set(Some((self, Arc::clone(budget))));
    }

    /// One for the call that a worker is in, and one for its next.
    fn waiting_threads(&self) -> usize {
        2 * self.worker_count
    }

    fn take_time(&self) -> Duration {
        WORKERS_TIME.take()
    }
}

/// Calls Python, where this thread's loader runs it. The answer is aligned for any element.
pub(super) fn call<'a>(call: Call, input: &[u8], scratch: &'a Scratch) -> Result<&'a [u8]> {
    let Some((calls, budget)) = ADOPTED_BY.with_borrow(Clone::clone) else {
        return call_here(call, input, scratch);
    };
    let begun = Instant::now();
    let (answer, running) = if calls.worker_count == 0 {
        let cpu = thread_cpu_time();
        (call_here(call, input, scratch)?, thread_cpu_time() - cpu)
    } else {
        let workers = lock(&calls.workers).clone().ok_or_else(workers_gone)?;
        let answer = workers.call(call, input, (scratch, &budget))?;
        if answer.is_exception {
            interpreter::call(calls.raiser, 0, answer.bytes, |_| Ok(()))?;
            unreachable!("the raiser always raises");
        }
        WORKERS_TIME.set(WORKERS_TIME.get() + answer.time);
        (answer.bytes, answer.time)
    };
    calls.waited.fetch_add(begun.elapsed().as_nanos() as u64, Relaxed);
    calls.running.fetch_add(running.as_nanos() as u64, Relaxed);
    Ok(answer)
}

/// Counts Python's copies of the values against `memory_limit`: one of the input, and two of the
/// answer. Until the answer arrives, its size is assumed to be half the input's.
fn call_here<'a>(call: Call, input: &[u8], scratch: &'a Scratch) -> Result<&'a [u8]> {
    let _for_input = scratch.reserve(2 * input.len())?;
    let counted = |answer: &[u8]| {
        let reservation = scratch.reserve((2 * answer.len()).saturating_sub(input.len()))?;
        Ok((reservation, scratch.aligned(answer)?))
    };
    // Python has freed its copies by the time that both reservations are dropped.
    interpreter::call(call.key, call.number, input, counted).map(|(_for_answer, answer)| answer)
}

/// In a child of `fork`, the thread works for no loader any more.
pub(super) fn leave_loader() {
    std::mem::forget(ADOPTED_BY.take());
}

/// Python's reference to a loader's calls.
pub struct CallsHandle(pub(super) Arc<Calls>);

/// Makes the calls of a loader that has this many workers, or none.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_calls_new(
    worker_count: usize,
    raiser: u64,
    calls: &mut MaybeUninit<*mut CallsHandle>,
) {
    let (workers, waited, running) = Default::default();
    let new = Calls { worker_count, raiser, workers, waited, running };
    calls.write(into_handle(CallsHandle(Arc::new(new))));
}

/// Frees the handle.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_calls_release(calls: Option<Box<CallsHandle>>) {
    release(calls)
}

/// Takes over the sockets of new workers: that for requests, and then the channels. With none, it
/// lets go of the last ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_calls_connect(
    calls: &CallsHandle,
    sockets: *const c_int,
    count: usize,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    guard(error, || {
        // SAFETY: the caller passes that many open sockets, and gives them up.
        let mut sockets = unsafe {
            slice_arg(sockets, count, "sockets")?.iter().map(|&one| UnixDatagram::from_raw_fd(one))
        };
        let workers = sockets.next().map(|requests| Workers::new(requests, sockets.collect()));
        let workers = workers.transpose().map_err(|why| Error::io("cannot start workers", &why))?;
        *lock(&calls.0.workers) = workers.map(Arc::new);
        Ok(())
    })
}

/// Gives the seconds for which threads have `waited` for Python code, and for which it was `running`.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_calls_seconds(
    calls: Option<&CallsHandle>,
    json: Option<&mut MaybeUninit<*mut flatbatch_text>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    let seconds = |nanos: &AtomicU64| nanos.load(Relaxed) as f64 / 1e9;
    return_json((calls, "calls"), json, error, |CallsHandle(calls)| {
        Ok(json!({"waited": seconds(&calls.waited), "running": seconds(&calls.running)}))
    })
}
