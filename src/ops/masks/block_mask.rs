//! `block_mask`.

use serde::Deserialize;

use crate::ops::Size;
use crate::ops::arguments::{check_probability, half, require};
use crate::ops::roles::BatchOp;
use crate::sys::Scratch;
use crate::types::{Array, DType, Result, Rng, ValueType};

const MAX_TRIES: usize = 10;
const MIN_BLOCK_AREA: f64 = 4.0;
const MIN_ASPECT: f64 = 0.3;
const MAX_PATCHES: u64 = 1 << 20;

/// iBOT's patch masks, drawn a batch at a time as DINOv3 draws them.
///
/// [`block_mask`](crate::block_mask) makes an expression of it, with three parts: `masks`, bool
/// `[views * rows, patches]`; `indices`, the int64 flat indices of the true ones; and `weights`, a
/// float32 for each of those, which is 1 over the number in its mask.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BlockMask {
    grid: Size,
    #[serde(default = "default_views")]
    views: u16,
    #[serde(default = "default_ratio")]
    ratio: (f64, f64),
    #[serde(default = "half")]
    p: f64,
}

fn default_views() -> u16 {
    2
}

fn default_ratio() -> (f64, f64) {
    (0.1, 0.5)
}

impl BlockMask {
    /// For a grid of so many patches a side, or of `(down, across)`.
    pub fn new(grid: impl Into<Size>) -> Self {
        Self { grid: grid.into(), views: default_views(), ratio: default_ratio(), p: half() }
    }

    setters! {
        /// The masks for each sample. 2 by default.
        views: u16,
        /// The range over which the masked shares of the patches are spread. 0.1 to 0.5 by default.
        ratio: (f64, f64),
        /// The share of a batch's masks that are not empty. 0.5 by default.
        p: f64,
    }

    /// `torch.linspace(low, high, steps + 1)[index]` over `ratio`, which works from the nearer end.
    fn share(&self, index: usize, steps: usize) -> f32 {
        let (low, high) = (self.ratio.0 as f32, self.ratio.1 as f32);
        let step = f64::from((high - low) / steps as f32);
        match index < steps.div_ceil(2) {
            true => (f64::from(low) + step * index as f64) as f32,
            false => (f64::from(high) - step * (steps - index) as f64) as f32,
        }
    }
}

impl BatchOp for BlockMask {
    fn name(&self) -> &'static str {
        "block_mask"
    }

    fn check(&self) -> Result<()> {
        let ((height, width), (low, high)) = (self.grid.checked()?, self.ratio);
        require(u64::from(height) * u64::from(width) <= MAX_PATCHES, || {
            format!("a grid of {height} by {width} has more than {MAX_PATCHES} patches")
        })?;
        require(self.views > 0, || "views must be 1 or more".to_owned())?;
        require(0.0 <= low && low <= high && high <= 1.0, || {
            format!("ratio must be a range within 0 to 1, not ({low}, {high})")
        })?;
        check_probability(self.p)
    }

    fn parts(&self) -> Vec<(String, ValueType)> {
        let parts =
            [("masks", DType::Bool, 2), ("indices", DType::I64, 1), ("weights", DType::F32, 1)];
        parts.map(|(name, dtype, axes)| (name.to_owned(), ValueType::ragged(dtype, axes))).into()
    }

    fn apply<'a>(
        &self,
        rows: usize,
        rng: &mut Rng,
        scratch: &'a Scratch,
    ) -> Result<&'a [Array<'a>]> {
        let (height, width) = self.grid.height_and_width();
        let (count, patches) = (rows * usize::from(self.views), (height * width) as usize);
        let hidden = scratch.zeroed::<usize>(count)?;
        let masked = (count as f64 * self.p) as usize;
        for (rank, hidden) in hidden[..masked].iter_mut().enumerate() {
            *hidden = ((patches as f32 * self.share(rank + 1, masked)) as usize).min(patches);
        }
        for last in (1..count).rev() {
            hidden.swap(last, rng.below(last as u64 + 1) as usize);
        }

        let masks = scratch.zeroed::<bool>(count.saturating_mul(patches))?;
        let total = hidden.iter().sum();
        let (indices, weights) = (scratch.zeroed::<i64>(total)?, scratch.zeroed::<f32>(total)?);
        for (mask, &hidden) in masks.chunks_exact_mut(patches).zip(&*hidden) {
            hide(mask, width as usize, hidden, rng);
        }
        let masked_patches = (0..masks.len()).filter(|&patch| masks[patch]);
        for ((index, weight), patch) in
            indices.iter_mut().zip(weights.iter_mut()).zip(masked_patches)
        {
            (*index, *weight) = (patch as i64, 1.0 / hidden[patch / patches] as f32);
        }
        let (grid, list) = (&*scratch.copy(&[count, patches])?, &*scratch.copy(&[total])?);
        let parts =
            [Array::new(grid, masks)?, Array::new(list, indices)?, Array::new(list, weights)?];
        Ok(scratch.copy(&parts)?)
    }
}

/// Hides exactly `wanted` patches: blocks for as long as one fits, and then single ones.
fn hide(mask: &mut [bool], width: usize, wanted: usize, rng: &mut Rng) {
    let mut left = wanted;
    while left > 0 {
        let most = (left as f64).min(mask.len() as f64 / 2.0);
        let Some(hidden) = (0..MAX_TRIES).find_map(|_| hide_block(mask, width, most, rng)) else {
            break;
        };
        left -= hidden;
    }
    while left > 0 {
        let patch = &mut mask[rng.below(mask.len() as u64) as usize];
        left -= usize::from(!std::mem::replace(patch, true));
    }
}

/// Draws a block, and hides it if that adds from one to `most` patches. It tells how many.
fn hide_block(mask: &mut [bool], width: usize, most: f64, rng: &mut Rng) -> Option<usize> {
    let (height, log_aspect) = (mask.len() / width, libm::log(MIN_ASPECT));
    let area = rng.uniform(MIN_BLOCK_AREA, most);
    let aspect = libm::exp(rng.uniform(log_aspect, -log_aspect));
    let [down, across] =
        [area / aspect, area * aspect].map(|square| square.sqrt().round() as usize);
    if down >= height || across >= width {
        return None;
    }
    let top = rng.below((height - down + 1) as u64) as usize;
    let left = rng.below((width - across + 1) as u64) as usize;
    let lines = (top..top + down).map(|y| y * width + left..y * width + left + across);
    let fresh = lines.clone().flatten().filter(|&patch| !mask[patch]).count();
    (fresh > 0 && fresh as f64 <= most).then(|| {
        lines.for_each(|line| mask[line].fill(true));
        fresh
    })
}
