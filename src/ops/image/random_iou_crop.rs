//! `random_iou_crop`.

use serde::Deserialize;

use super::boxes::corners_of;
use super::pixels::border::Window;
use super::{Boxes, GeometricOp, unscaled_image};
use crate::ops::arguments::{require, wrong_input};
use crate::types::{ImageType, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

/// How many thresholds are tried before the image is left as it is. Torchvision goes on for ever.
/// With its own options, it would get this far once in 10^17 samples.
const MAX_ROUNDS: usize = 256;
const MAX_TRIALS: u32 = 1000;

/// SSD's crop: a random window that overlaps one of the image's boxes by enough.
///
/// It takes the [`inputs`](crate::inputs) image and [`Objects`](crate::Objects), or image and boxes.
/// A box that follows it, and whose centre is outside the window, becomes all zeros.
///
/// ```
/// use flatbatch::ops::{DecodeImage, RandomIouCrop, Sanitize};
/// use flatbatch::{Objects, field, inputs};
///
/// let photo = field("image").then(DecodeImage::new());
/// let objects = Objects::new().boxes("boxes").labels("labels").build();
/// let image = inputs([photo.clone(), objects.follow(&photo)]).then(RandomIouCrop::new());
/// let kept = objects.follow(&image).then(Sanitize::new());
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RandomIouCrop {
    min_scale: f64,
    max_scale: f64,
    min_aspect_ratio: f64,
    max_aspect_ratio: f64,
    sampler_options: Option<Vec<f64>>,
    trials: u32,
}

impl RandomIouCrop {
    /// With the settings of SSD.
    pub fn new() -> Self {
        Self {
            min_scale: 0.3,
            max_scale: 1.0,
            min_aspect_ratio: 0.5,
            max_aspect_ratio: 2.0,
            sampler_options: None,
            trials: 40,
        }
    }

    setters! {
        /// The least share of each side that is kept. 0.3 by default.
        min_scale: f64,
        /// The greatest such share. 1 by default.
        max_scale: f64,
        /// The least of the window's width over its height. 0.5 by default.
        min_aspect_ratio: f64,
        /// The most of that. 2 by default.
        max_aspect_ratio: f64,
        /// How many windows are tried before another overlap is drawn. 40 by default.
        trials: u32,
    }

    /// The overlaps, as IoU, of which one is drawn for a window to reach. 1 means no crop.
    #[must_use]
    pub fn sampler_options(self, sampler_options: impl IntoIterator<Item = f64>) -> Self {
        Self { sampler_options: Some(sampler_options.into_iter().collect()), ..self }
    }

    fn thresholds(&self) -> &[f64] {
        self.sampler_options.as_deref().unwrap_or(&[0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0])
    }

    /// The window, or `None` if the image stays as it is.
    fn draw(&self, size: (u32, u32), boxes: &[[f64; 4]], rng: &mut Rng) -> Option<Window> {
        let thresholds = self.thresholds();
        for _ in 0..if boxes.is_empty() { 0 } else { MAX_ROUNDS } {
            let threshold = thresholds[rng.below(thresholds.len() as u64) as usize];
            if threshold >= 1.0 {
                break;
            }
            let overlaps = |&window: &Window| {
                let mut centred = boxes.iter().filter(|&&each| holds_centre(window, each));
                centred.any(|&each| iou(corners(window), each) >= threshold)
            };
            let found = (0..self.trials).filter_map(|_| self.trial(size, rng)).find(overlaps);
            if found.is_some() {
                return found;
            }
        }
        None
    }

    /// A window, unless the one that was drawn has a wrong shape.
    fn trial(&self, (height, width): (u32, u32), rng: &mut Rng) -> Option<Window> {
        let mut share = |of: u32, low, high| (f64::from(of) * rng.uniform(low, high)) as u32;
        let [across, down] = [width, height].map(|of| share(of, self.min_scale, self.max_scale));
        let ratio = f64::from(across) / f64::from(down);
        if across.min(down) == 0
            || !(self.min_aspect_ratio..=self.max_aspect_ratio).contains(&ratio)
        {
            return None;
        }
        let [left, top] = [width - across, height - down].map(|slack| share(slack, 0.0, 1.0));
        Some(Window::new(top, left, (down, across)))
    }
}

fn corners(Window { top, left, size }: Window) -> [f64; 4] {
    [left, top, left + i64::from(size.1), top + i64::from(size.0)].map(|side| side as f64)
}

fn holds_centre(window: Window, [left, top, right, bottom]: [f64; 4]) -> bool {
    let (sides, x, y) = (corners(window), 0.5 * (left + right), 0.5 * (top + bottom));
    sides[0] < x && x < sides[2] && sides[1] < y && y < sides[3]
}

/// The area that two boxes share, over that which they cover.
fn iou(one: [f64; 4], other: [f64; 4]) -> f64 {
    let area = |[left, top, right, bottom]: [f64; 4]| (right - left) * (bottom - top);
    let overlap = |at: usize| (one[at + 2].min(other[at + 2]) - one[at].max(other[at])).max(0.0);
    let shared = overlap(0) * overlap(1);
    shared / (area(one) + area(other) - shared)
}

default_is_new!(RandomIouCrop);

impl Op for RandomIouCrop {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let Self { min_scale: low, max_scale: high, trials, .. } = *self;
        require(0.0 <= low && low <= high && 0.0 < high && high <= 1.0, || {
            format!("min_scale and max_scale must be a range within 0 to 1, not ({low}, {high})")
        })?;
        let (low, high) = (self.min_aspect_ratio, self.max_aspect_ratio);
        require(low <= high && high > 0.0, || {
            format!("the aspect ratios must be a positive range, not ({low}, {high})")
        })?;
        let thresholds = self.thresholds();
        require(!thresholds.is_empty() && thresholds.iter().all(|&each| each >= 0.0), || {
            format!("sampler_options must have overlaps of 0 or more, not {thresholds:?}")
        })?;
        require((1..=MAX_TRIALS).contains(&trials), || {
            format!("trials must be from 1 to {MAX_TRIALS}, not {trials}")
        })?;
        match input {
            ValueType::Parts(parts) if parts.len() == 2 => {
                Ok(ValueType::Image(ImageType { size: None, ..unscaled_image(&parts[0].1)? }))
            }
            _ => Err(wrong_input("an image and its boxes", input)),
        }
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let Value::Parts(&[image, boxes]) = value else { unreachable!("it has two inputs") };
        let (image, boxes) = (image.into_image(sample)?, corners_of(boxes, sample.scratch)?);
        Ok(match self.draw(image.size(), boxes, sample.rng()) {
            Some(Window { top, left, size }) => image.crop(top as u32, left as u32, size).into(),
            None => image.into(),
        })
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl GeometricOp for RandomIouCrop {
    fn draws_size(&self) -> bool {
        true
    }

    fn move_boxes(&self, boxes: &mut Boxes<'_>, rng: &mut Rng) -> Result<()> {
        if let Some(window) = self.draw(boxes.size, boxes.guide, rng) {
            // The cut clamps these zeros, so they stay.
            let outside = boxes.corners.iter_mut().filter(|each| !holds_centre(window, **each));
            outside.for_each(|each| *each = [0.0; 4]);
            boxes.cut(window);
        }
        Ok(())
    }

    fn is_guided(&self) -> bool {
        true
    }
}
