//! Computes a lazy image's pixels.

use super::geometry::{Axis, Geometry, Interpolation};
use super::lazy::Image;
use super::resample::{Horizontal, Scaling, Taps, Vertical};
use super::writer::RowWriter;
use crate::Sample;
use crate::codec::pixels::alpha;
use crate::codec::pixels::by_depth;
use crate::codec::pixels::picture::{Region, Sink, read_planes};
use crate::codec::pixels::planes::{Extents, Planes, PlanesMut};
use crate::types::{Result, Stage};

/// Rows that the second pass makes at a time.
const STRIP: usize = 8;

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
    writer: &mut RowWriter<'_>,
    sample: &Sample<'_>,
) -> Result<()> {
    sample.stopwatch.enter(Stage::Transform);
    let read = |region: Region, sink: &mut Sink<'_>| image.picture.read(region, sink);
    let Some((y, x)) = scalings(image) else { return copy_pixels(image, writer, sample) };
    let (region, extents) = (region(image), image.extents());
    let resampler = Resampler { y, x, region, extents, sample };
    if extents.channels % 2 == 1 {
        return resampler.run(read, |y, block| writer.put(y, block));
    }
    let mut source = read_planes(extents, region, sample.scratch, read)?;
    alpha::premultiply(&mut source);
    let mut straight = PlanesMut::new(Extents { height: STRIP, ..extents }, sample.scratch)?;
    let premultiplied = |_: Region, sink: &mut Sink<'_>| {
        sink(0, source.view());
        Ok(())
    };
    resampler.run(premultiplied, |y, block| {
        straight.paste(0, block);
        alpha::unpremultiply(&mut straight);
        writer.put(y, straight.view().window(0, 0, extents.width, block.extents.height));
    })
}

/// How each axis is filtered, unless pixels are only copied.
fn scalings(image: &Image<'_>) -> Option<(Scaling, Scaling)> {
    let Geometry { y, x, interpolation } = image.geometry;
    let ((height, _), (width, _)) = y.resized.zip(x.resized)?;
    let shrink = (y.source.len / height).min(x.source.len / width).clamp(1, 8);
    let grid = image.picture.reduction_grid();
    let (reduction, (above, left)) = grid.map_or((1, (0, 0)), |grid| (1 << shrink.ilog2(), grid));
    let scaling = |mut axis: Axis, offset: u32| {
        axis.source.start += offset % reduction;
        Scaling::new(axis, interpolation, reduction)
    };
    scaling(y, above).zip(scaling(x, left))
}

/// A filtered resize: a horizontal and a vertical pass, rounded to 8 bits between them.
struct Resampler<'f> {
    y: Scaling,
    x: Scaling,
    region: Region,
    extents: Extents,
    sample: &'f Sample<'f>,
}

impl Resampler<'_> {
    fn run(
        &self,
        read: impl FnOnce(Region, &mut Sink<'_>) -> Result<()>,
        mut put: impl FnMut(usize, Planes<'_>),
    ) -> Result<()> {
        let Self { region, extents, .. } = *self;
        let (scratch, simd) = (self.sample.scratch, self.sample.simd);
        let horizontal = Horizontal::new(Taps::new(&self.x, simd, scratch)?, simd, scratch)?;
        let vertical = Vertical::new(Taps::new(&self.y, simd, scratch)?, simd, scratch)?;

        let block = Extents { height: STRIP, ..extents };
        let mut done = PlanesMut::padded(block, scratch.uncleared(block.padded_bytes())?);
        let blocks = (0..extents.height).step_by(STRIP).map(|y| y..extents.height.min(y + STRIP));

        // The order of the passes changes pixels, so it is Pillow's.
        if self.y.shrinkage() > 0 && self.y.shrinkage() > 2 * self.x.shrinkage() {
            let source = read_planes(extents, region, scratch, read)?.freeze();
            let block = Extents { width: region.width, ..block };
            let mut between = PlanesMut::padded(block, scratch.uncleared(block.padded_bytes())?);
            for rows in blocks {
                vertical.run(source, rows.clone(), &mut between);
                horizontal.run(between.view().window(0, 0, region.width, rows.len()), &mut done, 0);
                put(rows.start, done.view().window(0, 0, extents.width, rows.len()));
            }
            return Ok(());
        }
        let between = Extents { height: region.height, ..extents };
        let mut loan = scratch.lend(between.padded_bytes())?;
        let mut between = PlanesMut::padded(between, loan.bytes());
        read(region, &mut |y, strip| horizontal.run(strip, &mut between, y))?;
        for rows in blocks {
            vertical.run(between.view(), rows.clone(), &mut done);
            put(rows.start, done.view().window(0, 0, extents.width, rows.len()));
        }
        Ok(())
    }
}

/// Crops, flips and nearest resizes, in which each pixel is a copy of one in the picture.
fn copy_pixels(image: &Image<'_>, writer: &mut RowWriter<'_>, sample: &Sample<'_>) -> Result<()> {
    let (Geometry { y, x, .. }, extents) = (image.geometry, image.extents());
    if !image.geometry.is_resized() && image.geometry.flips() == [false; 2] {
        return image.picture.read(region(image), &mut |y, strip| writer.put(y, strip));
    }
    let (ys, xs) = (nearest(y, sample)?, nearest(x, sample)?);
    let mut copied = PlanesMut::new(Extents { height: 1, ..extents }, sample.scratch)?;
    image.picture.read(region(image), &mut |first, strip| {
        for (y, &source) in ys.iter().enumerate() {
            let row = (source as usize).wrapping_sub(first);
            if row >= strip.extents.height {
                continue;
            }
            if x.resized.is_none() && !x.source.reversed {
                writer.put(y, strip.window(0, row, extents.width, 1));
                continue;
            }
            for channel in 0..extents.channels {
                let (from, to) = (strip.row(channel, row), copied.row(channel, 0));
                by_depth!(extents.depth, copy_samples(from, xs, to));
            }
            writer.put(y, copied.view());
        }
    })
}

fn copy_samples<const DEPTH: usize>(from: &[u8], xs: &[u32], to: &mut [u8]) {
    let from = from.as_chunks::<DEPTH>().0;
    to.as_chunks_mut().0.iter_mut().zip(xs).for_each(|(to, &x)| *to = from[x as usize]);
}

/// The pixel that each output shows, counted from the start of the source span.
fn nearest<'a>(axis: Axis, sample: &Sample<'a>) -> Result<&'a [u32]> {
    let (source, picks) = (axis.source, sample.scratch.zeroed::<u32>(axis.len() as usize)?);
    let Some((size, visible)) = axis.resized else {
        picks.iter_mut().zip(0..).for_each(|(pick, index)| *pick = source.at(index) - source.start);
        return Ok(picks);
    };
    // Pillow adds the step repeatedly. Multiplying would break ties differently.
    let step = f64::from(source.len) / f64::from(size);
    let centres = std::iter::successors(Some(step / 2.0), |centre| Some(centre + step));
    for (pick, centre) in picks.iter_mut().zip(centres.skip(visible.start as usize)) {
        *pick = source.at((centre as u32).min(source.len - 1)) - source.start;
    }
    if visible.reversed {
        picks.reverse();
    }
    Ok(picks)
}
