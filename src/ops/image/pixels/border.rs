//! Crops that may reach outside their image, and so pad it.

use serde::Deserialize;

use super::lazy::Image;
use crate::Sample;
use crate::codec::pixels::by_depth;
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::codec::pixels::sample_value::{encode, prefix};
use crate::types::Result;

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

    /// The pixels under the window. They stay lazy if it lies inside the image.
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
        if let Some(cut) =
            image.each_layer(size, sample, |_, layer| self.cut(layer, border, sample))
        {
            return cut;
        }
        let sources = |at: i64, part: u32, whole: u32| -> Result<_> {
            let sources = sample.scratch.filled(part as usize, None)?;
            for (source, at) in sources.iter_mut().zip(at..) {
                *source = border.mode.source(at, whole.into());
            }
            // Even a window wholly outside reads a pixel, so that a bad file is still found.
            let first = sources.iter().flatten().copied().min().unwrap_or(0);
            let last = sources.iter().flatten().copied().max().unwrap_or(0);
            sources.iter_mut().flatten().for_each(|source| *source -= first);
            Ok((&*sources, first, last - first + 1))
        };
        let (ys, first_y, rows) = sources(top, size.0, height)?;
        let (xs, first_x, columns) = sources(left, size.1, width)?;
        let seen = image.crop(first_y, first_x, (rows, columns)).to_planes(sample)?.freeze();

        let extents = Extents { height: ys.len(), width: xs.len(), ..seen.extents };
        let mut planes = PlanesMut::new(extents, sample.scratch)?;
        for (channel, &fill) in border.fill.iter().enumerate().take(extents.channels) {
            let fill = encode(fill, image.stored);
            for (y, source) in ys.iter().enumerate() {
                let from = source.map(|source| seen.row(channel, source as usize));
                by_depth!(extents.depth, gather(planes.row(channel, y), from, xs, fill));
            }
        }
        image.with_planes(planes.freeze(), sample)
    }
}

fn gather<const N: usize>(to: &mut [u8], from: Option<&[u8]>, xs: &[Option<u32>], fill: [u8; 8]) {
    let (to, fill) = (to.as_chunks_mut::<N>().0, prefix(fill));
    let Some(from) = from.map(|from| from.as_chunks::<N>().0) else { return to.fill(fill) };
    to.iter_mut().zip(xs).for_each(|(to, x)| *to = x.map_or(fill, |x| from[x as usize]));
}
