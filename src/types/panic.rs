//! Panics that become errors, and print nothing.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use super::{Error, ErrorKind, Result};

thread_local! {
    /// Whether a panic on this thread would end in [`catch_panic`].
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    /// The file and line of the panic that is unwinding to there.
    static LOCATION: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Runs `work`, and turns a panic in it into an error of the kind [`ErrorKind::Bug`].
#[inline]
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    install_hook();
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    outcome.unwrap_or_else(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let message = owned.or_else(|| payload.downcast_ref().copied()).unwrap_or("no message");
        let location = LOCATION.try_with(RefCell::take).unwrap_or_default();
        Err(Error::new(ErrorKind::Bug, format!("it panicked: {message}{location}")))
    })
}

/// Keeps the panics that we catch from being printed. All others go to the program's own hook.
#[inline]
fn install_hook() {
    static INSTALLED: Once = Once::new();
    // A thread that is panicking may not set a hook.
    if INSTALLED.is_completed() || std::thread::panicking() {
        return;
    }
    INSTALLED.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            // A fuzzer's hook must see each panic of our own, even one that would pass for damage.
            let is_ours = || info.location().is_none_or(|at| !at.file().contains("/registry/"));
            if !CATCHING.get() || cfg!(panic = "abort") || (cfg!(fuzzing) && is_ours()) {
                earlier(info);
            } else if let Some(at) = info.location() {
                let location = format!(" ({}, line {})", at.file(), at.line());
                LOCATION.try_with(|kept| kept.replace(location)).ok();
            }
        }));
    });
}
