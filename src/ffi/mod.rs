//! The C ABI. `include/flatbatch.h` is generated from these files, comments included.

// The names are C's, and the rules that every caller must keep stand once, atop the header.
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod batch;
/// cbindgen:ignore
mod combine;
/// cbindgen:ignore
#[cfg(feature = "cli")]
mod command;
mod dataset;
mod declared;
/// cbindgen:ignore
mod dlpack;
mod fields;
mod guard;
mod hooks;
/// cbindgen:ignore
mod interpreter;
/// cbindgen:ignore
mod interrupt;
mod loader;
mod op;
/// cbindgen:ignore
mod pins;
/// cbindgen:ignore
mod preview;
/// cbindgen:ignore
mod python;
/// cbindgen:ignore
mod python_code;
/// cbindgen:ignore
mod record;
mod sample;
mod source;
mod status;
/// cbindgen:ignore
#[cfg(test)]
mod tests;
mod text;

use std::ffi::c_char;

/// The version of the ABI that this header describes. It grows when functions or fields are added.
pub const FLATBATCH_ABI_VERSION: u32 = 1;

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
