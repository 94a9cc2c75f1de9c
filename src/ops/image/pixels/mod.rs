//! Lazy images. Ops only collect a description. `render` then reads the region that it needs,
//! resamples it, and passes finished rows to a `writer`, mostly straight into the arena.

mod arrays;
pub(crate) mod border;
mod copy;
pub(super) mod effects;
pub(super) mod floats;
mod gather;
pub(crate) mod geometry;
mod layers;
pub(crate) mod lazy;
mod placement;
pub(crate) mod remap;
mod render;
mod resample;
pub(crate) mod uniform;
mod writer;
