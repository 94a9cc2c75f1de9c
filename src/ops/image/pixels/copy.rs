//! Crops, flips and nearest resizes, in which each pixel is a copy of one in the picture.

use std::ops::Range;

use super::gather::Gather;
use super::geometry::{Axis, Geometry};
use super::lazy::Image;
use crate::Sample;
use crate::codec::pixels::picture::{Region, Sink};
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::types::Result;

/// Rows that are passed on at a time.
const STRIP: usize = 8;

/// Passes the image's pixels to `sink`.
pub(super) fn copy_pixels(
    image: &Image<'_>,
    sink: &mut Sink<'_>,
    sample: &Sample<'_>,
) -> Result<()> {
    let (Geometry { y, x, .. }, extents) = (image.geometry, image.extents());
    if !image.geometry.is_resized() && image.geometry.flips() == [false; 2] {
        return image.picture.read(Region::of(reach(y), reach(x)), sink);
    }
    let ((ys, rows), (xs, columns)) = (picks(y, sample)?, picks(x, sample)?);
    let gather = Gather::new(xs, extents.depth, sample.simd, sample.scratch)?;
    let block = Extents { height: STRIP, ..extents };
    let mut loan = sample.scratch.lend(block.padded_bytes())?;
    let mut block = PlanesMut::padded(block, loan.bytes());
    let is_upright = ys[0] <= ys[ys.len() - 1];
    image.picture.read(Region::of(rows, columns), &mut |first, strip| {
        // The output at which the picks pass this row of the region.
        let edge = |row: usize| ys.partition_point(|&pick| ((pick as usize) < row) == is_upright);
        let edges = [edge(first), edge(first + strip.extents.height)];
        let outputs = edges[0].min(edges[1])..edges[0].max(edges[1]);
        for (y, sources) in outputs.clone().step_by(STRIP).zip(ys[outputs].chunks(STRIP)) {
            for channel in 0..extents.channels {
                let (stride, to) = (block.stride, block.rows_from(channel, 0));
                for (row, &source) in sources.iter().enumerate() {
                    if row > 0 && sources[row - 1] == source {
                        to.copy_within((row - 1) * stride..row * stride, row * stride);
                    } else {
                        let from = &strip.data[channel][(source as usize - first) * strip.stride..];
                        gather.run(from, &mut to[row * stride..][..stride]);
                    }
                }
            }
            sink(y, block.view().window(0, 0, extents.width, sources.len()));
        }
    })
}

/// The pixels of the picture from the first that is shown to the last.
pub(super) fn reach(axis: Axis) -> Range<usize> {
    let (start, len) = (axis.source.start as usize, axis.source.len as usize);
    if axis.resized.is_none() {
        return start..start + len;
    }
    let (least, most) =
        shown(axis).fold((u32::MAX, 0), |(least, most), at| (least.min(at), most.max(at)));
    least as usize..most as usize + 1
}

/// The pixel of the picture that each output shows, before any flip that follows the resize.
fn shown(axis: Axis) -> impl Iterator<Item = u32> {
    let source = axis.source;
    let (size, skipped) = axis.resized.map_or((source.len, 0), |(size, kept)| (size, kept.start));
    // Pillow adds the step repeatedly. Multiplying would break ties differently.
    let step = f64::from(source.len) / f64::from(size);
    let centres = std::iter::successors(Some(step / 2.0), move |centre| Some(centre + step));
    let kept = centres.skip(skipped as usize).take(axis.len() as usize);
    kept.map(move |centre| source.at((centre as u32).min(source.len - 1)))
}

/// The pixel that each output shows, counted from the start of the axis's [`reach`], and that reach.
fn picks<'a>(axis: Axis, sample: &Sample<'a>) -> Result<(&'a [u32], Range<usize>)> {
    let picks = sample.scratch.zeroed::<u32>(axis.len() as usize)?;
    picks.iter_mut().zip(shown(axis)).for_each(|(pick, at)| *pick = at);
    if axis.resized.is_some_and(|(_, visible)| visible.reversed) {
        picks.reverse();
    }
    let ends = [picks[0], picks[picks.len() - 1]];
    let (least, most) = (ends[0].min(ends[1]), ends[0].max(ends[1]));
    picks.iter_mut().for_each(|pick| *pick -= least);
    Ok((picks, least as usize..most as usize + 1))
}
