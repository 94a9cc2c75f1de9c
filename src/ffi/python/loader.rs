//! Previewing, waiting for and stopping a loader that may be running Python code.

use std::mem::MaybeUninit;
use std::time::Duration;
use std::{mem, thread};

use super::interpreter;
use crate::ffi::c::batch::flatbatch_batch;
use crate::ffi::c::loader::flatbatch_loader;
use crate::ffi::c::status::{flatbatch_error, return_value};
use crate::ffi::pointers::{arg, into_handle, release};
use crate::preview::contact_sheet;
use crate::types::Interrupt;

/// A PNG file. Python reads the first two fields.
#[repr(C)]
pub struct Png {
    data: *const u8,
    size: usize,
    owned: Vec<u8>,
}

/// Draws the contact sheet of a batch, which must have come from this loader.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_preview(
    loader: Option<&flatbatch_loader>,
    batch: Option<&flatbatch_batch>,
    samples: usize,
    png: Option<&mut MaybeUninit<*mut Png>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_value((png, "png"), error, || {
        let (loader, batch) = (arg(loader, "loader")?, arg(batch, "batch")?);
        let owned = contact_sheet(&loader.loader, &batch.batch, samples)?;
        Ok(into_handle(Png { data: owned.as_ptr(), size: owned.len(), owned }))
    })
}

/// Frees a PNG.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_png_release(png: Option<Box<Png>>) {
    release(png)
}

/// Waits for a batch without taking it. Python raises `KeyboardInterrupt` as a call returns, and
/// would lose a batch that the call had taken.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_wait(loader: Option<&flatbatch_loader>, milliseconds: u32) {
    if let Some(handle) = loader {
        handle.loader.wait(Duration::from_millis(milliseconds.into()));
    }
}

/// Tells a loader that it runs Python code, whose results may change from one pass to the next.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_mark_impure(loader: Option<&flatbatch_loader>) {
    if let Some(handle) = loader {
        handle.loader.mark_impure();
    }
}

/// Frees a loader's idle memory before a fork. The child would keep each page that is used again.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_release_spares(loader: Option<&flatbatch_loader>) {
    if let Some(handle) = loader {
        handle.loader.release_spares();
    }
}

/// Whether the calling thread works for a loader that has been closed.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_is_stopping() -> bool {
    Interrupt::check().is_err()
}

const IDLE: i32 = 0;
const WORKING: i32 = 1;
/// Some thread is in Python, where it may block for ever.
const CALLING: i32 = 2;

/// Tells a loader's threads to stop, and returns `IDLE`, `WORKING` or `CALLING`.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_stop(loader: Option<&flatbatch_loader>) -> i32 {
    let Some(flatbatch_loader { loader, .. }) = loader else { return IDLE };
    loader.stop();
    match (loader.would_wait(), interpreter::threads_in_python()) {
        (false, _) => IDLE,
        (true, 0) => WORKING,
        (true, _) => CALLING,
    }
}

/// As `flatbatch_loader_release`, but leaves any wait for Python code to another thread: a
/// finalizer may run while holding a lock that a callback needs.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_loader_release(loader: Option<Box<flatbatch_loader>>) {
    let Some(handle) = loader else { return };
    loop {
        match flatbatch_python_stop(Some(&handle)) {
            IDLE => return release(Some(handle)),
            WORKING => handle.loader.wait(Duration::from_millis(1)),
            _ => break,
        }
    }
    // If no thread can be spawned, the loader is leaked rather than waited for.
    let handle = mem::ManuallyDrop::new(handle);
    let closing = thread::Builder::new().name("flatbatch-close".into()).spawn(move || {
        drop(mem::ManuallyDrop::into_inner(handle));
        interpreter::sweep();
    });
    drop(closing);
}
