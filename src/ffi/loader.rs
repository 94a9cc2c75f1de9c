//! Loaders.

use std::ffi::{CString, c_char};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::batch::{flatbatch_batch, layout_code};
use super::dataset::flatbatch_dataset;
use super::guard::{
    Extensible, boxed, c_string, given, given_slice, given_text, guard, guard_status, output,
    read_sized, release,
};
use super::hooks::{CallerHooks, flatbatch_hooks};
use super::op::flatbatch_op;
use super::status::{FLATBATCH_END_OF_EPOCH, FLATBATCH_OK, FLATBATCH_TIMEOUT, flatbatch_error};
use super::text::{answer, flatbatch_text};
use crate::loader::{Loader, Next, skips};
use crate::plan::Spec;
use crate::sys::Hooks;
use crate::types::{Result, json};

/// Makes batches on its own threads, ahead of their use. After `fork`, the child's calls fail
/// with `FLATBATCH_ERROR_USAGE`, and its release does nothing to the parent.
pub struct flatbatch_loader {
    pub(super) loader: Loader,
    names: Arc<[CString]>,
    quiet: bool,
}

/// What a loader needs that JSON cannot hold. Zero is the default of every field.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct flatbatch_loader_options {
    /// The caller sets this to `sizeof(flatbatch_loader_options)`.
    pub size: usize,
    /// Takes the place of the spec's `source`.
    pub dataset: *const flatbatch_dataset,
    /// Not zero keeps skipped records off standard error. See `flatbatch_batch_warning`.
    pub quiet: i64,
    /// The caller's own ops, which the spec can then name.
    pub ops: *const *const flatbatch_op,
    /// The number of `ops`.
    pub op_count: usize,
    /// The loader takes their `user_data` over, even if it cannot be made.
    pub hooks: *const flatbatch_hooks,
}

// SAFETY: it is `repr(C)`, begins with its size, and holds only integers and raw pointers.
unsafe impl Extensible for flatbatch_loader_options {}

/// The body of a function that does something to a loader, and gives nothing back.
///
/// # Safety
/// The header's rules hold for both pointers.
unsafe fn act(
    loader: *const flatbatch_loader,
    error: *mut *mut flatbatch_error,
    act: impl FnOnce(&Loader) -> Result<()>,
) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { guard(error, || act(&given(loader, "loader")?.loader)) }
}

/// Checks a JSON spec, opens its source and starts the threads. Any mistake in the spec is found
/// here, as `FLATBATCH_ERROR_SPEC`, and so is a batch that cannot fit in `memory_limit`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_new(
    spec: *const c_char,
    loader: *mut *mut flatbatch_loader,
    error: *mut *mut flatbatch_error,
) -> i32 {
    let no_options = size_of::<usize>();
    // SAFETY: the caller keeps the header's rules, and a size alone is a whole struct of options.
    unsafe { flatbatch_loader_new_with(spec, ptr::from_ref(&no_options).cast(), loader, error) }
}

/// As `flatbatch_loader_new`, with options. They are not used after the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_new_with(
    spec: *const c_char,
    options: *const flatbatch_loader_options,
    loader: *mut *mut flatbatch_loader,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe {
        guard(error, || {
            let made = output(loader, ptr::null_mut(), "loader");
            let options = read_sized(options, "options")?;
            let hooks = match options.hooks.is_null() {
                true => None,
                false => Some(CallerHooks::new(read_sized(options.hooks, "options->hooks")?)),
            };
            let (made, hooks) = (made?, hooks.map(|hooks| Arc::new(hooks) as Arc<dyn Hooks>));
            let ops = given_slice(options.ops, options.op_count, "options->ops")?.iter();
            let ops = ops.map(|&op| Ok(Arc::clone(&given(op, "options->ops[i]")?.0)));
            let ops = ops.collect::<Result<Vec<_>>>()?;
            let data = options.dataset.as_ref().map(|data| data.0.clone());
            let spec = Spec::from_json(given_text(spec, "spec")?, data, &ops)?;
            let names = spec.columns.iter().map(|(name, _)| c_string(name)).collect();
            *made = boxed(flatbatch_loader {
                loader: Loader::new(&spec, hooks)?,
                names,
                quiet: options.quiet != 0,
            });
            Ok(())
        })
    }
}

/// Gives an object with `rank`, `world_size`, `steps` (an epoch's) and `columns`: objects with
/// `name`, `layout` (a number, as in `flatbatch_column`), `dtype`, `channels_last` and `shape`
/// (a row's extents, with null for those that vary).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_describe(
    loader: *const flatbatch_loader,
    json: *mut *mut flatbatch_text,
    error: *mut *mut flatbatch_error,
) -> i32 {
    let describe = |flatbatch_loader { loader, .. }: &flatbatch_loader| {
        let columns = loader.pool().schema().columns.iter().map(|column| {
            let (layout, dtype) = (layout_code(&column.layout), column.dtype());
            let shape = column.value_type.tensor().map(|(_, shape)| shape);
            json!({"name": column.name, "layout": layout, "dtype": dtype, "shape": shape, "channels_last": column.form.channels_last})
        });
        let ((rank, world_size), columns) = (loader.ranks(), columns.collect::<Vec<_>>());
        Ok(
            json!({"rank": rank, "world_size": world_size, "steps": loader.steps(), "columns": columns}),
        )
    };
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe { answer((loader, "loader"), json, error, describe) }
}

/// Gives the number of batches in an epoch, which is the same on every rank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_steps(
    loader: *const flatbatch_loader,
    steps: *mut u64,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe {
        guard(error, || {
            let steps = output(steps, 0, "steps")?;
            *steps = given(loader, "loader")?.loader.steps();
            Ok(())
        })
    }
}

/// Makes the next pass begin at `step` of `epoch`. Step 0 of the epoch that a loaded state is in
/// keeps the state's place. A step past the epoch's end is `FLATBATCH_ERROR_SPEC`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_set_epoch(
    loader: *const flatbatch_loader,
    epoch: u64,
    step: u64,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe { act(loader, error, |loader| loader.set_epoch(epoch, step)) }
}

/// Begins the next pass, and ends the one before. That one counts as an epoch if it gave a batch
/// or an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_start_epoch(
    loader: *const flatbatch_loader,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe { act(loader, error, Loader::start_epoch) }
}

/// Waits up to `timeout_ms` for the pass's next batch; a negative time waits for ever.
///
/// Returns `FLATBATCH_OK` with a batch, `FLATBATCH_END_OF_EPOCH`, `FLATBATCH_TIMEOUT` or an error.
/// Errors come in the order of the batches. One ends the pass, and the loader stays usable.
/// Before `flatbatch_loader_start_epoch` it is `FLATBATCH_ERROR_USAGE`. While it waits, other calls
/// that read or move the loader's place wait too; stopping and closing do not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_next(
    loader: *const flatbatch_loader,
    timeout_ms: i64,
    batch: *mut *mut flatbatch_batch,
    error: *mut *mut flatbatch_error,
) -> i32 {
    let next = |own: &flatbatch_loader, place: &mut *mut flatbatch_batch| {
        Ok(match own.loader.next(u64::try_from(timeout_ms).ok().map(Duration::from_millis))? {
            Next::EndOfEpoch => FLATBATCH_END_OF_EPOCH,
            Next::Timeout => FLATBATCH_TIMEOUT,
            Next::Batch(batch, warnings) => {
                skips::warn(if own.quiet { &[] } else { &warnings });
                *place = boxed(flatbatch_batch::new(batch, &own.names, &warnings));
                FLATBATCH_OK
            }
        })
    };
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe {
        guard_status(error, || {
            let place = output(batch, ptr::null_mut(), "batch")?;
            next(given(loader, "loader")?, place)
        })
    }
}

/// Gives the batch that is likely to come next, without waiting and without handing it out: the
/// loader's place does not move. It is for starting a copy to a device early.
///
/// Returns `FLATBATCH_TIMEOUT` if that batch is not ready, or has failed. Otherwise the batch has
/// no warnings, and shares its memory and its `serial` with the one that `flatbatch_loader_next`
/// gives, in this pass or the next, unless another place is chosen first. Release both.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_peek(
    loader: *const flatbatch_loader,
    batch: *mut *mut flatbatch_batch,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe {
        guard_status(error, || {
            let place = output(batch, ptr::null_mut(), "batch")?;
            let own = given(loader, "loader")?;
            let Some(coming) = own.loader.peek()? else { return Ok(FLATBATCH_TIMEOUT) };
            *place = boxed(flatbatch_batch::new(coming, &own.names, &[]));
            Ok(FLATBATCH_OK)
        })
    }
}

/// Gives the place after the last batch that was handed out: an object of a few numbers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_state(
    loader: *const flatbatch_loader,
    json: *mut *mut flatbatch_text,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe { answer((loader, "loader"), json, error, |own| Ok(json!(own.loader.state()?))) }
}

/// Makes the next pass go on from a saved state, at any world size, batch size or thread count.
/// The state of another dataset or order is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_load_state(
    loader: *const flatbatch_loader,
    state: *const c_char,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe {
        act(loader, error, |loader| {
            let state = json::parse("state", given_text(state, "state")?)?;
            loader.load_state(&json::typed("key", &state).map_err(|e| e.at("the state"))?)
        })
    }
}

/// Gives an object with `samples`, `skipped`, `bottleneck`, `seconds_elapsed`, `seconds_waited`,
/// `seconds_waited_for_storage`, `cpu_seconds` by stage, `threads`, `memory_planned`,
/// `memory_in_use`, `memory_limit` and `batches_held`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_stats(
    loader: *const flatbatch_loader,
    json: *mut *mut flatbatch_text,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe { answer((loader, "loader"), json, error, |own| Ok(json!(own.loader.stats()?))) }
}

/// Gives a list of the latest skipped records, each with its cause.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_errors(
    loader: *const flatbatch_loader,
    json: *mut *mut flatbatch_text,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe { answer((loader, "loader"), json, error, |own| Ok(json!(own.loader.errors()?))) }
}

/// As `flatbatch_loader_close`, but only tells the threads to stop, and does not wait for them. It
/// is for a finalizer, or for a thread that holds a lock which a callback needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_stop(
    loader: *const flatbatch_loader,
    error: *mut *mut flatbatch_error,
) -> i32 {
    let stop = |loader: &Loader| {
        loader.stop();
        Ok(())
    };
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe { act(loader, error, stop) }
}

/// Stops the threads, waits for them, and frees the memory that nobody holds. A call that is
/// waiting for a batch on another thread fails with `FLATBATCH_ERROR_USAGE`, as do later ones. It
/// may be called again. On a loader's own thread, it does not wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_close(
    loader: *const flatbatch_loader,
    error: *mut *mut flatbatch_error,
) -> i32 {
    let close = |loader: &Loader| {
        loader.close();
        Ok(())
    };
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe { act(loader, error, close) }
}

/// Closes a loader and frees it. Its batches and retained tensors stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_loader_release(loader: *mut flatbatch_loader) {
    // SAFETY: the caller gives up null or a live loader.
    unsafe { release(loader) }
}
