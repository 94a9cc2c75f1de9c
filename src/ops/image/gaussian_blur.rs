//! `gaussian_blur`.

use serde::Deserialize;

use super::colour_image;
use super::interval::{Interval, draw};
use super::pixels::effects::{Blur, Effect};
use crate::ops::arguments::{always, check_probability, one_or_more, require};
use crate::types::{Result, ValueType};
use crate::{Op, Sample, Value};

const LARGEST_KERNEL: u32 = 4095;

/// Blurs with a Gaussian of random width. Beyond its edges, the image is mirrored.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GaussianBlur {
    #[serde(deserialize_with = "one_or_more")]
    kernel_size: Vec<u32>,
    #[serde(default = "default_sigma")]
    sigma: Interval,
    #[serde(default = "always")]
    p: f64,
}

fn default_sigma() -> Interval {
    Interval::Between(0.1, 2.0)
}

impl GaussianBlur {
    /// A square kernel, whose side is odd.
    pub fn new(kernel_size: u32) -> Self {
        Self::oblong(kernel_size, kernel_size)
    }

    /// A kernel with two odd sides.
    pub fn oblong(width: u32, height: u32) -> Self {
        Self { kernel_size: vec![width, height], sigma: default_sigma(), p: always() }
    }

    setters! {
        /// The standard deviation in pixels, or its range. 0.1 to 2 by default.
        sigma: impl Into<Interval>,
        /// The chance of a blur.
        p: f64,
    }

    fn sigmas(&self) -> (f64, f64) {
        match self.sigma {
            Interval::One(sigma) => (sigma, sigma),
            Interval::Between(low, high) => (low, high),
        }
    }
}

impl Op for GaussianBlur {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let (image, sides) = (colour_image(input)?, &self.kernel_size);
        let odd = sides.iter().all(|&side| side % 2 == 1 && side <= LARGEST_KERNEL);
        require(odd && matches!(sides.len(), 1 | 2), || {
            format!(
                "kernel_size must be one or two odd numbers up to {LARGEST_KERNEL}, not {sides:?}"
            )
        })?;
        let (low, _) = self.sigmas();
        require(low > 0.0, || format!("sigma must be above 0, not {low}"))?;
        self.sigma.check("sigma")?;
        check_probability(self.p)?;
        Ok(ValueType::Image(image))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        if !sample.rng().chance(self.p) {
            return Ok(image.into());
        }
        let radii = [0, self.kernel_size.len() - 1].map(|axis| self.kernel_size[axis] / 2);
        let blur = Blur { radii, sigma: draw(self.sigmas(), sample.rng()) };
        Ok(image.with_effect(Effect::Blur(blur), sample)?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

lazy_op!(GaussianBlur);
