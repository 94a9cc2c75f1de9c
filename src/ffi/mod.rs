//! Calls from other languages: the stable C ABI, and the private calls of the Python package.

// The names are C's, and the safety rules for callers are stated once, at the top of the header.
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod c;
/// cbindgen:ignore
mod dlpack;
mod pointers;
/// cbindgen:ignore
mod python;
mod type_names;
