//! Calls into Python from a loader's threads. A call that hangs blocks neither a finalizer, nor
//! `close()`, nor the interpreter's exit.
//!
//! Python's objects stay in Python, and are known here by a key. So no destructor needs the GIL:
//! it only *retires* the key, and Python frees the object later.

use std::any::Any;
use std::cell::OnceCell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::{mem, slice, thread};

use super::calls;
use super::workers::WorkerFailure;
use crate::ffi::c::status::flatbatch_error;
use crate::types::{Error, ErrorKind, Result, lock};

/// Receives Python's answer. The bytes are valid during the call.
type Reply<'r> = &'r mut dyn FnMut(&[u8]);

/// Python's functions. One that waits for the GIL unwinds if the interpreter has exited.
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

static API: OnceLock<PythonApi> = OnceLock::new();
static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// The threads that are in Python, or are waiting for its GIL.
static THREADS_IN_PYTHON: AtomicUsize = AtomicUsize::new(0);
static RETIRED_KEYS: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// The key of an object that Python keeps for as long as this lives.
pub(super) struct ObjectKey(pub u64);

impl Drop for ObjectKey {
    fn drop(&mut self) {
        lock(&RETIRED_KEYS).push(self.0);
    }
}

/// Runs `work`, unless the interpreter is exiting.
fn enter<T>(work: impl FnOnce(&PythonApi) -> T) -> Option<T> {
    /// Python ends a thread that wants the GIL too late with `pthread_exit`. Unwinding on through
    /// the loader would abort the process, so the thread sleeps until the process is gone.
    struct ParkOnUnwind;

    impl Drop for ParkOnUnwind {
        fn drop(&mut self) {
            loop {
                thread::park();
            }
        }
    }

    THREADS_IN_PYTHON.fetch_add(1, SeqCst);
    let park = ParkOnUnwind;
    let result = API.get().filter(|_| !IS_EXITING.load(SeqCst)).map(work);
    mem::forget(park);
    // In a child of `fork`, the count has been reset to 0.
    THREADS_IN_PYTHON.fetch_update(SeqCst, SeqCst, |inside| inside.checked_sub(1)).ok();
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

/// Calls the object of `key`, and passes its answer to `decode`, which must not panic.
pub(super) fn call<T>(
    key: u64,
    number: u64,
    input: &[u8],
    decode: impl Fn(&[u8]) -> Result<T>,
) -> Result<T> {
    let mut answer = None;
    let mut reply: Reply<'_> = &mut |bytes| answer = Some(decode(bytes));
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
            Err(error.carrying(Arc::new(ObjectKey(exception))))
        }
        (None, _) => Err(Error::new(ErrorKind::Usage, "Python is exiting")),
    }
}

/// Has Python free the retired objects, which it does when it is called with an unknown key.
pub(super) fn sweep() {
    call(0, 0, &[], |_| Ok(())).ok();
}

pub(super) fn threads_in_python() -> usize {
    THREADS_IN_PYTHON.load(SeqCst)
}

/// Takes the functions that [`PythonApi`] lists. A child of `fork` calls it again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_begin(api: *const PythonApi) {
    // SAFETY: the caller passes all the functions.
    API.get_or_init(|| unsafe { *api });
    THREADS_IN_PYTHON.store(0, SeqCst);
    calls::leave_loader();
}

/// Lets no more threads into Python, and returns how many are still there.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_end() -> usize {
    IS_EXITING.store(true, SeqCst);
    THREADS_IN_PYTHON.load(SeqCst)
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
    RETIRED_KEYS.try_lock().ok().and_then(|mut retired| retired.pop()).unwrap_or(0)
}

/// The key of the exception that caused `error`, all ones if a worker has failed, or 0.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_exception(error: Option<&flatbatch_error>) -> u64 {
    let exception = error.and_then(|error| error.source.carried());
    if exception.is_some_and(<dyn Any>::is::<WorkerFailure>) {
        return u64::MAX;
    }
    exception.and_then(<dyn Any>::downcast_ref::<ObjectKey>).map_or(0, |key| key.0)
}
