//! A training-data loader with flat memory and the least CPU per sample.

#[doc(hidden)]
pub mod jpeg;
pub mod sys;
