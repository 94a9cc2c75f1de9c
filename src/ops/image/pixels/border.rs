//! Crops that may reach outside their image, and so pad it.

use std::ops::Range;

use serde::Deserialize;

use super::gather::Gather;
use super::lazy::Image;
use super::render::Rendered;
use crate::Sample;
use crate::codec::pixels::picture::{Picture, Region, Sink, read_planes};
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::codec::pixels::sample_value::encode;
use crate::types::Result;

/// Rows that are passed on at a time.
const STRIP: usize = 8;

/// What padding shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PaddingMode {
    /// The `fill` colour.
    #[default]
    Constant,
    /// The pixel at the edge.
    Edge,
    /// A mirror image that does not repeat the edge.
    Reflect,
    /// A mirror image that repeats the edge.
    Symmetric,
}

impl PaddingMode {
    /// The pixel of `0..len` that position `at` shows, or `None` for the fill.
    pub(super) fn source(self, at: i64, len: i64) -> Option<u32> {
        let mirror = |period: i64, turn: i64| {
            let phase = at.rem_euclid(period.max(1));
            if phase < len { phase } else { turn - phase }
        };
        Some(match self {
            _ if (0..len).contains(&at) => at,
            Self::Constant => return None,
            Self::Edge => at.clamp(0, len - 1),
            Self::Reflect => mirror(2 * len - 2, 2 * len - 2),
            Self::Symmetric => mirror(2 * len, 2 * len - 1),
        } as u32)
    }
}

/// What lies outside an image.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Border {
    pub mode: PaddingMode,
    pub fill: [f64; 4],
}

impl Border {
    pub const BLACK: Self = Self { mode: PaddingMode::Constant, fill: [0.0; 4] };
}

/// A rectangle in an image's coordinates.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    pub top: i64,
    pub left: i64,
    pub size: (u32, u32),
}

impl Window {
    pub fn new(top: impl Into<i64>, left: impl Into<i64>, size: (u32, u32)) -> Self {
        Self { top: top.into(), left: left.into(), size }
    }

    /// The pixels under the window. None is computed yet.
    pub fn cut<'a>(
        self,
        image: Image<'a>,
        border: Border,
        sample: &Sample<'a>,
    ) -> Result<Image<'a>> {
        let (Self { top, left, size }, (height, width)) = (self, image.size());
        let inside =
            |at: i64, part: u32, whole: u32| at >= 0 && at + i64::from(part) <= whole.into();
        if inside(top, size.0, height) && inside(left, size.1, width) {
            return Ok(image.crop(top as u32, left as u32, size));
        }
        image.check_fill(&border.fill.map(f64::to_bits))?;
        let padded = |image: Image<'a>| {
            let (mode, fill) = (border.mode, border.fill.map(|fill| encode(fill, image.stored)));
            let padded = Padded { inner: Rendered::new(image, sample), window: self, mode, fill };
            Ok(image.with_picture(sample.scratch.put(padded)?))
        };
        let layers = image.each_layer(size, sample, |_, layer| padded(layer));
        let mut padded = layers.unwrap_or_else(|| padded(image))?;
        let axes = [(top, size.0, height), (left, size.1, width)];
        for (cut, (at, part, whole)) in padded.picture_placement.cut.iter_mut().zip(axes) {
            cut[0] += at as f32;
            cut[1] += (i64::from(whole) - i64::from(part) - at) as f32;
        }
        Ok(padded)
    }
}

/// A window that reaches outside its image. Only what is read of it is computed.
struct Padded<'a> {
    inner: Rendered<'a>,
    window: Window,
    mode: PaddingMode,
    /// The bytes of each channel's fill.
    fill: [[u8; 8]; 4],
}

/// The rows or the columns that are read of a [`Padded`].
#[derive(Clone, Copy)]
struct Stretch {
    /// Where it begins, in the image's coordinates.
    start: i64,
    len: usize,
    /// The image's own height or width.
    whole: i64,
    mode: PaddingMode,
}

impl Stretch {
    /// The part of it that lies over the image.
    fn overlap(self) -> Range<usize> {
        let place = |at: i64| (at - self.start).clamp(0, self.len as i64) as usize;
        place(0)..place(self.whole)
    }

    /// The image's pixel that each position shows, without those that show the fill.
    fn sources(self) -> impl Iterator<Item = u32> {
        let positions = self.start..self.start + self.len as i64;
        positions.filter_map(move |at| self.mode.source(at, self.whole))
    }

    /// The image's pixels from the first that is shown to the last, if any is.
    fn reach(self) -> Option<Range<usize>> {
        if self.mode != PaddingMode::Constant {
            return Some(self.sources().min()? as usize..self.sources().max()? as usize + 1);
        }
        let (first, len) = (self.start.max(0) as usize, self.overlap().len());
        (len > 0).then_some(first..first + len)
    }
}

impl Padded<'_> {
    fn stretches(&self, region: Region) -> [Stretch; 2] {
        let (&Self { window, mode, .. }, extents) = (self, self.inner.extents());
        let stretch = |start: i64, offset: usize, len: usize, whole: usize| Stretch {
            start: start + offset as i64,
            len,
            whole: whole as i64,
            mode,
        };
        [
            stretch(window.top, region.y, region.height, extents.height),
            stretch(window.left, region.x, region.width, extents.width),
        ]
    }

    /// The part of the image that a region shows. Even one that is wholly outside reads a pixel, so
    /// that a bad file is still found.
    fn seen(&self, region: Region) -> Region {
        let [rows, columns] = self.stretches(region).map(Stretch::reach);
        let (rows, columns) = rows.zip(columns).unwrap_or((0..1, 0..1));
        Region::of(rows, columns)
    }

    /// Passes on the rows of fill, and then each of the image's rows between two margins.
    fn read_filled(
        &self,
        region: Region,
        block: &mut PlanesMut<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let (Extents { channels, width, depth, .. }, stride) = (block.extents, block.stride);
        for (channel, fill) in self.fill.iter().enumerate().take(channels) {
            let plane = &mut block.rows_from(channel, 0)[..STRIP * stride];
            match depth {
                1 => plane.fill(fill[0]),
                _ => {
                    plane.chunks_exact_mut(depth).for_each(|to| to.copy_from_slice(&fill[..depth]))
                }
            }
        }
        let [rows, columns] = self.stretches(region).map(Stretch::overlap);
        let rows = if columns.is_empty() { 0..0 } else { rows };
        for margin in [0..rows.start, rows.end..region.height] {
            for y in margin.clone().step_by(STRIP) {
                sink(y, block.view().window(0, 0, width, STRIP.min(margin.end - y)));
            }
        }
        if rows.is_empty() {
            return self.inner.read(self.seen(region), &mut |_, _| {});
        }
        self.inner.read(self.seen(region), &mut |y, strip| {
            if columns.len() == width {
                return sink(rows.start + y, strip);
            }
            for first in (0..strip.extents.height).step_by(STRIP) {
                let count = STRIP.min(strip.extents.height - first);
                for channel in 0..channels {
                    for row in 0..count {
                        block.row(channel, row)[columns.start * depth..columns.end * depth]
                            .copy_from_slice(strip.row(channel, first + row));
                    }
                }
                sink(rows.start + y + first, block.view().window(0, 0, width, count));
            }
        })
    }

    /// The same for padding that repeats the image's own pixels.
    fn read_repeated(
        &self,
        region: Region,
        block: &mut PlanesMut<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let Sample { scratch, simd, .. } = self.inner.sample;
        let (Extents { channels, width, depth, .. }, stride) = (block.extents, block.stride);
        let ([rows, columns], seen) = (self.stretches(region), self.seen(region));
        let read = |region, sink: &mut Sink<'_>| self.inner.read(region, sink);
        let from = read_planes(self.extents(), seen, scratch, read)?.freeze();
        let picks = scratch.zeroed::<u32>(width)?;
        picks.iter_mut().zip(columns.sources()).for_each(|(pick, x)| *pick = x - seen.x as u32);
        let gather = Gather::new(picks, depth, simd, scratch)?;
        for (y, source) in rows.sources().enumerate() {
            let (start, row) = ((source as usize - seen.y) * from.stride, y % STRIP);
            for channel in 0..channels {
                let to = &mut block.rows_from(channel, row)[..stride];
                gather.run(&from.data[channel][start..], to);
            }
            if row + 1 == STRIP || y + 1 == region.height {
                sink(y - row, block.view().window(0, 0, width, row + 1));
            }
        }
        Ok(())
    }
}

impl Picture for Padded<'_> {
    fn extents(&self) -> Extents {
        let (height, width) = self.window.size;
        Extents { height: height as usize, width: width as usize, ..self.inner.extents() }
    }

    fn read(&self, region: Region, sink: &mut Sink<'_>) -> Result<()> {
        let block = Extents { height: STRIP, width: region.width, ..self.extents() };
        let mut loan = self.inner.sample.scratch.lend(block.padded_bytes())?;
        let mut block = PlanesMut::padded(block, loan.bytes());
        match self.mode {
            PaddingMode::Constant => self.read_filled(region, &mut block, sink),
            _ => self.read_repeated(region, &mut block, sink),
        }
    }

    fn announce(&self, region: Region) {
        self.inner.announce(self.seen(region));
    }
}
