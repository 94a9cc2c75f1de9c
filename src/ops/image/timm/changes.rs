//! timm's changes, and the sets that it picks them from.

use super::super::Interpolation;
use super::super::pixels::effects::{Effect, Warp};
use crate::types::Rng;
use Change::*;

#[derive(Clone, Copy, Debug)]
pub(super) enum Change {
    AutoContrast,
    Equalize,
    Invert,
    Rotate,
    Posterize,
    Solarize,
    SolarizeAdd,
    Color,
    Contrast,
    Brightness,
    Sharpness,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Desaturate,
    GaussianBlur,
}

/// What a change needs if it is a warp.
#[derive(Clone, Copy)]
pub(super) struct Warps {
    pub size: (u32, u32),
    pub interpolation: Interpolation,
    pub fill: [u16; 4],
}

impl Change {
    /// What it does at `level`, where 1 is full strength. Unless the set is `increasing`, some
    /// changes grow weaker with the level.
    pub fn effect(self, level: f64, sign: f64, increasing: bool, warps: Warps) -> Option<Effect> {
        let Warps { size, interpolation, fill } = warps;
        let affine = |matrix| Effect::Warp(Warp { interpolation, fill, ..Warp::new(matrix, size) });
        let signed = |most: f64| sign * (level * most);
        let steps = |most: u32| (level * f64::from(most)) as u32;
        let between = |low: f64, high: f64| (low + (high - low) * level).min(high);
        let factor = if increasing { (1.0 + signed(0.9)).max(0.1) } else { level * 1.8 + 0.1 };
        let [down, across] = [size.0, size.1].map(|side| signed(0.45) * f64::from(side));
        Some(match self {
            AutoContrast => Effect::Autocontrast,
            Equalize => Effect::Equalize,
            Invert => Effect::INVERT,
            Rotate => {
                let warp = Warp::rotation(size, None, signed(30.0), false, interpolation);
                Effect::Warp(Warp { fill, ..warp })
            }
            Posterize if increasing => Effect::Posterize(4 - steps(4).min(4) as u8),
            Posterize => Effect::Posterize(steps(4).min(8) as u8),
            Solarize => {
                let steps = steps(256).min(256);
                // A threshold of 256 changes nothing.
                Effect::Solarize(u8::try_from(if increasing { 256 - steps } else { steps }).ok()?)
            }
            SolarizeAdd => Effect::SolarizeAdd(steps(110).min(128) as u8),
            Color => Effect::Saturation(factor as f32),
            Contrast => Effect::Contrast(factor as f32),
            Brightness => Effect::Brightness(factor as f32),
            Sharpness => Effect::Sharpness(factor as f32),
            ShearX => affine([1.0, signed(0.3), 0.0, 0.0, 1.0, 0.0]),
            ShearY => affine([1.0, 0.0, 0.0, signed(0.3), 1.0, 0.0]),
            TranslateX => affine([1.0, 0.0, across, 0.0, 1.0, 0.0]),
            TranslateY => affine([1.0, 0.0, 0.0, 0.0, 1.0, down]),
            Desaturate => Effect::Saturation((1.0 - between(0.5, 1.0)) as f32),
            GaussianBlur => Effect::BoxBlur(between(0.1, 2.0) as f32),
        })
    }
}

#[derive(Debug)]
pub(super) struct Set {
    /// Each change, with its weight.
    pub changes: &'static [(Change, u64)],
    pub increasing: bool,
    /// From a weighted set, no change is picked twice for one image.
    pub weighted: bool,
}

impl Set {
    pub fn moves_pixels(&self) -> bool {
        let moves = |change| matches!(change, Rotate | ShearX | ShearY | TranslateX | TranslateY);
        self.changes.iter().any(|&(change, _)| moves(change))
    }
}

#[rustfmt::skip]
pub(super) const PLAIN: Set = Set {
    changes: &[
        (AutoContrast, 1), (Equalize, 1), (Invert, 1), (Rotate, 1), (Posterize, 1), (Solarize, 1),
        (SolarizeAdd, 1), (Color, 1), (Contrast, 1), (Brightness, 1), (Sharpness, 1), (ShearX, 1),
        (ShearY, 1), (TranslateX, 1), (TranslateY, 1),
    ],
    increasing: false,
    weighted: false,
};

pub(super) const INCREASING: Set = Set { increasing: true, ..PLAIN };

#[rustfmt::skip]
pub(super) const WEIGHTED: Set = Set {
    changes: &[
        (Rotate, 60), (ShearX, 40), (ShearY, 40), (TranslateX, 20), (TranslateY, 20), (Color, 5),
        (Sharpness, 5), (AutoContrast, 5), (Solarize, 1), (SolarizeAdd, 1), (Contrast, 1),
        (Brightness, 1), (Equalize, 1), (Posterize, 1), (Invert, 1),
    ],
    increasing: true,
    weighted: true,
};

/// DeiT III's.
pub(super) const THREE_AUGMENT: Set =
    Set { changes: &[(Solarize, 1), (Desaturate, 1), (GaussianBlur, 1)], ..INCREASING };

#[rustfmt::skip]
pub(super) const WEIGHTED_THREE_AUGMENT: Set = Set {
    changes: &[
        (Solarize, 6), (Desaturate, 6), (GaussianBlur, 6), (Rotate, 3), (ShearX, 2), (ShearY, 2),
        (Posterize, 1), (AutoContrast, 1), (Color, 1), (Sharpness, 1), (Contrast, 1),
        (Brightness, 1), (Equalize, 1), (Invert, 1),
    ],
    ..WEIGHTED
};

/// Picks the changes for one image.
pub(super) struct Picker {
    set: &'static Set,
    /// A bit for each change that cannot come again.
    spent: u32,
}

impl Picker {
    pub fn new(set: &'static Set) -> Self {
        Self { set, spent: 0 }
    }

    /// Some change must be left.
    pub fn pick(&mut self, rng: &mut Rng) -> Change {
        let (changes, spent) = (self.set.changes, self.spent);
        let weight = |index: usize| if spent >> index & 1 == 0 { changes[index].1 } else { 0 };
        let (mut index, mut rest) = (0, rng.below((0..changes.len()).map(weight).sum()));
        while rest >= weight(index) {
            rest -= weight(index);
            index += 1;
        }
        self.spent |= u32::from(self.set.weighted) << index;
        changes[index].0
    }
}
