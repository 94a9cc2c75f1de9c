//! An `interpolation` that may be `"random"`, as timm's transforms take it.

use serde::de::{Error as _, IntoDeserializer};
use serde::{Deserialize, Deserializer};

use super::Interpolation;
use crate::types::{Result, Rng};

/// The filter of an op that can draw one for each use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
        const NAMES: &[&str] = &["bilinear", "bicubic", "nearest", "lanczos", "box", "random"];
        match String::deserialize(from)?.as_str() {
            "random" => Ok(Self::Random),
            name => Interpolation::deserialize(name.into_deserializer())
                .map(Self::Fixed)
                .map_err(|_: D::Error| D::Error::unknown_variant(name, NAMES)),
        }
    }
}
