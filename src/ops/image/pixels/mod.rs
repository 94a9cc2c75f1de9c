//! Lazy images. Ops only collect a description; `render` then reads the region that it needs,
//! resamples it, and writes finished rows through a `canvas`, mostly straight into the arena.

pub(crate) mod alpha;
pub(crate) mod border;
mod canvas;
pub(super) mod effects;
pub(super) mod floats;
pub(crate) mod geometry;
pub(crate) mod layers;
pub(crate) mod lazy;
pub(crate) mod picture;
mod planar;
pub(crate) mod planes;
mod render;
mod resample;
pub(crate) mod sample_value;
pub(crate) mod uniform;
