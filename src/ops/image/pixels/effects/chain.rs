//! Effects collect in a chain. When its picture is first read, the chain renders the image before
//! them, and runs them all in place while the pixels are in cache.
//!
//! Effects at the chain's end that change each pixel by itself run only on the part that is read.
//! If it has no others, only that part is rendered, and so decoded.

use std::cell::Cell;

use super::super::lazy::Image;
use super::Effect;
use crate::Sample;
use crate::codec::pixels::picture::{Picture, Region, Sink};
use crate::codec::pixels::planes::{Extents, Planes, PlanesMut};
use crate::types::Result;

/// An image, and the effects that follow it.
#[derive(Clone, Copy)]
pub(in super::super) struct EffectChain<'a> {
    base: Image<'a>,
    effects: &'a [Effect],
}

impl<'a> EffectChain<'a> {
    /// The effects that need the whole image, and those after them.
    fn split(&self) -> (&'a [Effect], &'a [Effect]) {
        let last = self.effects.iter().rposition(|effect| !effect.is_pointwise());
        self.effects.split_at(last.map_or(0, |last| last + 1))
    }

    fn base_under(&self, Region { x, y, width, height, .. }: Region) -> Image<'a> {
        self.base.crop(y as u32, x as u32, (height as u32, width as u32))
    }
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
            announced: Cell::new(None),
            done: Cell::new(None),
        })?;
        Ok(Self { chain: Some(chain), ..self.with_picture(picture) })
    }
}

/// The picture that an [`EffectChain`] produces.
struct WithEffects<'a> {
    chain: &'a EffectChain<'a>,
    extents: Extents,
    sample: Sample<'a>,
    /// The union of the announced reads.
    announced: Cell<Option<Region>>,
    /// The part that has been computed.
    done: Cell<Option<(Region, Planes<'a>)>>,
}

impl<'a> WithEffects<'a> {
    fn whole(&self) -> Region {
        let Extents { height, width, .. } = self.extents;
        Region { x: 0, y: 0, width, height, reduction: 1 }
    }

    /// Computes `wanted` or more, and says which part that is.
    fn compute(&self, wanted: Region) -> Result<(Region, Planes<'a>)> {
        let (EffectChain { base, effects }, sample) = (self.chain, &self.sample);
        let (on_whole, on_part) = self.chain.split();
        let part = if on_part.is_empty() { self.whole() } else { wanted };
        let first = if on_whole.is_empty() { self.chain.base_under(part) } else { *base };
        let (mut planes, mut extents) = (first.to_planes(sample)?, base.extents());
        for (number, effect) in effects.iter().enumerate() {
            if number == on_whole.len() && number > 0 {
                keep(&mut planes, part);
            }
            planes = sample.simd.vectorised(
                #[inline(always)]
                || effect.run(planes, extents.channels, base.stored, sample),
            )?;
            extents = effect.extents(extents);
        }
        let planes = planes.freeze();
        let is_grey = planes.extents.channels < extents.channels;
        Ok((part, if is_grey { planes.select(&[0; 3]) } else { planes }))
    }
}

/// Crops planes in place, leaving no gaps between their rows.
fn keep(planes: &mut PlanesMut<'_>, Region { x, y, width, height, .. }: Region) {
    let before = planes.extents;
    if (height, width) == (before.height, before.width) {
        return;
    }
    let stride = width * before.depth;
    for channel in 0..before.channels {
        for row in 0..height {
            let start = (channel * before.height + y + row) * planes.stride + x * before.depth;
            planes.bytes.copy_within(start..start + stride, (channel * height + row) * stride);
        }
    }
    (planes.extents, planes.stride) = (Extents { height, width, ..before }, stride);
}

impl Picture for WithEffects<'_> {
    fn extents(&self) -> Extents {
        self.extents
    }

    fn read(&self, region: Region, sink: &mut Sink<'_>) -> Result<()> {
        let (part, planes) = match self.done.get() {
            Some(done @ (part, _)) if part.union(region) == part => done,
            // This read was not announced, so others may follow.
            Some(_) => self.compute(self.whole())?,
            None => self.compute(self.announced.get().map_or(region, |all| all.union(region)))?,
        };
        self.done.set(Some((part, planes)));
        planes.read(Region { x: region.x - part.x, y: region.y - part.y, ..region }, sink)
    }

    fn announce(&self, region: Region) {
        let all = self.announced.get().map_or(region, |all| all.union(region));
        self.announced.set(Some(all));
        match self.chain.split().0 {
            [] => self.chain.base_under(all).announce(),
            _ => self.chain.base.announce(),
        }
    }
}
