//! `rand_augment` and `trivial_augment_wide`: changes picked at random from one list of fourteen.

use serde::Deserialize;

use super::pixels::effects::{Effect, Warp};
use super::warp::nearest;
use super::{Fill, Interpolation, colour_image};
use crate::ops::arguments::require;
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Result, ValueType};
use crate::{Image, Op, Sample, Value};

const MAX_OPS: u32 = 100;

/// How far the changes go at the highest magnitude.
struct Limits {
    shear: f32,
    /// In pixels, across and down.
    shift: [f32; 2],
    degrees: f32,
    /// How far a colour factor may be from 1.
    factor: f32,
    /// The bits that posterize drops.
    lost_bits: f64,
}

/// One randomly chosen change, at one of `bins` magnitudes.
struct Augmentation<'c> {
    magnitude: u32,
    bins: u32,
    interpolation: Interpolation,
    fill: &'c Fill,
}

impl Augmentation<'_> {
    /// This magnitude's element of `torch.linspace`, which works in float32 from the nearer end.
    fn linspace(&self, start: f32, end: f32) -> f64 {
        let step = (end - start) / (self.bins - 1) as f32;
        f64::from(match self.magnitude < self.bins / 2 {
            true => libm::fmaf(step, self.magnitude as f32, start),
            false => libm::fmaf(-step, (self.bins - 1 - self.magnitude) as f32, end),
        })
    }

    fn apply<'a>(
        &self,
        limits: &Limits,
        image: Image<'a>,
        sample: &mut Sample<'a>,
    ) -> Result<Image<'a>> {
        let (which, sign) =
            (sample.rng().below(14), if sample.rng().chance(0.5) { -1.0 } else { 1.0 });
        let (size, signed) = (image.size(), |most: f32| sign * self.linspace(0.0, most));
        let filled = |warp: Warp| Effect::Warp(Warp { fill: self.fill.levels(), ..warp });
        let affine = |center, shift, shear| {
            let warp = Warp::affine(size, center, 0.0, shift, 1.0, shear);
            filled(Warp { interpolation: self.interpolation, ..warp })
        };
        let shear = libm::atan(signed(limits.shear)).to_degrees();
        let angle = signed(limits.degrees);
        let [across, down] = limits.shift.map(|most| signed(most).trunc());
        let factor = (1.0 + signed(limits.factor)) as f32;
        let lost_bits =
            self.magnitude as f32 / (f64::from(self.bins - 1) / limits.lost_bits) as f32;
        const NONE: (f64, f64) = (0.0, 0.0);
        let effect = match which {
            0 => return Ok(image),
            1 => affine(Some(NONE), NONE, (shear, 0.0)),
            2 => affine(Some(NONE), NONE, (0.0, shear)),
            3 => affine(None, (across, 0.0), NONE),
            4 => affine(None, (0.0, down), NONE),
            5 => filled(Warp::rotation(size, None, angle, false, self.interpolation)),
            6 => Effect::Brightness(factor),
            7 => Effect::Saturation(factor),
            8 => Effect::Contrast(factor),
            9 => Effect::Sharpness(factor),
            10 => Effect::Posterize((8.0 - lost_bits).round_ties_even() as u8),
            11 => Effect::Solarize((255.0 * self.linspace(1.0, 0.0)).ceil() as u8),
            12 => Effect::Autocontrast,
            _ => Effect::Equalize,
        };
        image.with_effect(effect, sample)
    }
}

fn check(input: &ValueType, bins: u32, fill: &Fill) -> Result<ValueType> {
    let image = colour_image(input)?;
    require(bins >= 2, || format!("num_magnitude_bins must be 2 or more, not {bins}"))?;
    fill.check(image)?;
    Ok(ValueType::Image(image))
}

/// Makes several random changes of one magnitude.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RandAugment {
    num_ops: u32,
    magnitude: u32,
    num_magnitude_bins: u32,
    interpolation: Interpolation,
    fill: Fill,
}

impl RandAugment {
    /// Two changes, of magnitude 9 in 31.
    pub fn new() -> Self {
        let (interpolation, fill) = (nearest(), Fill::default());
        Self { num_ops: 2, magnitude: 9, num_magnitude_bins: 31, interpolation, fill }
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
    }
}

default_is_new!(RandAugment);

impl Op for RandAugment {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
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
        let Self { magnitude, num_magnitude_bins: bins, interpolation, ref fill, .. } = *self;
        let mut image = value.into_image(sample)?;
        let (height, width) = image.size();
        let shift = [width, height].map(|side| (150.0 / 331.0 * f64::from(side)) as f32);
        let limits = Limits { shear: 0.3, shift, degrees: 30.0, factor: 0.9, lost_bits: 4.0 };
        let augmentation = Augmentation { magnitude, bins, interpolation, fill };
        for _ in 0..self.num_ops {
            image = augmentation.apply(&limits, image, sample)?;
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
}

impl TrivialAugmentWide {
    /// Draws from 31 magnitudes.
    pub fn new() -> Self {
        Self { num_magnitude_bins: 31, interpolation: nearest(), fill: Fill::default() }
    }

    setters! {
        /// How many strengths there are.
        num_magnitude_bins: u32,
        /// The filter of the warps. Nearest by default.
        interpolation: Interpolation,
        /// The colour of what lay outside the image.
        fill: impl Into<Fill>,
    }
}

default_is_new!(TrivialAugmentWide);

impl Op for TrivialAugmentWide {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        check(input, self.num_magnitude_bins, &self.fill)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        const WIDE: Limits =
            Limits { shear: 0.99, shift: [32.0; 2], degrees: 135.0, factor: 0.99, lost_bits: 6.0 };
        let Self { num_magnitude_bins: bins, interpolation, ref fill } = *self;
        let image = value.into_image(sample)?;
        let magnitude = sample.rng().below(bins.into()) as u32;
        let augmentation = Augmentation { magnitude, bins, interpolation, fill };
        Ok(augmentation.apply(&WIDE, image, sample)?.into())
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
