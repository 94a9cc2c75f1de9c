//! Where a lazy image's pixels come from.

use super::planes::{Extents, Planes, PlanesMut};
use crate::sys::Scratch;
use crate::types::Result;

/// A rectangle of a picture that has first been made `reduction` times smaller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
    pub reduction: usize,
}

impl Region {
    pub fn area(self) -> usize {
        self.width * self.height
    }

    /// The least region that holds both.
    pub fn union(self, other: Self) -> Self {
        let (x, y) = (self.x.min(other.x), self.y.min(other.y));
        let width = (self.x + self.width).max(other.x + other.width) - x;
        let height = (self.y + self.height).max(other.y + other.height) - y;
        Self { x, y, width, height, ..self }
    }
}

/// Takes some rows of a region, with the number of the first of them.
pub(crate) type Sink<'s> = dyn FnMut(usize, Planes<'_>) + 's;

/// Pixels that can be read a region at a time.
pub(crate) trait Picture {
    fn extents(&self) -> Extents;

    /// Passes the region to `sink` in strips, from the top down.
    fn read(&self, region: Region, sink: &mut Sink<'_>) -> Result<()>;

    /// Tells of a coming read, so that overlapping ones can share their work.
    fn expect(&self, _region: Region) {}

    /// If a region's reduction may be 2, 4 or 8: how far above and to the left of the picture the
    /// grid of 8x8 blocks that it is reduced on begins.
    fn reduction_grid(&self) -> Option<(u32, u32)> {
        None
    }

    /// A picture for each channel, if this one is [made of them](super::layers). Only they can be read.
    fn layers(&self) -> Option<&[&dyn Picture]> {
        None
    }
}

/// Reads a region into one piece of memory.
pub(crate) fn gather<'a>(
    extents: Extents,
    region: Region,
    scratch: &'a Scratch,
    read: impl FnOnce(Region, &mut Sink<'_>) -> Result<()>,
) -> Result<PlanesMut<'a>> {
    let extents = Extents { height: region.height, width: region.width, ..extents };
    let mut planes = PlanesMut::uncleared(extents, scratch)?;
    read(region, &mut |y, strip| planes.paste(y, strip))?;
    Ok(planes)
}

impl Picture for Planes<'_> {
    fn extents(&self) -> Extents {
        self.extents
    }

    fn read(&self, region: Region, sink: &mut Sink<'_>) -> Result<()> {
        sink(0, self.window(region.x, region.y, region.width, region.height));
        Ok(())
    }
}
