//! `random_resized_crop`.

use serde::Deserialize;

use super::pixels::border::Window;
use super::{Boxes, FilterChoice, GeometricOp, Size, unscaled_image};
use crate::ops::arguments::require;
use crate::types::{ImageType, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

const MAX_TRIES: usize = 10;

/// Cuts a window of random area and aspect ratio, and resizes it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomResizedCrop {
    size: Size,
    #[serde(default = "default_scale")]
    scale: (f64, f64),
    #[serde(default = "default_ratio")]
    ratio: (f64, f64),
    #[serde(default)]
    interpolation: FilterChoice,
}

fn default_scale() -> (f64, f64) {
    (0.08, 1.0)
}

fn default_ratio() -> (f64, f64) {
    (3.0 / 4.0, 4.0 / 3.0)
}

impl RandomResizedCrop {
    /// One number gives a square.
    pub fn new(size: impl Into<Size>) -> Self {
        let (scale, ratio) = (default_scale(), default_ratio());
        Self { size: size.into(), scale, ratio, interpolation: FilterChoice::default() }
    }

    setters! {
        /// The least and the most of the image's area. 0.08 to 1 by default.
        scale: (f64, f64),
        /// The least and the most of width over height. 3/4 to 4/3 by default.
        ratio: (f64, f64),
        /// The filter. Bilinear by default.
        interpolation: impl Into<FilterChoice>,
    }

    /// The window's top, left and size.
    fn draw(&self, (height, width): (u32, u32), rng: &mut Rng) -> (u32, u32, (u32, u32)) {
        let round = |side: f64| side.round_ties_even() as u32;
        let (narrowest, widest) = self.ratio;
        let (h, w) = (f64::from(height), f64::from(width));
        for _ in 0..MAX_TRIES {
            let area = h * w * rng.uniform(self.scale.0, self.scale.1);
            let ratio = libm::exp(rng.uniform(libm::log(narrowest), libm::log(widest)));
            let size = (round((area / ratio).sqrt()), round((area * ratio).sqrt()));
            if (1..=height).contains(&size.0) && (1..=width).contains(&size.1) {
                let top = rng.below(u64::from(height - size.0) + 1) as u32;
                return (top, rng.below(u64::from(width - size.1) + 1) as u32, size);
            }
        }
        let size = if w / h < narrowest {
            (round(w / narrowest).clamp(1, height), width)
        } else if w / h > widest {
            (height, round(h * widest).clamp(1, width))
        } else {
            (height, width)
        };
        ((height - size.0) / 2, (width - size.1) / 2, size)
    }
}

impl Op for RandomResizedCrop {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let (image, size) = (unscaled_image(input)?, self.size.checked()?);
        for (name, (low, high), least) in [("scale", self.scale, 0.0), ("ratio", self.ratio, 1e-9)]
        {
            require(least <= low && low <= high && high > 0.0 && high.is_finite(), || {
                format!("{name} must be a positive range from low to high, not ({low}, {high})")
            })?;
        }
        Ok(ValueType::Image(ImageType { size: Some(size), ..image }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        let (top, left, size) = self.draw(image.size(), sample.rng());
        let window = image.crop(top, left, size);
        let filter = self.interpolation.draw(sample.rng());
        Ok(window.resize(self.size.height_and_width(), filter, sample)?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl GeometricOp for RandomResizedCrop {
    fn move_boxes(&self, boxes: &mut Boxes<'_>, rng: &mut Rng) -> Result<()> {
        let (top, left, size) = self.draw(boxes.size, rng);
        boxes.cut(Window::new(top, left, size));
        boxes.resize(self.size.height_and_width());
        Ok(())
    }
}
