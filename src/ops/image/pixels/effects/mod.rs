//! Work on finished pixels: warps, colour and blur.
//!
//! Effects are lazy too: see [`chain`].

mod blend;
mod blur;
mod box_blur;
mod chain;
mod hue;
mod interpolate;
mod levels;
mod nearest;
mod patch;
mod perspective;
mod warp;

use blend::Blend;
pub(crate) use blur::Blur;
pub(super) use chain::EffectChain;
pub(super) use patch::FloatPatch;
use patch::PatchTarget;
pub(crate) use patch::{Paint, Patch};
pub(crate) use perspective::Perspective;
pub(crate) use warp::Warp;

use crate::Sample;
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::types::{DType, Result};

/// One effect, with its random parameters already drawn.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Effect {
    Warp(Warp),
    Perspective(Perspective),
    Patch(Patch),
    Blur(Blur),
    /// Pillow's blur, with a sigma of 2 at most.
    BoxBlur(f32),
    Brightness(f32),
    Contrast(f32),
    Saturation(f32),
    Sharpness(f32),
    /// A shift of the hue, where 255 is a full circle.
    Hue(u8),
    /// The luma, in this many channels. A fourth is the alpha as it was.
    Grey {
        channels: usize,
    },
    /// The first level that is inverted.
    Solarize(u8),
    /// What is added to the levels under 128. It is at most 128.
    SolarizeAdd(u8),
    /// The bits that are kept.
    Posterize(u8),
    Autocontrast,
    Equalize,
    /// Red's plane is swapped with the first of these, and then green's with the second.
    Permute([usize; 2]),
}

impl Effect {
    pub const INVERT: Self = Self::Solarize(0);

    /// `turn` is a share of the circle, either way.
    pub fn hue(turn: f64) -> Self {
        Self::Hue((turn * 255.0) as i32 as u8)
    }

    /// Whether each pixel's result depends on that pixel alone.
    fn is_pointwise(&self) -> bool {
        matches!(
            self,
            Self::Brightness(_)
                | Self::Saturation(_)
                | Self::Hue(_)
                | Self::Grey { .. }
                | Self::Solarize(_)
                | Self::SolarizeAdd(_)
                | Self::Posterize(_)
                | Self::Permute(_)
        )
    }

    fn extents(&self, before: Extents) -> Extents {
        match *self {
            Self::Warp(Warp { size: (height, width), .. }) => {
                Extents { height: height as usize, width: width as usize, ..before }
            }
            Self::Grey { channels } => Extents { channels, ..before },
            _ => before,
        }
    }

    /// The planes have no gaps between their rows. A single one may stand for three `channels`
    /// that are alike, which saves two thirds of the work.
    #[inline(always)]
    fn run<'a>(
        &self,
        mut planes: PlanesMut<'a>,
        channels: usize,
        dtype: DType,
        sample: &Sample<'a>,
    ) -> Result<PlanesMut<'a>> {
        let len = planes.extents.height * planes.stride;
        if planes.extents.channels < channels
            && matches!(self, Self::Warp(_) | Self::Perspective(_) | Self::Patch(_))
        {
            let grey = planes.freeze().select(&[0; 3]);
            planes = PlanesMut::uncleared(grey.extents, sample.scratch)?;
            planes.paste(0, grey);
        }
        match *self {
            Self::Warp(warp) => return warp.run(planes, dtype, sample),
            Self::Perspective(warp) => return warp.run(planes, dtype, sample),
            Self::Patch(patch) => {
                patch.paint(PatchTarget::new(planes.bytes, planes.extents, dtype), sample)?;
            }
            Self::Blur(blur) => blur.run(&mut planes, sample)?,
            Self::BoxBlur(sigma) => box_blur::blur(&mut planes, sigma, sample)?,
            Self::Brightness(factor) => Blend::new(factor).with_level(&mut planes, 0, sample.simd),
            Self::Contrast(factor) => {
                let mean = blend::mean(&mut planes);
                Blend::new(factor).with_level(&mut planes, mean, sample.simd);
            }
            Self::Saturation(factor) => Blend::new(factor).with_luma(&mut planes, sample.simd),
            Self::Sharpness(factor) => Blend::new(factor).with_smoothed(&mut planes, sample)?,
            Self::Hue(shift) => {
                if let Some(rgb) = planes.rgb() {
                    hue::rotate(rgb, shift, sample.simd);
                }
            }
            Self::Grey { channels } => {
                blend::to_luma(&mut planes);
                match channels {
                    4 => (1..3).for_each(|plane| planes.bytes.copy_within(..len, plane * len)),
                    _ => planes.extents.channels = 1,
                }
            }
            Self::Solarize(threshold) => levels::solarize(planes.colours(), threshold),
            Self::SolarizeAdd(amount) => levels::raise_dark(planes.colours(), amount),
            Self::Posterize(bits) => levels::posterize(planes.colours(), bits),
            Self::Autocontrast => {
                for plane in planes.colours().chunks_exact_mut(len) {
                    levels::autocontrast(plane);
                }
            }
            Self::Equalize => planes.colours().chunks_exact_mut(len).for_each(levels::equalize),
            Self::Permute(swaps) => {
                let Some(mut rgb) = planes.rgb() else { return Ok(planes) };
                for (one, other) in swaps.into_iter().enumerate() {
                    if let Ok([one, other]) = rgb.get_disjoint_mut([one, other]) {
                        one.swap_with_slice(other);
                    }
                }
            }
        }
        Ok(planes)
    }
}

#[cfg(test)]
mod tests {
    use super::super::geometry::Interpolation;
    use super::*;
    use crate::sys::Scratch;
    use crate::sys::simd::assert_levels_agree;
    use crate::types::{Rng, Stopwatch};

    fn effects(size: (u32, u32), rng: &mut Rng) -> Vec<Effect> {
        let mut draw = |least, most| rng.uniform(least, most);
        let radii = [draw(0.0, 18.0) as u32, draw(0.0, 6.0) as u32];
        let (factor, level) = (draw(0.0, 2.0) as f32, draw(0.0, 256.0) as u8);
        let mut effects = vec![
            Effect::Blur(Blur { radii, sigma: draw(0.1, 4.0) }),
            Effect::BoxBlur(factor),
            Effect::Brightness(factor),
            Effect::Contrast(factor),
            Effect::Saturation(factor),
            Effect::Sharpness(factor),
            Effect::Hue(level),
            Effect::Grey { channels: 1 },
            Effect::Solarize(level),
            Effect::Autocontrast,
        ];
        let (angle, by) = (draw(-40.0, 40.0), draw(-5.0, 5.0));
        let warps = [
            Warp::affine(size, None, angle, (by, -by), draw(0.7, 1.4), (0.0, 0.0)),
            Warp::new([1.0, angle / 100.0, by, 0.0, 1.0, 0.0], size),
            Warp::new([1.0, 0.0, 0.0, angle / 100.0, 1.0, by], size),
        ];
        for interpolation in
            [Interpolation::Nearest, Interpolation::Bilinear, Interpolation::Bicubic]
        {
            let fill = [9, 99, 199, 255];
            effects.extend(warps.map(|warp| Effect::Warp(Warp { interpolation, fill, ..warp })));
        }
        effects
    }

    #[test]
    fn every_level_gives_the_same_bytes() {
        let mut rng = Rng::new(1);
        for case in 0..60 {
            let (height, width) = (1 + rng.below(50) as usize, 1 + rng.below(90) as usize);
            let extents = Extents { channels: [3, 1, 3, 4][case % 4], height, width, depth: 1 };
            let len = extents.channels * height * width;
            // Runs of one level make sums that are whole numbers.
            let runs =
                std::iter::repeat_with(|| [rng.bits() as u8].repeat(1 + rng.below(5) as usize));
            let pixels: Vec<_> = runs.flatten().take(len).collect();
            for effect in effects((height as u32, width as u32), &mut rng) {
                assert_levels_agree((case, effect), |simd| {
                    let (scratch, stopwatch) = (Scratch::default(), Stopwatch::default());
                    let sample = Sample::new(&scratch, &stopwatch, simd);
                    let planes = PlanesMut::new(extents, &scratch).unwrap();
                    planes.bytes[..len].copy_from_slice(&pixels);
                    let done = simd.vectorised(
                        #[inline(always)]
                        || effect.run(planes, extents.channels, DType::U8, &sample),
                    );
                    done.unwrap().bytes[..len].to_vec()
                });
            }
        }
    }
}
