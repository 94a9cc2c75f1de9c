//! A flag by which Ctrl-C stops the opening of a dataset.

use crate::ffi::pointers::{into_handle, release};
use crate::types::Interrupt;

#[unsafe(no_mangle)]
extern "C" fn flatbatch_python_interrupt_new(flag: Option<&mut *mut Interrupt>) {
    flag.into_iter().for_each(|flag| *flag = into_handle(Interrupt::new()));
}

/// Makes the calling thread's long work stop once the flag is raised.
#[unsafe(no_mangle)]
extern "C" fn flatbatch_python_interrupt_heed(flag: Option<&Interrupt>) {
    flag.into_iter().for_each(Interrupt::heed);
}

#[unsafe(no_mangle)]
extern "C" fn flatbatch_python_interrupt_raise(flag: Option<&Interrupt>) {
    flag.into_iter().for_each(Interrupt::raise);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn flatbatch_python_interrupt_release(flag: *mut Interrupt) {
    // SAFETY: the caller hands over null or a live flag.
    unsafe { release(flag) }
}
