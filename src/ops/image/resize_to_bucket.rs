//! `resize_to_bucket`, and the usual list of buckets.

use std::ops::RangeInclusive;

use serde::Deserialize;

use super::pixels::border::Window;
use super::size::scaled_size;
use super::{Boxes, GeometricOp, Interpolation, Size, unscaled_image};
use crate::ops::arguments::require;
use crate::types::{ImageType, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

/// kohya's buckets, as heights and widths: the sizes of up to `resolution` squared pixels whose
/// sides are multiples of `step`. The range of the `sides` is first widened to such multiples.
///
/// ```
/// use flatbatch::ops::aspect_buckets;
///
/// let sizes = aspect_buckets(512, 128, 256..=768)?;
/// assert_eq!(sizes, [(768, 256), (640, 384), (512, 512), (384, 640), (256, 768)]);
/// # Ok::<(), flatbatch::Error>(())
/// ```
pub fn aspect_buckets(
    resolution: u32,
    step: u32,
    sides: RangeInclusive<u32>,
) -> Result<Vec<(u32, u32)>> {
    let (least, most) = sides.into_inner();
    Size::Side(most).checked()?;
    require((1..=least).contains(&step) && (least..=most).contains(&resolution), || {
        format!(
            "the step, the least side, the resolution and the greatest side must rise in that \
             order from 1, but are {step}, {least}, {resolution} and {most}"
        )
    })?;
    let (least, most) = (least / step * step, most.next_multiple_of(step));
    let mut sizes = vec![(resolution / step * step, resolution / step * step)];
    for width in (least..=most).step_by(step as usize) {
        let height = (u64::from(resolution).pow(2) / u64::from(width)).min(most.into()) as u32;
        if height >= least {
            sizes.extend([(height / step * step, width), (width, height / step * step)]);
        }
    }
    sizes.sort_unstable_by_key(|&(height, width)| (width, height));
    sizes.dedup();
    Ok(sizes)
}

/// Which part of an image [`ResizeToBucket`] keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BucketCrop {
    /// The middle.
    #[default]
    Center,
    /// A window at a random position.
    Random,
}

/// Picks the size whose aspect ratio is nearest, scales an image to cover it, and cuts off the rest.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResizeToBucket {
    sizes: Vec<(u32, u32)>,
    #[serde(default)]
    crop: BucketCrop,
    #[serde(default = "lanczos")]
    interpolation: Interpolation,
}

fn lanczos() -> Interpolation {
    Interpolation::Lanczos
}

impl ResizeToBucket {
    /// Each size is a height and a width, as [`aspect_buckets`] gives them.
    pub fn new(sizes: impl IntoIterator<Item = (u32, u32)>) -> Self {
        let sizes = sizes.into_iter().collect();
        Self { sizes, crop: BucketCrop::default(), interpolation: lanczos() }
    }

    setters! {
        /// Which part is kept. The middle by default.
        crop: BucketCrop,
        /// The filter. Lanczos by default.
        interpolation: Interpolation,
    }

    /// The size that an image is resized to, and the window that is kept of that.
    fn draw(&self, size: (u32, u32), rng: &mut Rng) -> Result<((u32, u32), Window)> {
        let aspect = |(height, width): (u32, u32)| f64::from(width) / f64::from(height);
        let distance = |bucket: (u32, u32)| (bucket != size, (aspect(bucket) - aspect(size)).abs());
        let nearer = |best, next| if distance(next) < distance(best) { next } else { best };
        let bucket = self.sizes.iter().copied().fold(self.sizes[0], nearer);
        let (height, width) = (f64::from(size.0), f64::from(size.1));
        let ratio = match aspect(size) > aspect(bucket) {
            true => f64::from(bucket.0) / height,
            false => f64::from(bucket.1) / width,
        };
        let covering = scaled_size(size, (height * ratio + 0.5, width * ratio + 0.5))?;
        let mut offset = |excess: u32| match self.crop {
            BucketCrop::Center => excess / 2,
            BucketCrop::Random => rng.below(u64::from(excess) + 1) as u32,
        };
        let (top, left) = (offset(covering.0 - bucket.0), offset(covering.1 - bucket.1));
        Ok((covering, Window::new(top, left, bucket)))
    }
}

impl Op for ResizeToBucket {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let image = unscaled_image(input)?;
        require(!self.sizes.is_empty(), || "sizes is empty".to_owned())?;
        self.sizes.iter().try_for_each(|&size| Size::from(size).checked().map(drop))?;
        let size = Some(self.sizes[0]).filter(|_| self.sizes.len() == 1);
        Ok(ValueType::Image(ImageType { size, ..image }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        let (covering, Window { top, left, size }) = self.draw(image.size(), sample.rng())?;
        let image = image.resize(covering, self.interpolation, sample)?;
        Ok(image.crop(top as u32, left as u32, size).into())
    }

    fn is_random(&self) -> bool {
        self.crop == BucketCrop::Random
    }
}

impl GeometricOp for ResizeToBucket {
    fn move_boxes(&self, boxes: &mut Boxes<'_>, rng: &mut Rng) -> Result<()> {
        let (covering, window) = self.draw(boxes.size, rng)?;
        boxes.resize(covering);
        boxes.cut(window);
        Ok(())
    }
}
