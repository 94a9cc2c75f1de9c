//! Pixels that are produced on demand, such as by a decoder.

use std::ops::Range;

use super::planes::{Extents, Planes, PlanesMut};
use crate::sys::Scratch;
use crate::types::Result;

/// A rectangle of a picture that has first been scaled down by `reduction`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
    pub reduction: usize,
}

impl Region {
    /// These rows and columns, at full size.
    pub fn of(rows: Range<usize>, columns: Range<usize>) -> Self {
        let (y, height, x, width) = (rows.start, rows.len(), columns.start, columns.len());
        Self { x, y, width, height, reduction: 1 }
    }

    pub fn area(self) -> usize {
        self.width * self.height
    }

    /// The smallest region that holds both.
    pub fn union(self, other: Self) -> Self {
        let (x, y) = (self.x.min(other.x), self.y.min(other.y));
        let width = (self.x + self.width).max(other.x + other.width) - x;
        let height = (self.y + self.height).max(other.y + other.height) - y;
        Self { x, y, width, height, ..self }
    }
}

/// Receives a strip of a region, and the number of its first row.
pub(crate) type Sink<'s> = dyn FnMut(usize, Planes<'_>) + 's;

/// Pixels that can be read a region at a time.
pub(crate) trait Picture {
    fn extents(&self) -> Extents;

    /// Passes the region to `sink` in strips. A decoder's come from the top down, but those of a
    /// flipped or padded image come in any order.
    fn read(&self, region: Region, sink: &mut Sink<'_>) -> Result<()>;

    /// Announces a later read, so that overlapping reads can share their work.
    fn announce(&self, _region: Region) {}

    /// `Some` if regions may have a reduction of 2, 4 or 8. It gives how far above and to the left
    /// of the picture its grid of 8x8 blocks begins.
    fn reduction_grid(&self) -> Option<(u32, u32)> {
        None
    }

    /// A picture for each channel, if it has [layers](super::layers). Then only they can be read.
    fn layers(&self) -> Option<&[&dyn Picture]> {
        None
    }
}

/// Reads a region into planes of its own.
pub(crate) fn read_planes<'a>(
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
