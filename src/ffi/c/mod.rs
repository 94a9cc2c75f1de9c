//! The stable C ABI. `include/flatbatch.h` is generated from these files, comments included, in
//! the order in which they are declared here.

pub(super) mod batch;
pub(super) mod dataset;
mod fields;
pub(super) mod hooks;
pub(super) mod loader;
pub(super) mod op;
mod sample;
mod sized;
mod source;
pub(super) mod status;
/// cbindgen:ignore
#[cfg(test)]
mod tests;
pub(super) mod text;

use std::ffi::c_char;

/// The version of the ABI that this header describes. It grows when functions or fields are added.
pub const FLATBATCH_ABI_VERSION: u32 = 2;

/// The library's ABI version. It serves every program whose `FLATBATCH_ABI_VERSION` is no higher.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_abi_version() -> u32 {
    FLATBATCH_ABI_VERSION
}

/// The library's release, such as "0.1.0". The string is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
