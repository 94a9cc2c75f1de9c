//! Memory that Python holds, counted against a limit that loaders may share.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Arc;

use crate::ffi::c::status::{flatbatch_error, return_value};
use crate::ffi::pointers::{into_handle, release, text_arg};
use crate::plan::Settings;
use crate::sys::{Budget, Reservation};
use crate::types::{ByteSize, Error, json};

/// Python's reference to a budget.
pub struct BudgetHandle(Arc<Budget>);

/// Gives the bytes that a JSON number, or text such as `"2GiB"`, stands for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_parse_size(
    size: *const c_char,
    bytes: Option<&mut MaybeUninit<u64>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    return_value((bytes, "bytes"), error, || {
        // SAFETY: the caller follows the header's rules for pointers.
        let size = json::parse("size", unsafe { text_arg(size, "size")? })?;
        serde_json::from_value(size).map(|ByteSize(bytes)| bytes).map_err(Error::spec)
    })
}

/// Makes a budget. Without a `limit`, it shares the loaders' default one.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_budget_new(
    limit: Option<&u64>,
    budget: &mut MaybeUninit<*mut BudgetHandle>,
) {
    let mut settings = Settings::default();
    settings.memory_limit = limit.copied().map(ByteSize);
    budget.write(into_handle(BudgetHandle(settings.budget())));
}

/// Gives its limit, what it has in use, and the room that is left.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_budget_bytes(
    BudgetHandle(budget): &BudgetHandle,
    bytes: &mut [u64; 3],
) {
    *bytes = [budget.limit(), budget.used(), budget.room()];
}

/// Frees the handle.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_budget_release(budget: Option<Box<BudgetHandle>>) {
    release(budget)
}

/// Makes an empty reservation.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_reservation_new(
    budget: &BudgetHandle,
    reservation: &mut MaybeUninit<*mut Reservation>,
) {
    reservation.write(into_handle(Reservation::new(&budget.0)));
}

/// Changes its size, and says whether the limit allowed that.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_reservation_resize(
    reservation: &mut Reservation,
    bytes: usize,
) -> bool {
    reservation.resize(bytes).is_ok()
}

/// Gives its bytes back.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_reservation_release(reservation: Option<Box<Reservation>>) {
    release(reservation)
}
