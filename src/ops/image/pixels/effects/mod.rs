//! Work on finished pixels: warps, colour and blur.
//!
//! Effects are lazy too. They collect in a chain. When its picture is first read, it renders the
//! image before them, and runs them all in place while the pixels are in cache.

mod blend;
mod blur;
mod hue;
mod interpolate;
mod levels;
mod nearest;
mod patch;
mod warp;

use std::cell::OnceCell;

use blend::Blend;
pub(crate) use blur::Blur;
pub(super) use patch::FloatPatch;
use patch::PatchTarget;
pub(crate) use patch::{Paint, Patch};
pub(crate) use warp::Warp;

use super::lazy::Image;
use crate::Sample;
use crate::codec::pixels::picture::{Picture, Region, Sink};
use crate::codec::pixels::planes::{Extents, Planes, PlanesMut};
use crate::types::{DType, Result};

/// One effect, with its random parameters already drawn.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Effect {
    Warp(Warp),
    Patch(Patch),
    Blur(Blur),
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
    /// The bits that are kept.
    Posterize(u8),
    Autocontrast,
    Equalize,
}

impl Effect {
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
        if planes.extents.channels < channels && matches!(self, Self::Warp(_) | Self::Patch(_)) {
            let grey = planes.freeze().select(&[0; 3]);
            planes = PlanesMut::uncleared(grey.extents, sample.scratch)?;
            planes.paste(0, grey);
        }
        match *self {
            Self::Warp(warp) => return warp.run(planes, dtype, sample),
            Self::Patch(patch) => {
                patch.paint(PatchTarget::new(planes.bytes, planes.extents, dtype), sample)?;
            }
            Self::Blur(blur) => blur.run(&mut planes, sample)?,
            Self::Brightness(factor) => Blend::new(factor).with_level(&mut planes, 0),
            Self::Contrast(factor) => {
                let mean = blend::mean(&mut planes);
                Blend::new(factor).with_level(&mut planes, mean);
            }
            Self::Saturation(factor) => Blend::new(factor).with_luma(&mut planes),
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
            Self::Posterize(bits) => levels::posterize(planes.colours(), bits),
            Self::Autocontrast => {
                for plane in planes.colours().chunks_exact_mut(len) {
                    levels::autocontrast(plane);
                }
            }
            Self::Equalize => planes.colours().chunks_exact_mut(len).for_each(levels::equalize),
        }
        Ok(planes)
    }
}

/// An image, and the effects that follow it.
#[derive(Clone, Copy)]
pub(super) struct EffectChain<'a> {
    base: Image<'a>,
    effects: &'a [Effect],
}

impl<'a> Image<'a> {
    /// This image after `effect`. It must not have been converted to floats.
    pub(crate) fn with_effect(self, effect: Effect, sample: &Sample<'a>) -> Result<Self> {
        let extents @ Extents { height, width, .. } = effect.extents(self.extents());
        let changed = |number: usize, layer: Self| match effect {
            Effect::Patch(patch) if !self.layered => {
                layer.with_effect(Effect::Patch(patch.for_band(number)), sample)
            }
            _ => layer.with_effect(effect, sample),
        };
        if let Some(changed) = self.each_layer((height as u32, width as u32), sample, changed) {
            return changed;
        }
        let EffectChain { base, effects: earlier } = match self.chain {
            Some(chain) if self.is_whole() => *chain,
            _ => EffectChain { base: self, effects: &[] },
        };
        let effects = sample.scratch.filled(earlier.len() + 1, effect)?;
        effects[..earlier.len()].copy_from_slice(earlier);
        let chain = &*sample.scratch.put(EffectChain { base, effects })?;
        let picture = sample.scratch.put(WithEffects {
            chain,
            extents,
            sample: Sample { rng: sample.rng.clone(), ..*sample },
            planes: OnceCell::new(),
        })?;
        Ok(Self { chain: Some(chain), ..self.with_picture(picture) })
    }
}

/// The picture that an [`EffectChain`] produces.
struct WithEffects<'a> {
    chain: &'a EffectChain<'a>,
    extents: Extents,
    sample: Sample<'a>,
    planes: OnceCell<Planes<'a>>,
}

impl<'a> WithEffects<'a> {
    fn compute(&self) -> Result<Planes<'a>> {
        let (EffectChain { base, effects }, sample) = (self.chain, &self.sample);
        let (mut planes, mut extents) = (base.to_planes(sample)?, base.extents());
        for effect in *effects {
            planes = sample.simd.vectorised(
                #[inline(always)]
                || effect.run(planes, extents.channels, base.stored, sample),
            )?;
            extents = effect.extents(extents);
        }
        let planes = planes.freeze();
        Ok(if planes.extents == extents { planes } else { planes.select(&[0; 3]) })
    }
}

impl Picture for WithEffects<'_> {
    fn extents(&self) -> Extents {
        self.extents
    }

    fn read(&self, region: Region, sink: &mut Sink<'_>) -> Result<()> {
        let planes = self.planes.get().copied().map_or_else(|| self.compute(), Ok)?;
        self.planes.get_or_init(|| planes).read(region, sink)
    }

    fn announce(&self, _: Region) {
        self.chain.base.announce();
    }
}
