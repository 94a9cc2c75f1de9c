//! Resizes that keep the aspect ratio and draw the size: `random_resize`, `random_shortest_size`
//! and `scale_jitter`.

use serde::Deserialize;

use super::interval::draw_f32;
use super::size::scaled_size;
use super::{Boxes, GeometricOp, Interpolation, Resize, Size, unscaled_image};
use crate::ops::arguments::{one_or_more, require};
use crate::types::{ImageType, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

/// Resizes an image so that its shorter side has a random length from a range.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomResize {
    min_size: u32,
    max_size: u32,
    #[serde(default)]
    interpolation: Interpolation,
}

impl RandomResize {
    /// The shorter side is at least `min_size`, and less than `max_size`.
    pub fn new(min_size: u32, max_size: u32) -> Self {
        Self { min_size, max_size, interpolation: Interpolation::default() }
    }

    fn check(&self) -> Result<()> {
        let Self { min_size, max_size, .. } = *self;
        Size::Exact(min_size, max_size).checked()?;
        require(min_size < max_size, || {
            format!("max_size is never drawn, so it must be above {min_size}, not {max_size}")
        })
    }

    fn draw(&self, size: (u32, u32), rng: &mut Rng) -> Result<(u32, u32)> {
        let side = self.min_size + rng.below((self.max_size - self.min_size).into()) as u32;
        Resize::new(side).size_for(size)
    }
}

/// Resizes an image so that its shorter side has a random length from a list.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomShortestSize {
    #[serde(deserialize_with = "one_or_more")]
    min_size: Vec<u32>,
    max_size: Option<u32>,
    #[serde(default)]
    interpolation: Interpolation,
}

impl RandomShortestSize {
    /// Each of the lengths is as likely.
    pub fn new(min_size: impl IntoIterator<Item = u32>) -> Self {
        let min_size = min_size.into_iter().collect();
        Self { min_size, max_size: None, interpolation: Interpolation::default() }
    }

    setters! {
        /// A limit on the longer side.
        max_size: u32,
    }

    fn check(&self) -> Result<()> {
        require(!self.min_size.is_empty(), || "min_size is empty".to_owned())?;
        let mut sides = self.min_size.iter().chain(&self.max_size);
        sides.try_for_each(|&side| Size::Side(side).checked().map(drop))
    }

    fn draw(&self, size: (u32, u32), rng: &mut Rng) -> Result<(u32, u32)> {
        let (height, width) = (f64::from(size.0), f64::from(size.1));
        let side = self.min_size[rng.below(self.min_size.len() as u64) as usize];
        let limit = self.max_size.map_or(f64::INFINITY, |most| f64::from(most) / height.max(width));
        let ratio = limit.min(f64::from(side) / height.min(width));
        scaled_size(size, (height * ratio, width * ratio))
    }
}

/// Fits an image into a size, and then scales it by a random factor: large-scale jitter.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScaleJitter {
    target_size: Size,
    #[serde(default = "default_scale_range")]
    scale_range: (f64, f64),
    #[serde(default)]
    interpolation: Interpolation,
}

fn default_scale_range() -> (f64, f64) {
    (0.1, 2.0)
}

impl ScaleJitter {
    /// As in torchvision, and unlike every other size, a pair is `(width, height)`.
    pub fn new(target_size: impl Into<Size>) -> Self {
        let (target_size, scale_range) = (target_size.into(), default_scale_range());
        Self { target_size, scale_range, interpolation: Interpolation::default() }
    }

    setters! {
        /// The least and the most of the factor. 0.1 to 2 by default.
        scale_range: (f64, f64),
    }

    fn check(&self) -> Result<()> {
        let (low, high) = self.scale_range;
        self.target_size.checked()?;
        require(0.0 < low && low <= high && (high as f32).is_finite(), || {
            format!("scale_range must be a positive range from low to high, not ({low}, {high})")
        })
    }

    fn draw(&self, size: (u32, u32), rng: &mut Rng) -> Result<(u32, u32)> {
        let (width, height) = self.target_size.height_and_width();
        let share = |target: u32, side: u32| f64::from(target) / f64::from(side);
        let fit = share(height, size.0).min(share(width, size.1));
        let ratio = fit as f32 * draw_f32(self.scale_range, rng);
        scaled_size(size, ((size.0 as f32 * ratio).into(), (size.1 as f32 * ratio).into()))
    }
}

/// Implements an op from its `check`, and the size that its `draw` gives.
macro_rules! resize_to_drawn_size {
    ($($op:ty),*) => {$(
        impl $op {
            setters! {
                /// The filter. Bilinear by default.
                interpolation: Interpolation,
            }
        }

        impl Op for $op {
            fn output(&self, input: &ValueType) -> Result<ValueType> {
                let image = unscaled_image(input)?;
                self.check()?;
                Ok(ValueType::Image(ImageType { size: None, ..image }))
            }

            fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
                let image = value.into_image(sample)?;
                let size = self.draw(image.size(), sample.rng())?;
                Ok(image.resize(size, self.interpolation, sample)?.into())
            }

            fn is_random(&self) -> bool {
                true
            }
        }

        impl GeometricOp for $op {
            fn draws_size(&self) -> bool {
                true
            }

            fn move_boxes(&self, boxes: &mut Boxes<'_>, rng: &mut Rng) -> Result<()> {
                boxes.resize(self.draw(boxes.size, rng)?);
                Ok(())
            }
        }
    )*};
}

resize_to_drawn_size!(RandomResize, RandomShortestSize, ScaleJitter);
