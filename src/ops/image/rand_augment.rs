//! `rand_augment` and `trivial_augment_wide`: changes picked at random from one list of fourteen.

use serde::Deserialize;

use super::augmentation::{Augmentation, Change, Limits, check};
use super::warp::nearest;
use super::{Fill, Interpolation};
use crate::ops::arguments::require;
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Result, ValueType};
use crate::{Op, Sample, Value};

pub(super) const MAX_OPS: u32 = 100;

/// Makes several random changes of one magnitude.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RandAugment {
    num_ops: u32,
    magnitude: u32,
    num_magnitude_bins: u32,
    interpolation: Interpolation,
    fill: Fill,
    v1: bool,
}

impl RandAugment {
    /// Two changes, of magnitude 9 in 31.
    pub fn new() -> Self {
        let (interpolation, fill) = (nearest(), Fill::default());
        Self { num_ops: 2, magnitude: 9, num_magnitude_bins: 31, interpolation, fill, v1: false }
    }

    setters! {
        /// How many changes are made.
        num_ops: u32,
        /// Their strength, counted from 0.
        magnitude: u32,
        /// How many strengths there are.
        num_magnitude_bins: u32,
        /// The filter of the warps. Nearest by default.
        interpolation: Interpolation,
        /// The colour of what lay outside the image.
        fill: impl Into<Fill>,
        /// Solarizes as torchvision's first interface does, at some magnitudes from one level lower.
        v1: bool,
    }
}

default_is_new!(RandAugment);

impl Op for RandAugment {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        self.interpolation.check_for_warp()?;
        let Self { num_ops, magnitude, num_magnitude_bins: bins, .. } = *self;
        require(num_ops <= MAX_OPS, || {
            format!("num_ops must be at most {MAX_OPS}, not {num_ops}")
        })?;
        require(magnitude < bins, || {
            format!("magnitude must be below num_magnitude_bins, {bins}, not {magnitude}")
        })?;
        check(input, bins, &self.fill)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let Self { magnitude, num_magnitude_bins: bins, interpolation, ref fill, v1, .. } = *self;
        let mut image = value.into_image(sample)?;
        let limits = Limits::usual(image.size());
        let augmentation = Augmentation { limits, magnitude, bins, interpolation, fill, v1 };
        for _ in 0..self.num_ops {
            image = augmentation.apply(Change::draw(sample.rng()), image, sample)?;
        }
        Ok(image.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl BuiltIn for RandAugment {
    fn roles(&self) -> Roles<'_> {
        Roles { unrepeatable: true, ..Roles::lazy() }
    }
}

/// Makes one random change, of a random magnitude.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrivialAugmentWide {
    num_magnitude_bins: u32,
    interpolation: Interpolation,
    fill: Fill,
    v1: bool,
}

impl TrivialAugmentWide {
    /// Draws from 31 magnitudes.
    pub fn new() -> Self {
        Self { num_magnitude_bins: 31, interpolation: nearest(), fill: Fill::default(), v1: false }
    }

    setters! {
        /// How many strengths there are.
        num_magnitude_bins: u32,
        /// The filter of the warps. Nearest by default.
        interpolation: Interpolation,
        /// The colour of what lay outside the image.
        fill: impl Into<Fill>,
        /// Solarizes as torchvision's first interface does, at some magnitudes from one level lower.
        v1: bool,
    }
}

default_is_new!(TrivialAugmentWide);

impl Op for TrivialAugmentWide {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        self.interpolation.check_for_warp()?;
        check(input, self.num_magnitude_bins, &self.fill)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let Self { num_magnitude_bins: bins, interpolation, ref fill, v1 } = *self;
        let image = value.into_image(sample)?;
        let magnitude = sample.rng().below(bins.into()) as u32;
        let augmentation =
            Augmentation { limits: Limits::WIDE, magnitude, bins, interpolation, fill, v1 };
        Ok(augmentation.apply(Change::draw(sample.rng()), image, sample)?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl BuiltIn for TrivialAugmentWide {
    fn roles(&self) -> Roles<'_> {
        Roles { unrepeatable: true, ..Roles::lazy() }
    }
}
