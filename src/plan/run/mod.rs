//! Running a plan: the steps of one sample, and the work that is done for many rows at once.

mod ahead;
mod batch;
mod cache;
#[cfg(feature = "cli")]
mod examine;
mod follow;
mod grouped;
mod objects;
mod partial;
mod random_record;
mod sample;
mod size_check;
mod store;

pub(crate) use ahead::StepsAhead;
pub(super) use follow::Repeat;
pub(super) use objects::{KeepRows, ObjectPart};
pub(super) use sample::At;
pub(super) use size_check::SizeCheck;
