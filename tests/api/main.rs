//! The Rust API, used as its users would.

mod by_hand;
mod extending;
mod options;
mod same_bytes;
mod stored;
