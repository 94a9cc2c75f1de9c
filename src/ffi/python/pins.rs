//! Hooks that pin slabs for copies to a GPU.
//!
//! They must be native code. One made with ctypes would wait for the GIL under the loader's locks,
//! and Ctrl-C could cut it short and leave a pinned page to be unmapped. The library does not link
//! to a GPU's runtime, so Python passes in three of its functions.

use std::collections::HashMap;
use std::ffi::{c_int, c_uint, c_void};
use std::sync::Mutex;

use crate::ffi::c::hooks::flatbatch_hooks;
use crate::ffi::pointers::{into_handle, release};
use crate::types::lock;

type Pin = unsafe extern "C" fn(*mut c_void, usize, c_uint) -> c_int;
type Unpin = unsafe extern "C" fn(*mut c_void) -> c_int;
type SetDevice = unsafe extern "C" fn(c_int) -> c_int;

enum Slab {
    Unpinned { bytes: usize },
    Pinned,
    PinFailed,
}

pub struct Pins {
    pin: Pin,
    unpin: Unpin,
    set_device: SetDevice,
    device: c_int,
    /// By address.
    slabs: Mutex<HashMap<usize, Slab>>,
}

/// Fills `hooks` with ones that unpin each pinned slab before it is unmapped. Their `user_data`
/// is for [`flatbatch_python_pin`].
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_hooks(
    hooks: &mut flatbatch_hooks,
    pin: Pin,
    unpin: Unpin,
    set_device: SetDevice,
    device: c_int,
) {
    *hooks = flatbatch_hooks {
        size: size_of::<flatbatch_hooks>(),
        user_data: into_handle(Pins { pin, unpin, set_device, device, slabs: Mutex::default() })
            .cast(),
        destroy: Some(destroy),
        slab_mapped: Some(mapped),
        slab_unmapped: Some(unmapped),
        thread_started: Some(started),
        thread_stopped: None,
    };
}

/// Pins the slab at `start`, if there is one and this is the first call for it. Gives the status
/// of the function that pins, or else 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_pin(
    pins: &Pins,
    start: *mut c_void,
    flags: c_uint,
) -> c_int {
    let mut slabs = lock(&pins.slabs);
    let Some(slab) = slabs.get_mut(&start.addr()) else { return 0 };
    let Slab::Unpinned { bytes } = *slab else { return 0 };
    // SAFETY: the slab is mapped, and stays so while the lock is held.
    let status = unsafe { (pins.pin)(start, bytes, flags) };
    *slab = if status == 0 { Slab::Pinned } else { Slab::PinFailed };
    status
}

unsafe extern "C" fn mapped(pins: *mut c_void, start: *mut c_void, bytes: usize) {
    // SAFETY: `pins` is the box made above, which lives until `destroy`.
    let pins = unsafe { &*pins.cast::<Pins>() };
    lock(&pins.slabs).insert(start.addr(), Slab::Unpinned { bytes });
}

unsafe extern "C" fn unmapped(pins: *mut c_void, start: *mut c_void, _bytes: usize) {
    // SAFETY: `pins` lives until `destroy`, and the slab is still mapped.
    unsafe {
        let pins = &*pins.cast::<Pins>();
        if let Some(Slab::Pinned) = lock(&pins.slabs).remove(&start.addr()) {
            (pins.unpin)(start);
        }
    }
}

/// A worker may unpin a slab, which would otherwise give every rank a context on device 0.
unsafe extern "C" fn started(pins: *mut c_void, _index: usize) {
    // SAFETY: `pins` lives until `destroy`, and any thread may select a device.
    unsafe {
        let pins = &*pins.cast::<Pins>();
        (pins.set_device)(pins.device);
    }
}

unsafe extern "C" fn destroy(pins: *mut c_void) {
    // SAFETY: `pins` is the box made above, and this is the last call.
    unsafe { release(Some(Box::from_raw(pins.cast::<Pins>()))) }
}
