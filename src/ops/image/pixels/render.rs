//! Computes a lazy image's pixels.

use super::copy::{copy_pixels, reach};
use super::geometry::{Axis, Geometry};
use super::lazy::Image;
use super::resample::{Horizontal, Scaling, Taps, Vertical};
use crate::Sample;
use crate::codec::pixels::alpha;
use crate::codec::pixels::picture::{Picture, Region, Sink, read_planes};
use crate::codec::pixels::planes::{Extents, Planes, PlanesMut};
use crate::types::{Result, Stage};

/// Rows that the second pass makes at a time.
const STRIP: usize = 8;

/// The part of its picture that an image needs.
pub(super) fn region(image: &Image<'_>) -> Region {
    match scalings(image) {
        Some((y, x)) => Region { reduction: x.reduction(), ..Region::of(y.reach(), x.reach()) },
        None => Region::of(reach(image.geometry.y), reach(image.geometry.x)),
    }
}

/// Passes the image's pixels to `sink`, as they are stored. It must have no layers.
pub(super) fn render(image: &Image<'_>, sink: &mut Sink<'_>, sample: &Sample<'_>) -> Result<()> {
    sample.stopwatch.enter(Stage::Transform);
    let read = |region: Region, sink: &mut Sink<'_>| image.picture.read(region, sink);
    let Some((y, x)) = scalings(image) else { return copy_pixels(image, sink, sample) };
    let (region, extents) = (region(image), image.extents());
    let resampler = Resampler { y, x, region, extents, sample };
    if extents.channels % 2 == 1 {
        return resampler.run(read, sink);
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
        sink(y, straight.view().window(0, 0, extents.width, block.extents.height));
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

/// An image as the picture of another, which pads it or resizes it again.
/// Only what is read is computed.
pub(super) struct Rendered<'a> {
    image: Image<'a>,
    pub sample: Sample<'a>,
}

impl<'a> Rendered<'a> {
    pub fn new(image: Image<'a>, sample: &Sample<'a>) -> Self {
        Self { image, sample: Sample { rng: sample.rng.clone(), ..*sample } }
    }

    fn under(&self, Region { x, y, width, height, .. }: Region) -> Image<'a> {
        self.image.crop(y as u32, x as u32, (height as u32, width as u32))
    }
}

impl Picture for Rendered<'_> {
    fn extents(&self) -> Extents {
        self.image.extents()
    }

    fn read(&self, region: Region, sink: &mut Sink<'_>) -> Result<()> {
        render(&self.under(region), sink, &self.sample)
    }

    fn announce(&self, region: Region) {
        self.under(region).announce();
    }
}
