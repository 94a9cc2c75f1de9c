//! The changes that torchvision's automatic augmentations choose from, and their magnitudes.

use super::pixels::effects::{Effect, Warp};
use super::{Fill, Interpolation, colour_image};
use crate::ops::arguments::require;
use crate::types::{Result, Rng, ValueType};
use crate::{Image, Sample};

#[derive(Clone, Copy, Debug)]
pub(super) enum Change {
    Identity,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Brightness,
    Color,
    Contrast,
    Sharpness,
    Posterize,
    Solarize,
    AutoContrast,
    Equalize,
    Invert,
}

impl Change {
    /// One of RandAugment's fourteen, which lack `Invert`.
    pub fn draw(rng: &mut Rng) -> Self {
        use Change::*;
        #[rustfmt::skip]
        const ALL: [Change; 14] = [
            Identity, ShearX, ShearY, TranslateX, TranslateY, Rotate, Brightness, Color, Contrast,
            Sharpness, Posterize, Solarize, AutoContrast, Equalize,
        ];
        ALL[rng.below(ALL.len() as u64) as usize]
    }
}

/// How far the changes go at the highest magnitude.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    shear: f32,
    /// In pixels, across and down.
    shift: [f32; 2],
    degrees: f32,
    /// How far a colour factor may be from 1.
    factor: f32,
    /// The bits that posterize drops.
    lost_bits: f64,
}

impl Limits {
    /// TrivialAugment's.
    pub const WIDE: Self =
        Self { shear: 0.99, shift: [32.0; 2], degrees: 135.0, factor: 0.99, lost_bits: 6.0 };

    /// AutoAugment's and RandAugment's, for an image of this size.
    pub fn usual((height, width): (u32, u32)) -> Self {
        let shift = [width, height].map(|side| (150.0 / 331.0 * f64::from(side)) as f32);
        Self { shear: 0.3, shift, degrees: 30.0, factor: 0.9, lost_bits: 4.0 }
    }
}

/// Makes changes at one of `bins` magnitudes.
pub(super) struct Augmentation<'c> {
    pub limits: Limits,
    pub magnitude: u32,
    pub bins: u32,
    pub interpolation: Interpolation,
    pub fill: &'c Fill,
    /// torchvision's first interface rounds the threshold of solarize differently.
    pub v1: bool,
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

    /// Makes the change in a random direction.
    pub fn apply<'a>(
        &self,
        change: Change,
        image: Image<'a>,
        sample: &mut Sample<'a>,
    ) -> Result<Image<'a>> {
        let (limits, sign) = (&self.limits, if sample.rng().chance(0.5) { -1.0 } else { 1.0 });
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
        let effect = match change {
            Change::Identity => return Ok(image),
            Change::ShearX => affine(Some(NONE), NONE, (shear, 0.0)),
            Change::ShearY => affine(Some(NONE), NONE, (0.0, shear)),
            Change::TranslateX => affine(None, (across, 0.0), NONE),
            Change::TranslateY => affine(None, (0.0, down), NONE),
            Change::Rotate => filled(Warp::rotation(size, None, angle, false, self.interpolation)),
            Change::Brightness => Effect::Brightness(factor),
            Change::Color => Effect::Saturation(factor),
            Change::Contrast => Effect::Contrast(factor),
            Change::Sharpness => Effect::Sharpness(factor),
            Change::Posterize => Effect::Posterize((8.0 - lost_bits).round_ties_even() as u8),
            Change::Solarize if self.v1 => Effect::Solarize(self.linspace(255.0, 0.0).ceil() as u8),
            Change::Solarize => Effect::Solarize((255.0 * self.linspace(1.0, 0.0)).ceil() as u8),
            Change::AutoContrast => Effect::Autocontrast,
            Change::Equalize => Effect::Equalize,
            Change::Invert => Effect::INVERT,
        };
        image.with_effect(effect, sample)
    }
}

pub(super) fn check(input: &ValueType, bins: u32, fill: &Fill) -> Result<ValueType> {
    let image = colour_image(input)?;
    require(bins >= 2, || format!("num_magnitude_bins must be 2 or more, not {bins}"))?;
    fill.check(image)?;
    Ok(ValueType::Image(image))
}
