//! Everything that is guessed about how a text file is written.
//!
//! These guesses are released, so they stay. Add none, and give none to a new format.

pub(super) mod dialect;
pub(crate) mod encoding;
pub(super) mod header;
