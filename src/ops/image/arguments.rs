//! The types of arguments that several image ops take.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::pixels::border::{Border, PaddingMode};
use crate::codec::pixels::{LONGEST_SIDE, sample_value};
use crate::ops::arguments::{one_or_more, require};
use crate::types::{Error, ImageType, Result, Rng, ValueType};

/// One number, or `(height, width)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// The shorter side for [`Resize`](super::Resize), and a square for the crops.
    Side(u32),
    /// Height and width.
    Exact(u32, u32),
}

impl Size {
    pub(crate) fn height_and_width(self) -> (u32, u32) {
        match self {
            Self::Side(side) => (side, side),
            Self::Exact(height, width) => (height, width),
        }
    }

    pub(crate) fn checked(self) -> Result<(u32, u32)> {
        let (height, width) = self.height_and_width();
        for side in [height, width] {
            require((1..=LONGEST_SIDE).contains(&side), || {
                format!("a size must be from 1 to {LONGEST_SIDE}, not {side}")
            })?;
        }
        Ok((height, width))
    }
}

impl From<u32> for Size {
    fn from(side: u32) -> Self {
        Self::Side(side)
    }
}

impl From<(u32, u32)> for Size {
    fn from((height, width): (u32, u32)) -> Self {
        Self::Exact(height, width)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match one_or_more(deserializer)?[..] {
            [side] => Ok(Self::Side(side)),
            [height, width] => Ok(Self::Exact(height, width)),
            _ => Err(D::Error::custom("expected one number, or [height, width]")),
        }
    }
}

/// A range to draw from: one number, or `(low, high)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interval {
    /// Up to this far on either side of no change, unless the op says otherwise.
    One(f64),
    /// The least and the most.
    Between(f64, f64),
}

impl Interval {
    /// The low and the high end. `neutral` is the value that changes nothing.
    pub(super) fn around(self, neutral: f64) -> (f64, f64) {
        match self {
            Self::One(radius) => (neutral - radius, neutral + radius),
            Self::Between(low, high) => (low, high),
        }
    }

    pub(super) fn check(self, name: &str) -> Result<()> {
        let (low, high) = self.around(0.0);
        let is_finite = (low as f32).is_finite() && (high as f32).is_finite();
        require(low <= high && is_finite, || match self {
            Self::One(radius) => format!("{name} must be 0 or more, not {radius}"),
            Self::Between(..) => format!("{name} must go from low to high, not ({low}, {high})"),
        })
    }
}

/// Draws a float32, as torchvision does, so that a range of one number gives the same pixels.
pub(super) fn draw((low, high): (f64, f64), rng: &mut Rng) -> f64 {
    f64::from(rng.uniform(low, high) as f32)
}

impl From<f64> for Interval {
    fn from(radius: f64) -> Self {
        Self::One(radius)
    }
}

impl From<(f64, f64)> for Interval {
    fn from((low, high): (f64, f64)) -> Self {
        Self::Between(low, high)
    }
}

impl<'de> Deserialize<'de> for Interval {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match one_or_more(deserializer)?[..] {
            [radius] => Ok(Self::One(radius)),
            [low, high] => Ok(Self::Between(low, high)),
            _ => Err(D::Error::custom("expected one number, or [low, high]")),
        }
    }
}

/// Pixels to add on each side: one number, `(left and right, top and bottom)`, or
/// `(left, top, right, bottom)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Padding(pub(super) [i32; 4]);

impl Padding {
    /// The size of an image with this padding.
    pub(super) fn around(self, (height, width): (u32, u32)) -> Result<(u32, u32)> {
        let [left, top, right, bottom] = self.0.map(i64::from);
        let side = |side: u32, before: i64, after: i64| {
            let left_over = i64::from(side) + before.min(0) + after.min(0);
            let padded = u32::try_from(i64::from(side) + before + after).ok();
            padded.filter(|&padded| left_over > 0 && padded <= LONGEST_SIDE)
        };
        side(height, top, bottom).zip(side(width, left, right)).ok_or_else(|| {
            Error::data(format!("an image of {width}x{height} cannot be padded by {:?}", self.0))
        })
    }
}

impl From<i32> for Padding {
    fn from(all: i32) -> Self {
        Self([all; 4])
    }
}

impl From<(i32, i32)> for Padding {
    fn from((across, down): (i32, i32)) -> Self {
        Self([across, down, across, down])
    }
}

impl From<(i32, i32, i32, i32)> for Padding {
    fn from(sides: (i32, i32, i32, i32)) -> Self {
        Self(sides.into())
    }
}

impl<'de> Deserialize<'de> for Padding {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match one_or_more::<i32, D>(deserializer)?[..] {
            [all] => Ok(all.into()),
            [across, down] => Ok((across, down).into()),
            [left, top, right, bottom] => Ok(Self([left, top, right, bottom])),
            _ => Err(D::Error::custom("expected 1, 2 or 4 numbers")),
        }
    }
}

/// The colour of what lies outside an image: one level for all channels, or one for each.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Fill(#[serde(deserialize_with = "one_or_more")] Vec<u16>);

impl Fill {
    pub(super) fn check(&self, image: ImageType) -> Result<()> {
        let given = self.0.len();
        require(suits_channels(given, image.channels), || {
            format!("fill has {given} levels, but the input is {}", ValueType::Image(image))
        })?;
        require(given <= 4, || {
            format!("fill has {given} levels, but over 4 channels must share one")
        })?;
        let (_, most) = sample_value::range(image.dtype);
        require(self.0.iter().all(|&level| f64::from(level) <= most), || {
            format!("fill must be from 0 to {most}, not {:?}", self.0)
        })
    }

    pub(super) fn border(&self, mode: PaddingMode) -> Border {
        Border { mode, fill: self.levels().map(f64::from) }
    }

    /// The level of each channel.
    pub(super) fn levels(&self) -> [u16; 4] {
        std::array::from_fn(|channel| self.0[channel % self.0.len()])
    }
}

impl Default for Fill {
    fn default() -> Self {
        0.into()
    }
}

impl From<u16> for Fill {
    fn from(level: u16) -> Self {
        Self(vec![level])
    }
}

impl<const N: usize> From<[u16; N]> for Fill {
    fn from(levels: [u16; N]) -> Self {
        Self(levels.into())
    }
}

/// Whether `given` values are one for all of an image's channels, or one for each.
pub(super) fn suits_channels(given: usize, channels: Option<usize>) -> bool {
    given == 1 || channels.map_or((1..=4).contains(&given), |count| count == given)
}
