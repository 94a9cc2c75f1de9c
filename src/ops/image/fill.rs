//! The `fill` argument.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::pixels::border::Border;
use super::{PaddingMode, suits_channels};
use crate::codec::pixels::sample_value;
use crate::ops::arguments::{one_or_more, require};
use crate::types::{ImageType, Result, ValueType};

/// The colour of what lies outside an image: one level for all channels, or one for each.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Fill(#[serde(deserialize_with = "whole_levels")] Vec<u16>);

/// torchvision's recipes write levels as floats, such as 123.0. A fraction is refused, since it may
/// be meant as a share of white.
fn whole_levels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u16>, D::Error> {
    let whole = |level: f64| match f64::from(level as u16) == level {
        true => Ok(level as u16),
        false => Err(D::Error::custom(format!(
            "expected a whole level from 0 to 255, or to 65535 for 16 bits, not {level}"
        ))),
    };
    one_or_more(deserializer)?.into_iter().map(whole).collect()
}

impl Fill {
    pub(crate) fn check(&self, image: ImageType) -> Result<()> {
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
