//! Calls into Python from a loader's threads, which outlive nothing and hold up nothing: neither a
//! finalizer, nor `close()`, nor the end of the interpreter. None of this is in the header.
//!
//! Python's objects stay in Python, and are known here by a key. So no destructor needs the GIL.

use std::any::Any;
use std::cell::OnceCell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use std::{mem, slice, thread};

use super::guard::release;
use super::loader::flatbatch_loader;
use super::status::flatbatch_error;
use crate::types::{Error, ErrorKind, Result, lock};

/// The key whose call only lets go of retired objects.
const SWEEP: u64 = 0;

/// Takes what Python answers. The bytes are valid during the call.
type Reply<'r> = &'r mut dyn FnMut(&[u8]);

/// What Python lends. A function that waits for the GIL unwinds if the interpreter has ended.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PythonApi {
    /// Calls the object of a key with a number and some bytes. It gives an exception's key, or 0.
    call: unsafe extern "C-unwind" fn(u64, u64, *const u8, usize, *mut c_void) -> u64,
    this_thread_state: unsafe extern "C" fn() -> *mut c_void,
    ensure: unsafe extern "C-unwind" fn() -> c_int,
    release: unsafe extern "C-unwind" fn(c_int),
    save_thread: unsafe extern "C" fn() -> *mut c_void,
    restore_thread: unsafe extern "C-unwind" fn(*mut c_void),
}

static LENT: OnceLock<PythonApi> = OnceLock::new();
static IS_ENDING: AtomicBool = AtomicBool::new(false);
/// The threads that are in Python, or are waiting for its GIL.
static INSIDE: AtomicUsize = AtomicUsize::new(0);
static RETIRED: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// The key of an object that Python keeps for as long as this lives.
pub(super) struct Kept(pub u64);

impl Drop for Kept {
    fn drop(&mut self) {
        lock(&RETIRED).push(self.0);
    }
}

/// Runs `work`, unless the interpreter is ending.
fn enter<T>(work: impl FnOnce(&PythonApi) -> T) -> Option<T> {
    /// Python ends a thread that wants the GIL too late with `pthread_exit`. Unwinding on through
    /// the loader would abort the process, so the thread sleeps until the process is gone.
    struct Stranded;

    impl Drop for Stranded {
        fn drop(&mut self) {
            loop {
                thread::park();
            }
        }
    }

    INSIDE.fetch_add(1, SeqCst);
    let stranded = Stranded;
    let result = LENT.get().filter(|_| !IS_ENDING.load(SeqCst)).map(work);
    mem::forget(stranded);
    // A child of `fork` has counted from 0 again.
    INSIDE.fetch_update(SeqCst, SeqCst, |inside| inside.checked_sub(1)).ok();
    result
}

/// Keeps Python from making and freeing a thread state at every call.
struct ThreadState(c_int, *mut c_void);

impl Drop for ThreadState {
    fn drop(&mut self) {
        // SAFETY: the interpreter is running, and this undoes on one thread what `call` did there.
        enter(|python| unsafe {
            (python.restore_thread)(self.1);
            (python.release)(self.0);
        });
    }
}

thread_local! {
    static THREAD_STATE: OnceCell<ThreadState> = const { OnceCell::new() };
}

/// Calls the object of `key`, and gives what `take` makes of its answer. `take` must not panic.
pub(super) fn call<T>(
    key: u64,
    number: u64,
    input: &[u8],
    take: impl Fn(&[u8]) -> Result<T>,
) -> Result<T> {
    let mut answer = None;
    let mut reply: Reply<'_> = &mut |bytes| answer = Some(take(bytes));
    // SAFETY: the interpreter is running. A thread without a state does not hold the GIL. Python
    // uses the input and the reply only during the call.
    let raised = enter(|python| unsafe {
        if (python.this_thread_state)().is_null() {
            THREAD_STATE.with(|state| {
                state.get_or_init(|| ThreadState((python.ensure)(), (python.save_thread)()));
            });
        }
        (python.call)(key, number, input.as_ptr(), input.len(), (&raw mut reply).cast())
    });
    match (raised, answer) {
        (Some(0), Some(answer)) => answer,
        (Some(0), None) => Err(Error::new(ErrorKind::Usage, "Python gave no answer")),
        (Some(exception), _) => {
            let error = Error::new(ErrorKind::Bug, "your code raised this exception");
            Err(error.carrying(Arc::new(Kept(exception))))
        }
        (None, _) => Err(Error::new(ErrorKind::Usage, "Python is exiting")),
    }
}

/// Takes the functions that [`PythonApi`] lists. A child of `fork` calls it again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_begin(lent: *const PythonApi) {
    // SAFETY: the caller passes all the functions.
    LENT.get_or_init(|| unsafe { *lent });
    INSIDE.store(0, SeqCst);
}

/// Lets no more threads into Python, and tells how many are still there.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_end() -> usize {
    IS_ENDING.store(true, SeqCst);
    INSIDE.load(SeqCst)
}

/// Answers the call that was given `reply`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_reply(reply: *mut c_void, bytes: *const u8, len: usize) {
    // SAFETY: the caller is in that call, and passes the contents of a `bytes`.
    unsafe { (*reply.cast::<Reply<'_>>())(slice::from_raw_parts(bytes, len)) }
}

/// The key of an object that need not be kept any longer, or 0.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_retired() -> u64 {
    // The lock may have been held by another thread when this process forked.
    RETIRED.try_lock().ok().and_then(|mut retired| retired.pop()).unwrap_or(0)
}

/// The key of the exception that caused `error`, or 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_exception(error: *const flatbatch_error) -> u64 {
    // SAFETY: the caller passes null or a live error.
    let carried = unsafe { error.as_ref() }.and_then(|error| error.whole.carried());
    carried.and_then(<dyn Any>::downcast_ref::<Kept>).map_or(0, |kept| kept.0)
}

const IDLE: i32 = 0;
const WORKING: i32 = 1;
/// Some thread is in Python, where it may wait for anything, and for ever.
const CALLING: i32 = 2;

/// Tells a loader's threads to stop, and says how far they are from it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_stop(loader: *const flatbatch_loader) -> i32 {
    // SAFETY: the caller passes null or a live loader.
    let Some(flatbatch_loader { loader, .. }) = (unsafe { loader.as_ref() }) else { return IDLE };
    loader.stop();
    match (loader.would_wait(), INSIDE.load(SeqCst)) {
        (false, _) => IDLE,
        (true, 0) => WORKING,
        (true, _) => CALLING,
    }
}

/// As `flatbatch_loader_release`, but leaves any wait for Python code to another thread: a
/// finalizer may run under the very lock that a callback wants.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_loader_release(loader: *mut flatbatch_loader) {
    // SAFETY: the caller gives up null or a live loader.
    unsafe {
        loop {
            match flatbatch_python_stop(loader) {
                IDLE => return release(loader),
                WORKING => (*loader).loader.wait(Duration::from_millis(1)),
                _ => break,
            }
        }
        // If no thread can be had, the loader is leaked rather than waited for.
        let loader = mem::ManuallyDrop::new(Box::from_raw(loader));
        let closing = thread::Builder::new().name("flatbatch-close".into()).spawn(move || {
            drop(mem::ManuallyDrop::into_inner(loader));
            call(SWEEP, 0, &[], |_| Ok(())).ok();
        });
        drop(closing);
    }
}
