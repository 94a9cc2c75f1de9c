//! Private to the Python package: the `flatbatch` command, which the wheel has no binary for.

use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use super::guard::given_slice;

/// Runs the command, and gives its exit status. `words` has `size` bytes: the command's name and
/// its arguments, with a NUL between each two.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_command(words: *const c_char, size: usize) -> u8 {
    // SAFETY: the caller passes that many bytes.
    let words = unsafe { given_slice(words.cast::<u8>(), size, "words") }.unwrap_or_default();
    crate::run_command(
        words.split(|&byte| byte == 0).map(|word| OsStr::from_bytes(word).to_owned()),
    )
}
