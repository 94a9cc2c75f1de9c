//! Lazy images. Ops only collect a description; `render` then reads the region that it needs,
//! resamples it, and writes finished rows through a `canvas`, mostly straight into the arena.

pub(crate) mod border;
mod canvas;
pub(super) mod effects;
pub(super) mod floats;
pub(crate) mod geometry;
mod layers;
pub(crate) mod lazy;
mod planar;
mod render;
mod resample;
pub(crate) mod uniform;
