//! Arguments that are a range to draw from.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::ops::arguments::{one_or_more, require};
use crate::types::{Result, Rng};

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

/// Draws as `low + torch.rand(1) * (high - low)` does, in float32 throughout and never `high`.
pub(super) fn draw_f32((low, high): (f64, f64), rng: &mut Rng) -> f32 {
    low as f32 + rng.below(1 << 24) as f32 / (1 << 24) as f32 * (high - low) as f32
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
