//! Work on finished pixels: warps, colour and blur.
//!
//! An effect is lazy too. It gives an image whose picture renders the earlier image when it is
//! first read, and then runs every effect since, in place and while the pixels are in cache.

mod warp;

use std::cell::OnceCell;

pub(crate) use warp::Warp;

use super::lazy::Image;
use super::picture::{Picture, Region, Sink};
use super::planes::{Extents, Planes, PlanesMut};
use crate::Sample;
use crate::types::Result;

/// One change, with all of its draws made.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Effect {
    Warp(Warp),
}

impl Effect {
    fn extents(&self, before: Extents) -> Extents {
        match *self {
            Self::Warp(Warp { size: (height, width), .. }) => {
                Extents { height: height as usize, width: width as usize, ..before }
            }
        }
    }

    /// The planes have no gaps between their rows.
    fn run<'a>(&self, planes: PlanesMut<'a>, sample: &Sample<'a>) -> Result<PlanesMut<'a>> {
        match self {
            Self::Warp(warp) => warp.run(planes, sample),
        }
    }
}

/// An image, and the effects that follow it.
#[derive(Clone, Copy)]
pub(super) struct Recipe<'a> {
    base: Image<'a>,
    effects: &'a [Effect],
}

impl<'a> Image<'a> {
    /// This image, which has not been turned into floats, after `effect`.
    pub(crate) fn with_effect(self, effect: Effect, sample: &Sample<'a>) -> Result<Self> {
        let Recipe { base, effects: earlier } = match self.recipe {
            Some(recipe) if self.is_whole() => *recipe,
            _ => Recipe { base: self, effects: &[] },
        };
        let effects = sample.scratch.filled(earlier.len() + 1, effect)?;
        effects[..earlier.len()].copy_from_slice(earlier);
        let recipe = &*sample.scratch.put(Recipe { base, effects })?;
        let picture = sample.scratch.put(Retouched {
            recipe,
            extents: effect.extents(self.extents()),
            sample: Sample { rng: sample.rng.clone(), ..*sample },
            planes: OnceCell::new(),
        })?;
        Ok(Self { recipe: Some(recipe), ..Self::new(picture, self.raw) })
    }
}

/// What a recipe gives.
struct Retouched<'a> {
    recipe: &'a Recipe<'a>,
    extents: Extents,
    sample: Sample<'a>,
    planes: OnceCell<Planes<'a>>,
}

impl<'a> Retouched<'a> {
    fn compute(&self) -> Result<Planes<'a>> {
        let mut planes = self.recipe.base.to_planes(&self.sample)?;
        for effect in self.recipe.effects {
            planes = effect.run(planes, &self.sample)?;
        }
        Ok(planes.freeze())
    }
}

impl Picture for Retouched<'_> {
    fn extents(&self) -> Extents {
        self.extents
    }

    fn read(&self, region: Region, sink: &mut Sink<'_>) -> Result<()> {
        let planes = self.planes.get().copied().map_or_else(|| self.compute(), Ok)?;
        self.planes.get_or_init(|| planes).read(region, sink)
    }

    fn expect(&self, _: Region) {
        self.recipe.base.announce();
    }
}
