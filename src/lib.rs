//! A training-data loader with flat memory and the least CPU per sample.

pub mod sys;
