//! Functions that only the Python package calls. They are not in the header, and may change in any
//! release. The library does not link to Python, which passes in the functions that it needs.

mod budget;
mod calls;
mod capsule;
#[cfg(feature = "cli")]
mod command;
mod dataset;
mod interpreter;
mod loader;
mod order;
mod pins;
mod user_code;
mod workers;
