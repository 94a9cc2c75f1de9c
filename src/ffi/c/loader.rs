//! Loaders.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::batch::{flatbatch_batch, layout_code};
use super::dataset::flatbatch_dataset;
use super::hooks::{CallerHooks, flatbatch_hooks};
use super::op::flatbatch_op;
use super::sized::{Extensible, read_sized};
use super::status::{
    FLATBATCH_END_OF_EPOCH, FLATBATCH_OK, FLATBATCH_TIMEOUT, flatbatch_error, guard, guard_status,
    return_value,
};
use super::text::{flatbatch_text, return_json};
use crate::ffi::pointers::{arg, c_string, into_handle, out_arg, release, slice_arg, text_arg};
use crate::loader::{Loader, Next, skips};
use crate::plan::{Given, Spec};
use crate::sys::Hooks;
use crate::types::{Result, json};

/// Makes batches on its own threads, ahead of their use. After `fork`, the child's calls fail
/// with `FLATBATCH_ERROR_USAGE`, and its release does nothing to the parent.
pub struct flatbatch_loader {
    pub(in crate::ffi) loader: Loader,
    names: Arc<[CString]>,
    quiet: bool,
}

/// What a loader needs that JSON cannot hold. Zero is the default of every field.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct flatbatch_loader_options {
    /// The caller sets this to `sizeof(flatbatch_loader_options)`.
    pub size: usize,
    /// Replaces the spec's `source`.
    pub dataset: *const flatbatch_dataset,
    /// If not zero, skipped records are not printed to standard error. See
    /// `flatbatch_batch_warning`.
    pub quiet: i64,
    /// The caller's own ops, which the spec can then name.
    pub ops: *const *const flatbatch_op,
    /// The number of `ops`.
    pub op_count: usize,
    /// The loader takes their `user_data` over, even if it cannot be made.
    pub hooks: *const flatbatch_hooks,
    /// Further datasets, which the spec refers to by number, as in `{"dataset": 0}`.
    pub datasets: *const *const flatbatch_dataset,
    /// The number of `datasets`.
    pub dataset_count: usize,
}

// SAFETY: it is `repr(C)`, begins with its size, and holds only integers and raw pointers.
unsafe impl Extensible for flatbatch_loader_options {}

/// The body of a C function that acts on a loader and returns only a status.
fn with_loader(
    loader: Option<&flatbatch_loader>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
    act: impl FnOnce(&Loader) -> Result<()>,
) -> i32 {
    guard(error, || act(&arg(loader, "loader")?.loader))
}

/// Checks a JSON spec, opens its source and starts the threads. Any mistake in the spec is found
/// here, as `FLATBATCH_ERROR_SPEC`, and so is a batch that cannot fit in `memory_limit`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_new(
    spec: *const c_char,
    loader: Option<&mut MaybeUninit<*mut flatbatch_loader>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    let no_options = size_of::<usize>();
    // SAFETY: the caller follows the header's rules, and a lone size is valid as empty options.
    unsafe { flatbatch_loader_new_with(spec, ptr::from_ref(&no_options).cast(), loader, error) }
}

/// As `flatbatch_loader_new`, with options. They are not used after the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_new_with(
    spec: *const c_char,
    options: *const flatbatch_loader_options,
    loader: Option<&mut MaybeUninit<*mut flatbatch_loader>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    // SAFETY: the caller follows the header's rules for pointers.
    guard(error, || unsafe { new_loader(spec, options, loader, |_| ()) })
}

/// The body of `flatbatch_loader_new_with`. `adjust` may change the spec once it has been read.
///
/// # Safety
/// The header's rules hold for `spec` and `options`.
pub(in crate::ffi) unsafe fn new_loader(
    spec: *const c_char,
    options: *const flatbatch_loader_options,
    loader: Option<&mut MaybeUninit<*mut flatbatch_loader>>,
    adjust: impl FnOnce(&mut Spec),
) -> Result<()> {
    let out = out_arg(loader, "loader");
    // SAFETY: guaranteed by the caller.
    let (out, quiet, hooks, mut spec) = unsafe {
        let options = read_sized(options, "options")?;
        let hooks = match options.hooks.is_null() {
            true => None,
            false => Some(CallerHooks::new(read_sized(options.hooks, "options->hooks")?)),
        };
        let (out, hooks) = (out?, hooks.map(|hooks| Arc::new(hooks) as Arc<dyn Hooks>));
        let ops = slice_arg(options.ops, options.op_count, "options->ops")?.iter();
        let ops = ops.map(|&op| Ok(Arc::clone(&arg(op.as_ref(), "options->ops[i]")?.0)));
        let datasets =
            slice_arg(options.datasets, options.dataset_count, "options->datasets")?.iter();
        let datasets =
            datasets.map(|&data| Ok(arg(data.as_ref(), "options->datasets[i]")?.0.clone()));
        let data = options.dataset.as_ref().map(|data| data.0.clone());
        let given = Given {
            data,
            ops: ops.collect::<Result<_>>()?,
            datasets: datasets.collect::<Result<_>>()?,
            interpreter: None,
        };
        (out, options.quiet != 0, hooks, Spec::from_json(text_arg(spec, "spec")?, &given)?)
    };
    adjust(&mut spec);
    let names = spec.columns.iter().map(|(name, _)| c_string(name)).collect();
    let loader = Loader::new(&spec, hooks)?;
    if !quiet {
        loader.print_warnings();
    }
    *out = into_handle(flatbatch_loader { loader, names, quiet });
    Ok(())
}

/// Gives an object with `rank`, `world_size`, `steps` (an epoch's), `warnings` and `columns`:
/// objects with `name`, `layout` (a number, as in `flatbatch_column`), `dtype`, `channels_last`,
/// `views` (their number, or null) and `shape` (a row's extents, with null for those that vary).
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_loader_describe(
    loader: Option<&flatbatch_loader>,
    json: Option<&mut MaybeUninit<*mut flatbatch_text>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_json((loader, "loader"), json, error, |handle| {
        Ok(describe(&handle.loader, Some(handle.loader.steps())))
    })
}

pub(in crate::ffi) fn describe(loader: &Loader, steps: Option<u64>) -> serde_json::Value {
    let columns = loader.pool().schema().columns.iter().map(|column| {
        let (layout, dtype) = (layout_code(&column.layout), column.dtype());
        let shape = column.value_type.tensor().map(|(_, shape)| shape);
        json!({"name": column.name, "layout": layout, "dtype": dtype, "shape": shape, "channels_last": column.options.channels_last, "views": column.options.views})
    });
    let ((rank, world_size), columns) = (loader.ranks(), columns.collect::<Vec<_>>());
    json!({"rank": rank, "world_size": world_size, "steps": steps, "columns": columns, "warnings": loader.warnings()})
}

/// Gives the number of batches in an epoch, which is the same on every rank. With a `batcher`, epochs
/// may differ, and this is the first one's.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_loader_steps(
    loader: Option<&flatbatch_loader>,
    steps: Option<&mut MaybeUninit<u64>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_value((steps, "steps"), error, || Ok(arg(loader, "loader")?.loader.steps()))
}

/// Gives the number of batches that the next pass will have, which is fewer if it resumes an epoch.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_loader_next_steps(
    loader: Option<&flatbatch_loader>,
    steps: Option<&mut MaybeUninit<u64>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_value((steps, "steps"), error, || arg(loader, "loader")?.loader.next_steps())
}

/// Gives the epoch of the pass that is under way, or else of the next one. A pass is under way until
/// its end or an error has been returned, or another position is chosen.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_loader_epoch(
    loader: Option<&flatbatch_loader>,
    epoch: Option<&mut MaybeUninit<u64>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_value((epoch, "epoch"), error, || arg(loader, "loader")?.loader.current_epoch())
}

/// Makes the next pass begin at `step` of `epoch`. Step 0 of the epoch that a loaded state is in
/// keeps that state's position. A step past the epoch's end is `FLATBATCH_ERROR_SPEC`.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_loader_set_epoch(
    loader: Option<&flatbatch_loader>,
    epoch: u64,
    step: u64,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    with_loader(loader, error, |loader| loader.set_epoch(epoch, step))
}

/// Begins the next pass, and ends the one before. That one counts as an epoch if it gave a batch
/// or an error.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_loader_start_epoch(
    loader: Option<&flatbatch_loader>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    with_loader(loader, error, Loader::start_epoch)
}

/// Waits up to `timeout_ms` for the pass's next batch; a negative time waits for ever.
///
/// Returns `FLATBATCH_OK` with a batch, `FLATBATCH_END_OF_EPOCH`, `FLATBATCH_TIMEOUT` or an error.
/// Errors come in the order of the batches. One ends the pass, and the loader stays usable.
/// Before `flatbatch_loader_start_epoch` it is `FLATBATCH_ERROR_USAGE`. While it waits, other calls
/// that read or move the loader's position wait too; stopping and closing do not.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_loader_next(
    loader: Option<&flatbatch_loader>,
    timeout_ms: i64,
    batch: Option<&mut MaybeUninit<*mut flatbatch_batch>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    let timeout = u64::try_from(timeout_ms).ok().map(Duration::from_millis);
    guard_status(error, || {
        let out = out_arg(batch, "batch")?;
        let handle = arg(loader, "loader")?;
        Ok(match handle.loader.next(timeout)? {
            Next::EndOfEpoch => FLATBATCH_END_OF_EPOCH,
            Next::Timeout => FLATBATCH_TIMEOUT,
            Next::Batch(batch, warnings) => {
                skips::warn(if handle.quiet { &[] } else { &warnings });
                *out = into_handle(flatbatch_batch::new(batch, &handle.names, &warnings));
                FLATBATCH_OK
            }
        })
    })
}

/// Gives the batch that is likely to come next, without waiting and without handing it out: the
/// loader's position does not move. It is for starting a copy to a device early.
///
/// Returns `FLATBATCH_TIMEOUT` if that batch is not ready, or has failed. Otherwise the batch has
/// no warnings, and shares its memory and its `serial` with the one that `flatbatch_loader_next`
/// gives, in this pass or the next, unless another position is chosen first. Release both.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_loader_peek(
    loader: Option<&flatbatch_loader>,
    batch: Option<&mut MaybeUninit<*mut flatbatch_batch>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    guard_status(error, || {
        let out = out_arg(batch, "batch")?;
        let handle = arg(loader, "loader")?;
        let Some(upcoming) = handle.loader.peek()? else { return Ok(FLATBATCH_TIMEOUT) };
        *out = into_handle(flatbatch_batch::new(upcoming, &handle.names, &[]));
        Ok(FLATBATCH_OK)
    })
}

/// Gives the position after the last batch that was handed out: an object of a few numbers.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_loader_state(
    loader: Option<&flatbatch_loader>,
    json: Option<&mut MaybeUninit<*mut flatbatch_text>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_json((loader, "loader"), json, error, |handle| Ok(json!(handle.loader.state()?)))
}

/// Makes the next pass go on from a saved state, at any world size, batch size or thread count.
/// The state of another dataset or order is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_load_state(
    loader: Option<&flatbatch_loader>,
    state: *const c_char,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    // SAFETY: the caller follows the header's rules for pointers.
    unsafe {
        with_loader(loader, error, |loader| {
            let state = json::parse("state", text_arg(state, "state")?)?;
            loader.load_state(&json::typed("key", &state).map_err(|e| e.at("the state"))?)
        })
    }
}

/// Gives an object with `samples`, `skipped`, `bottleneck`, `seconds_elapsed`, `seconds_waited`,
/// `seconds_waited_for_storage`, `cpu_seconds` by stage, `threads`, `io_threads`, `memory_planned`,
/// `memory_in_use`, `memory_limit` and `batches_held`.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_loader_stats(
    loader: Option<&flatbatch_loader>,
    json: Option<&mut MaybeUninit<*mut flatbatch_text>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_json((loader, "loader"), json, error, |handle| Ok(json!(handle.loader.stats()?)))
}

/// Gives a list of the latest skipped records, each with its cause.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_loader_errors(
    loader: Option<&flatbatch_loader>,
    json: Option<&mut MaybeUninit<*mut flatbatch_text>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_json((loader, "loader"), json, error, |handle| Ok(json!(handle.loader.errors()?)))
}

/// As `flatbatch_loader_close`, but only tells the threads to stop, and does not wait for them. It
/// is for a finalizer, or for a thread that holds a lock which a callback needs.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_loader_stop(
    loader: Option<&flatbatch_loader>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    let stop = |loader: &Loader| {
        loader.stop();
        Ok(())
    };
    with_loader(loader, error, stop)
}

/// Stops the threads, waits for them, and frees the memory that nobody holds. A call that is
/// waiting for a batch on another thread fails with `FLATBATCH_ERROR_USAGE`, as do later ones. It
/// may be called again. On a loader's own thread, it does not wait.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_loader_close(
    loader: Option<&flatbatch_loader>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    let close = |loader: &Loader| {
        loader.close();
        Ok(())
    };
    with_loader(loader, error, close)
}

/// Closes a loader and frees it. Its batches and retained tensors stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_loader_release(loader: Option<Box<flatbatch_loader>>) {
    release(loader)
}
