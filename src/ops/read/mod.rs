//! Ops that get at what a field holds.

mod get;

pub use get::Get;
