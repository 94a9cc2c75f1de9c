//! The `size` argument.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::codec::pixels::LONGEST_SIDE;
use crate::ops::arguments::{one_or_more, require};
use crate::types::{Error, Result};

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

/// A size that an op has worked out for an image of the size `from`. A side of 0 becomes 1.
pub(super) fn scaled_size(from: (u32, u32), (height, width): (f64, f64)) -> Result<(u32, u32)> {
    if height.max(width) > f64::from(LONGEST_SIDE) {
        let cause =
            format!("an image of {}x{} would become {width:.0}x{height:.0}", from.1, from.0);
        return Err(Error::data(cause));
    }
    Ok(((height as u32).max(1), (width as u32).max(1)))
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
