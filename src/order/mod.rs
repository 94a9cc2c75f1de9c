//! Which record goes where: pure functions of the seed, the epoch and a position.

mod epoch;
mod lanes;
mod permutation;
mod steps;

pub(crate) use epoch::{EpochOrder, Order};
pub(crate) use lanes::lanes_drawn;
pub(crate) use permutation::Permutation;
pub(crate) use steps::{Position, Schedule, Share, Tail};
