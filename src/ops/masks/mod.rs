//! Ops that make masks: of objects, of real pixels, and of patches to hide.

mod block_mask;
mod instance_masks;
mod pixel_mask;

pub use block_mask::BlockMask;
pub use instance_masks::InstanceMasks;
pub use pixel_mask::PixelMask;
