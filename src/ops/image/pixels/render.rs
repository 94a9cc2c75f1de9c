//! A lazy image's description, carried out.

use super::canvas::Canvas;
use super::geometry::{Axis, Geometry, Interpolation};
use super::lazy::Image;
use super::resample::{Across, Down, Scaling, Taps};
use crate::Sample;
use crate::codec::pixels::alpha;
use crate::codec::pixels::picture::{Region, Sink, gather};
use crate::codec::pixels::planes::{Extents, Planes, PlanesMut};
use crate::types::{Result, Stage};

/// Rows that the second pass makes at a time.
const BLOCK: usize = 8;

/// The part of its picture that an image needs.
pub(super) fn region(image: &Image<'_>) -> Region {
    let Geometry { y, x, interpolation } = image.geometry;
    let (ys, xs, reduction) = match scalings(image) {
        Some((y, x)) => (y.reach(), x.reach(), x.reduction()),
        None => {
            debug_assert_eq!(interpolation, Interpolation::Nearest);
            let whole = |axis: Axis| {
                let start = axis.source.start as usize;
                start..start + axis.source.len as usize
            };
            (whole(y), whole(x), 1)
        }
    };
    Region { x: xs.start, y: ys.start, width: xs.len(), height: ys.len(), reduction }
}

pub(super) fn render(
    image: &Image<'_>,
    canvas: &mut Canvas<'_>,
    sample: &Sample<'_>,
) -> Result<()> {
    sample.stopwatch.enter(Stage::Transform);
    let read = |region: Region, sink: &mut Sink<'_>| image.picture.read(region, sink);
    let Some((y, x)) = scalings(image) else { return pick(image, canvas, sample) };
    let (region, extents) = (region(image), image.extents());
    let filter = Filter { y, x, region, extents, sample };
    if extents.channels % 2 == 1 {
        return filter.run(read, |y, block| canvas.put(y, block));
    }
    let mut source = gather(extents, region, sample.scratch, read)?;
    alpha::premultiply(&mut source);
    let mut divided = PlanesMut::new(Extents { height: BLOCK, ..extents }, sample.scratch)?;
    let weighed = |_: Region, sink: &mut Sink<'_>| {
        sink(0, source.view());
        Ok(())
    };
    filter.run(weighed, |y, block| {
        divided.paste(0, block);
        alpha::divide(&mut divided);
        canvas.put(y, divided.view().window(0, 0, extents.width, block.extents.height));
    })
}

/// How each axis is filtered, unless pixels are merely picked.
fn scalings(image: &Image<'_>) -> Option<(Scaling, Scaling)> {
    let Geometry { y, x, interpolation } = image.geometry;
    let ((height, _), (width, _)) = y.resized.zip(x.resized)?;
    let room = (y.source.len / height).min(x.source.len / width).clamp(1, 8);
    let grid = image.picture.reduction_grid();
    let (reduction, (above, left)) = grid.map_or((1, (0, 0)), |grid| (1 << room.ilog2(), grid));
    let scaling = |mut axis: Axis, lead: u32| {
        axis.source.start += lead % reduction;
        Scaling::new(axis, interpolation, reduction)
    };
    scaling(y, above).zip(scaling(x, left))
}

/// Two passes with 8 bits between them.
struct Filter<'f> {
    y: Scaling,
    x: Scaling,
    region: Region,
    extents: Extents,
    sample: &'f Sample<'f>,
}

impl Filter<'_> {
    fn run(
        &self,
        read: impl FnOnce(Region, &mut Sink<'_>) -> Result<()>,
        mut put: impl FnMut(usize, Planes<'_>),
    ) -> Result<()> {
        let Self { region, extents, .. } = *self;
        let (scratch, simd) = (self.sample.scratch, self.sample.simd);
        let across = Across::new(Taps::new(&self.x, simd, scratch)?, simd, scratch)?;
        let down = Down::new(Taps::new(&self.y, simd, scratch)?, simd, scratch)?;

        let block = Extents { height: BLOCK, ..extents };
        let mut done = PlanesMut::padded(block, scratch.uncleared(block.padded_room())?);
        let blocks = (0..extents.height).step_by(BLOCK).map(|y| y..extents.height.min(y + BLOCK));

        // The order of the passes changes pixels, so it is Pillow's.
        if self.y.shrinkage() > 0 && self.y.shrinkage() > 2 * self.x.shrinkage() {
            let source = gather(extents, region, scratch, read)?.freeze();
            let block = Extents { width: region.width, ..block };
            let mut between = PlanesMut::padded(block, scratch.uncleared(block.padded_room())?);
            for rows in blocks {
                down.run(source, rows.clone(), &mut between);
                across.run(between.view().window(0, 0, region.width, rows.len()), &mut done, 0);
                put(rows.start, done.view().window(0, 0, extents.width, rows.len()));
            }
            return Ok(());
        }
        let between = Extents { height: region.height, ..extents };
        let mut loan = scratch.lend(between.padded_room())?;
        let mut between = PlanesMut::padded(between, loan.bytes());
        read(region, &mut |y, strip| across.run(strip, &mut between, y))?;
        for rows in blocks {
            down.run(between.view(), rows.clone(), &mut done);
            put(rows.start, done.view().window(0, 0, extents.width, rows.len()));
        }
        Ok(())
    }
}

/// Crops, flips and nearest resizes, in which each pixel is a copy of one in the picture.
fn pick(image: &Image<'_>, canvas: &mut Canvas<'_>, sample: &Sample<'_>) -> Result<()> {
    let (Geometry { y, x, .. }, extents) = (image.geometry, image.extents());
    if !image.geometry.is_resized() && image.geometry.flips() == [false; 2] {
        return image.picture.read(region(image), &mut |y, strip| canvas.put(y, strip));
    }
    let (ys, xs) = (nearest(y, sample)?, nearest(x, sample)?);
    let mut picked = PlanesMut::new(Extents { height: 1, ..extents }, sample.scratch)?;
    image.picture.read(region(image), &mut |first, strip| {
        for (y, &source) in ys.iter().enumerate() {
            let row = (source as usize).wrapping_sub(first);
            if row >= strip.extents.height {
                continue;
            }
            if x.resized.is_none() && !x.source.reversed {
                canvas.put(y, strip.window(0, row, extents.width, 1));
                continue;
            }
            for channel in 0..extents.channels {
                let (from, to) = (strip.row(channel, row), picked.row(channel, 0));
                match extents.depth {
                    1 => pick_samples::<1>(from, xs, to),
                    2 => pick_samples::<2>(from, xs, to),
                    4 => pick_samples::<4>(from, xs, to),
                    _ => pick_samples::<8>(from, xs, to),
                }
            }
            canvas.put(y, picked.view());
        }
    })
}

fn pick_samples<const DEPTH: usize>(from: &[u8], xs: &[u32], to: &mut [u8]) {
    let from = from.as_chunks::<DEPTH>().0;
    to.as_chunks_mut().0.iter_mut().zip(xs).for_each(|(to, &x)| *to = from[x as usize]);
}

/// The pixel that each output shows, counted from the start of the source span.
fn nearest<'a>(axis: Axis, sample: &Sample<'a>) -> Result<&'a [u32]> {
    let (source, picks) = (axis.source, sample.scratch.zeroed::<u32>(axis.len() as usize)?);
    let Some((size, shown)) = axis.resized else {
        picks.iter_mut().zip(0..).for_each(|(pick, index)| *pick = source.at(index) - source.start);
        return Ok(picks);
    };
    // Pillow adds the step again and again. Multiplying would break ties differently.
    let step = f64::from(source.len) / f64::from(size);
    let centres = std::iter::successors(Some(step / 2.0), |centre| Some(centre + step));
    for (pick, centre) in picks.iter_mut().zip(centres.skip(shown.start as usize)) {
        *pick = source.at((centre as u32).min(source.len - 1)) - source.start;
    }
    if shown.reversed {
        picks.reverse();
    }
    Ok(picks)
}
