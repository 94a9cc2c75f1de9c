//! A caller's hooks, and the `user_data` that all callbacks share.

use std::ffi::c_void;

use super::sized::Extensible;
use crate::sys::Hooks;

/// A caller's `user_data`, which is destroyed on drop.
#[derive(Debug)]
pub(super) struct UserData {
    pub pointer: *mut c_void,
    pub destroy: Option<unsafe extern "C" fn(*mut c_void)>,
}

// SAFETY: the header makes the caller accept calls from any thread, and from several at once.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(destroy) = self.destroy {
            // SAFETY: the caller passed both for this purpose, and no callback is left to use it.
            unsafe { destroy(self.pointer) }
        }
    }
}

/// Callbacks on a loader's memory and threads, for pinning pages or setting affinity.
/// Each function is optional. They are called from any thread, with the loader's locks held, so
/// they must not call flatbatch or wait for a thread that does. None is called after `fork`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct flatbatch_hooks {
    /// The caller sets this to `sizeof(flatbatch_hooks)`.
    pub size: usize,
    /// The first argument of each function.
    pub user_data: *mut c_void,
    /// Called last: when the loader, its batches and their retained tensors are all released.
    pub destroy: Option<unsafe extern "C" fn(user_data: *mut c_void)>,
    /// A slab has been mapped. Each buffer that `flatbatch_batch_column` describes begins at the
    /// start of a slab of its own, which is page-aligned, and is used again for later batches.
    pub slab_mapped:
        Option<unsafe extern "C" fn(user_data: *mut c_void, start: *mut c_void, bytes: usize)>,
    /// A slab is unmapped as soon as this returns. Until then, none of its pages is given back.
    pub slab_unmapped:
        Option<unsafe extern "C" fn(user_data: *mut c_void, start: *mut c_void, bytes: usize)>,
    /// Called on each of the loader's threads, before its first sample.
    pub thread_started: Option<unsafe extern "C" fn(user_data: *mut c_void, index: usize)>,
    /// Called on each of the loader's threads, after its last sample.
    pub thread_stopped: Option<unsafe extern "C" fn(user_data: *mut c_void, index: usize)>,
}

// SAFETY: it is `repr(C)`, begins with its size, and holds only integers and nullable pointers.
unsafe impl Extensible for flatbatch_hooks {}

/// Hooks whose `user_data` the library has taken over.
#[derive(Debug)]
pub(super) struct CallerHooks {
    data: UserData,
    slab: [Option<unsafe extern "C" fn(*mut c_void, *mut c_void, usize)>; 2],
    thread: [Option<unsafe extern "C" fn(*mut c_void, usize)>; 2],
}

impl CallerHooks {
    /// # Safety
    /// The functions can be called as the header says, until `destroy` is.
    pub unsafe fn new(hooks: flatbatch_hooks) -> Self {
        Self {
            data: UserData { pointer: hooks.user_data, destroy: hooks.destroy },
            slab: [hooks.slab_mapped, hooks.slab_unmapped],
            thread: [hooks.thread_started, hooks.thread_stopped],
        }
    }

    fn call_slab_hook(&self, which: usize, start: *mut u8, bytes: usize) {
        if let Some(hook) = self.slab[which] {
            // SAFETY: guaranteed by the caller of `new`.
            unsafe { hook(self.data.pointer, start.cast(), bytes) }
        }
    }

    fn call_thread_hook(&self, which: usize, index: usize) {
        if let Some(hook) = self.thread[which] {
            // SAFETY: guaranteed by the caller of `new`.
            unsafe { hook(self.data.pointer, index) }
        }
    }
}

impl Hooks for CallerHooks {
    fn slab_mapped(&self, start: *mut u8, bytes: usize) {
        self.call_slab_hook(0, start, bytes);
    }

    fn slab_unmapped(&self, start: *mut u8, bytes: usize) {
        self.call_slab_hook(1, start, bytes);
    }

    fn thread_started(&self, index: usize) {
        self.call_thread_hook(0, index);
    }

    fn thread_stopped(&self, index: usize) {
        self.call_thread_hook(1, index);
    }
}
