//! A crop, one resize, a second crop and flips, collected before any pixel is touched.

use serde::Deserialize;

use crate::types::{Error, Result};

/// How a resize makes a pixel from its neighbours. All give Pillow's exact pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Interpolation {
    /// A triangle filter.
    #[default]
    Bilinear,
    /// Keys' cubic filter, with a = -0.5.
    Bicubic,
    /// The pixel under the centre.
    #[serde(alias = "nearest-exact")]
    Nearest,
    /// A sinc filter of three lobes. It is for resizes only.
    Lanczos,
    /// The mean of the pixels that an output covers. It is for resizes only.
    Box,
}

impl Interpolation {
    /// Refuses the filters that Pillow has only for resizes.
    pub(crate) fn check_for_warp(self) -> Result<()> {
        if !matches!(self, Self::Lanczos | Self::Box) {
            return Ok(());
        }
        let name = format!("{self:?}").to_lowercase();
        Err(Error::spec(format!("{name:?} is a filter for resizes, and cannot warp an image"))
            .remedy("Pass interpolation=\"bicubic\", \"bilinear\" or \"nearest\"."))
    }
}

/// A range of a row or column of pixels, read forwards or backwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: u32,
    pub len: u32,
    pub reversed: bool,
}

impl Span {
    fn whole(len: u32) -> Self {
        Self { start: 0, len, reversed: false }
    }

    /// Where the span's pixel `index` lies.
    #[inline(always)]
    pub fn at(self, index: u32) -> u32 {
        self.start + if self.reversed { self.len - 1 - index } else { index }
    }

    fn crop(&mut self, offset: u32, len: u32) {
        assert!(len > 0 && offset + len <= self.len);
        self.start += if self.reversed { self.len - offset - len } else { offset };
        self.len = len;
    }
}

/// What happens along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    /// What is taken from the picture. A filter's taps see nothing outside it.
    pub source: Span,
    /// The length that `source` is resized to, and what is kept of that.
    pub resized: Option<(u32, Span)>,
}

impl Axis {
    pub fn len(&self) -> u32 {
        self.resized.map_or(self.source.len, |(_, visible)| visible.len)
    }

    pub fn crop(&mut self, offset: u32, len: u32) {
        self.last().crop(offset, len);
    }

    pub fn flip(&mut self) {
        self.last().reversed ^= true;
    }

    fn last(&mut self) -> &mut Span {
        self.resized.as_mut().map_or(&mut self.source, |(_, visible)| visible)
    }
}

/// What happens along both axes. Either both are resized, or neither.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    pub y: Axis,
    pub x: Axis,
    pub interpolation: Interpolation,
}

impl Geometry {
    pub fn whole(height: u32, width: u32) -> Self {
        let axis = |len| Axis { source: Span::whole(len), resized: None };
        Self { y: axis(height), x: axis(width), interpolation: Interpolation::Nearest }
    }

    pub fn is_resized(&self) -> bool {
        self.x.resized.is_some()
    }

    /// Whether the image is flipped: vertically, and horizontally.
    pub fn flips(mut self) -> [bool; 2] {
        [self.y.last().reversed, self.x.last().reversed]
    }

    /// It holds one resize only: folding two into one would change pixels.
    pub fn resize(&mut self, (height, width): (u32, u32), interpolation: Interpolation) {
        assert!(!self.is_resized());
        self.y.resized = Some((height, Span::whole(height)));
        self.x.resized = Some((width, Span::whole(width)));
        self.interpolation = interpolation;
    }
}
