//! The `flatbatch` command, for which the wheel has no binary.

use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use crate::ffi::pointers::slice_arg;

/// Runs the command, and gives its exit status. `argv` has `size` bytes: the command's name and
/// its arguments, with a NUL between each two.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_command(argv: *const c_char, size: usize) -> u8 {
    // SAFETY: the caller passes that many bytes.
    let argv = unsafe { slice_arg(argv.cast::<u8>(), size, "argv") }.unwrap_or_default();
    crate::run_command(argv.split(|&byte| byte == 0).map(|arg| OsStr::from_bytes(arg).to_owned()))
}
