//! A Gaussian blur in float32: across each row as it is reached, and then down, in place.

use super::super::border::PaddingMode;
use super::super::planes::{Extents, PlanesMut};
use crate::Sample;
use crate::sys::Scratch;
use crate::types::Result;

/// Samples that are summed at once, in registers.
const RUN: usize = 32;
/// Taps below this share of the middle one are lost in float32's own rounding, and are left out.
const NEGLIGIBLE: f64 = 1e-7;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Blur {
    /// The taps on each side of the middle one, across and down.
    pub radii: [u32; 2],
    pub sigma: f64,
}

impl Blur {
    /// The weights from the middle outwards.
    fn weights<'a>(&self, radius: u32, scratch: &'a Scratch) -> Result<&'a [f32]> {
        let bell = scratch.filled(radius as usize + 1, 1.0)?;
        for (tap, weight) in bell.iter_mut().enumerate().skip(1) {
            *weight = libm::exp(-0.5 * (tap * tap) as f64 / (self.sigma * self.sigma));
        }
        let bell = &bell[..bell.partition_point(|&weight| weight > NEGLIGIBLE)];
        let sum = 2.0 * bell.iter().sum::<f64>() - 1.0;
        let weights = scratch.zeroed(bell.len())?;
        weights.iter_mut().zip(bell).for_each(|(to, weight)| *to = (weight / sum) as f32);
        Ok(weights)
    }

    #[inline(always)]
    pub(super) fn run(&self, planes: &mut PlanesMut<'_>, sample: &Sample<'_>) -> Result<()> {
        let (Extents { channels, height, width, .. }, scratch) = (planes.extents, sample.scratch);
        let across = self.weights(self.radii[0], scratch)?;
        let down = self.weights(self.radii[1], scratch)?;
        let (reach, lead) = (across.len() - 1, down.len() - 1);
        if reach + lead == 0 {
            return Ok(());
        }
        let (stride, kept) = (width.next_multiple_of(RUN), height.min(2 * lead + 1));
        let line = scratch.zeroed::<f32>(stride + 2 * reach)?;
        let ring = scratch.zeroed::<f32>(stride * kept)?;
        let done = scratch.zeroed::<[u8; RUN]>(stride / RUN)?;
        let columns = mirrored(width, reach, scratch, |x| x)?;
        let rows = mirrored(height, lead, scratch, |y| y % kept * stride)?;
        let neighbours = mirrored(2 * reach + 1, 0, scratch, |x| x)?;

        for channel in 0..channels {
            for y in 0..height + lead {
                if y < height {
                    let row = planes.row(channel, y);
                    for (to, &level) in line[reach..].iter_mut().zip(&*row) {
                        *to = f32::from(level);
                    }
                    for at in (0..reach).chain(reach + width..columns.len()) {
                        line[at] = f32::from(row[columns[at]]);
                    }
                    let to = ring[rows[y + lead]..][..stride].as_chunks_mut().0;
                    for (run, to) in to.iter_mut().enumerate() {
                        *to = weighed(&line[run * RUN..], neighbours, across);
                    }
                }
                if y >= lead {
                    for (run, to) in done.iter_mut().enumerate() {
                        let sums = weighed(&ring[run * RUN..], &rows[y - lead..], down);
                        for (to, sum) in to.iter_mut().zip(sums) {
                            // The addition rounds, and leaves the level in the low bits.
                            *to = (sum + (1 << 23) as f32).to_bits() as u8;
                        }
                    }
                    planes.row(channel, y - lead).copy_from_slice(&done.as_flattened()[..width]);
                }
            }
        }
        Ok(())
    }
}

/// `place` of the pixel that each of `len + 2 * margin` positions shows.
fn mirrored(
    len: usize,
    margin: usize,
    scratch: &Scratch,
    place: impl Fn(usize) -> usize,
) -> Result<&[usize]> {
    let places = scratch.zeroed(len + 2 * margin)?;
    for (to, at) in places.iter_mut().zip(-(margin as i64)..) {
        *to = place(PaddingMode::Reflect.source(at, len as i64).unwrap_or(0) as usize);
    }
    Ok(places)
}

/// The weighted sum of the runs at `starts`, which lie evenly about the middle one.
#[inline(always)]
fn weighed(samples: &[f32], starts: &[usize], weights: &[f32]) -> [f32; RUN] {
    let middle = weights.len() - 1;
    let mut sums = [0.0; RUN];
    let own = &samples[starts[middle]..][..RUN];
    for at in 0..RUN {
        sums[at] = weights[0] * own[at];
    }
    for (tap, &weight) in weights.iter().enumerate().skip(1) {
        let before = &samples[starts[middle - tap]..][..RUN];
        let after = &samples[starts[middle + tap]..][..RUN];
        for at in 0..RUN {
            sums[at] += weight * (before[at] + after[at]);
        }
    }
    sums
}
