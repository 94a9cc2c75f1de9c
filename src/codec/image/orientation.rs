//! EXIF orientation, applied to just the region that is read.

use super::ifd::Directory;
use crate::codec::pixels::picture::{Picture, Region, Sink};
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::sys::Scratch;
use crate::types::Result;

const TAG: u16 = 0x0112;

/// The orientation in an EXIF block or a TIFF file. Anything unreadable counts as upright.
pub(super) fn of(exif: Option<&[u8]>) -> u16 {
    let tiff = exif.map(|exif| exif.strip_prefix(b"Exif\0\0").unwrap_or(exif));
    let value = tiff.and_then(Directory::first).and_then(|first| first.field(TAG)?.get(0));
    value.and_then(|value| value.try_into().ok()).unwrap_or(1)
}

/// Whether it swaps the width and the height. A value that EXIF does not define turns nothing.
pub(super) fn transposes(orientation: u16) -> bool {
    (5..=8).contains(&orientation)
}

pub(super) fn upright<'a>(
    stored: &'a dyn Picture,
    orientation: u16,
    scratch: &'a Scratch,
) -> Result<&'a dyn Picture> {
    if !(2..=8).contains(&orientation) {
        return Ok(stored);
    }
    Ok(scratch.put(Oriented {
        stored,
        transposed: transposes(orientation),
        from_right: matches!(orientation, 2 | 3 | 7 | 8),
        from_bottom: matches!(orientation, 3 | 4 | 6 | 7),
        scratch,
    })?)
}

struct Oriented<'a> {
    stored: &'a dyn Picture,
    transposed: bool,
    /// Which way the stored picture's rows and columns are read.
    from_right: bool,
    from_bottom: bool,
    scratch: &'a Scratch,
}

impl Oriented<'_> {
    fn as_stored(&self, visible: Region) -> Region {
        let Region { x, y, width, height, reduction } = visible;
        let (x, y, width, height) =
            if self.transposed { (y, x, height, width) } else { (x, y, width, height) };
        let whole = self.stored.extents();
        let x = if self.from_right { whole.width.div_ceil(reduction) - x - width } else { x };
        let y = if self.from_bottom { whole.height.div_ceil(reduction) - y - height } else { y };
        Region { x, y, width, height, reduction }
    }
}

impl Picture for Oriented<'_> {
    fn extents(&self) -> Extents {
        let own = self.stored.extents();
        if self.transposed { Extents { height: own.width, width: own.height, ..own } } else { own }
    }

    fn read(&self, visible: Region, sink: &mut Sink<'_>) -> Result<()> {
        let extents = Extents { height: visible.height, width: visible.width, ..self.extents() };
        let mut planes = PlanesMut::new(extents, self.scratch)?;
        let (region, depth) = (self.as_stored(visible), extents.depth);
        let (across, down) =
            if self.transposed { (planes.stride, depth) } else { (depth, planes.stride) };
        let flip = |at: usize, len: usize, reversed: bool| if reversed { len - 1 - at } else { at };
        self.stored.read(region, &mut |first, strip| {
            for channel in 0..extents.channels {
                let (from, to) = (strip.data[channel], planes.rows_from(channel, 0));
                // Tiles keep both the reads and the writes of a transposition in cache.
                for left in (0..region.width).step_by(64) {
                    for row in 0..strip.extents.height {
                        let start = flip(first + row, region.height, self.from_bottom) * down;
                        for x in left..region.width.min(left + 64) {
                            let source = row * strip.stride + x * depth;
                            let out = start + flip(x, region.width, self.from_right) * across;
                            match depth {
                                1 => to[out] = from[source],
                                2 => to[out..][..2].copy_from_slice(&from[source..][..2]),
                                _ => to[out..][..depth].copy_from_slice(&from[source..][..depth]),
                            }
                        }
                    }
                }
            }
        })?;
        sink(0, planes.view());
        Ok(())
    }

    fn announce(&self, region: Region) {
        self.stored.announce(self.as_stored(region));
    }

    fn reduction_grid(&self) -> Option<(u32, u32)> {
        let Extents { height, width, .. } = self.stored.extents();
        let offset =
            |len: usize, reversed: bool| (len.wrapping_neg() % 8) as u32 * u32::from(reversed);
        let (above, left) = (offset(height, self.from_bottom), offset(width, self.from_right));
        self.stored.reduction_grid()?;
        Some(if self.transposed { (left, above) } else { (above, left) })
    }
}
