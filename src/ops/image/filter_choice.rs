//! An `interpolation` that may be `"random"`, as timm's transforms take it.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::Interpolation;
use crate::types::{Result, Rng};

/// The filter of an op that can draw one for each use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FilterChoice {
    /// Always this one.
    Fixed(Interpolation),
    /// Bilinear or bicubic, with equal chances.
    Random,
}

impl FilterChoice {
    pub(super) fn draw(self, rng: &mut Rng) -> Interpolation {
        match self {
            Self::Fixed(filter) => filter,
            Self::Random if rng.chance(0.5) => Interpolation::Bilinear,
            Self::Random => Interpolation::Bicubic,
        }
    }

    pub(super) fn check_for_warp(self) -> Result<()> {
        match self {
            Self::Fixed(filter) => filter.check_for_warp(),
            Self::Random => Ok(()),
        }
    }
}

impl Default for FilterChoice {
    fn default() -> Self {
        Self::Fixed(Interpolation::default())
    }
}

impl From<Interpolation> for FilterChoice {
    fn from(filter: Interpolation) -> Self {
        Self::Fixed(filter)
    }
}

impl<'de> Deserialize<'de> for FilterChoice {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(from)? {
            word if word == "random" => Ok(Self::Random),
            filter => Interpolation::deserialize(&filter).map(Self::Fixed).map_err(|_| {
                let filters = r#""random", "bicubic", "bilinear", "nearest", "lanczos" or "box""#;
                D::Error::custom(format!("expected {filters}, not {filter}"))
            }),
        }
    }
}
