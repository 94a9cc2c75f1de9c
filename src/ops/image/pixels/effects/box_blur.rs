//! Pillow's `GaussianBlur`, which timm uses: three box blurs across, and then three down. A box
//! covers a fraction of the pixel at each of its ends, and the image's edge is repeated.

use crate::Sample;
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::types::Result;

const PASSES: usize = 3;
/// Up to this sigma, a box has at most three whole pixels.
const MAX_SIGMA: f32 = 2.0;
const TAPS: usize = 5;
const REACH: usize = TAPS / 2;

#[inline(always)]
pub(super) fn blur(planes: &mut PlanesMut<'_>, sigma: f32, sample: &Sample<'_>) -> Result<()> {
    let (Extents { channels, height, width, .. }, weights) = (planes.extents, weights(sigma));
    let len = height * width;
    let mut loan = sample.scratch.lend(len + 2 * REACH * width)?;
    let padded = loan.bytes();
    for plane in planes.bytes[..channels * len].chunks_exact_mut(len) {
        for _ in 0..PASSES {
            for row in plane.chunks_exact_mut(width) {
                pass(row, 1, weights, padded);
            }
        }
        for _ in 0..PASSES {
            pass(plane, width, weights, padded);
        }
    }
    Ok(())
}

/// The weights of the middle pixel and of those one and two away, in units of 2^-24.
///
/// The box is that of Gwosdek et al., "Theoretical Foundations of Gaussian Convolution by Extended
/// Box Filtering". Which steps are in float32 decides the last bit.
fn weights(sigma: f32) -> [u32; 3] {
    assert!(sigma <= MAX_SIGMA);
    let variance = sigma * sigma / PASSES as f32;
    let length = (12.0 * f64::from(variance) + 1.0).sqrt() as f32;
    let whole = ((length - 1.0) / 2.0).floor();
    let fraction = (2.0 * whole + 1.0) * (whole * (whole + 1.0) - 3.0 * variance)
        / (6.0 * (variance - (whole + 1.0) * (whole + 1.0)));
    let radius = whole + fraction;
    let inner = ((1 << 24) as f32 / (2.0 * radius + 1.0)) as u32;
    let end = ((1 << 24) - (2 * radius as u32 + 1) * inner) / 2;
    if radius < 1.0 { [inner, end, 0] } else { [inner, inner, end] }
}

/// Blurs over levels that lie `step` apart.
#[inline(always)]
fn pass(levels: &mut [u8], step: usize, [middle, near, far]: [u32; 3], padded: &mut [u8]) {
    let len = levels.len();
    padded[REACH * step..][..len].copy_from_slice(levels);
    for beyond in 0..REACH {
        padded[beyond * step..][..step].copy_from_slice(&levels[..step]);
        padded[(REACH + beyond) * step + len..][..step].copy_from_slice(&levels[len - step..]);
    }
    let [a, b, c, d, e]: [&[u8]; TAPS] = std::array::from_fn(|tap| &padded[tap * step..][..len]);
    for at in 0..len {
        let pair = |one: &[u8], other: &[u8]| u32::from(one[at]) + u32::from(other[at]);
        let sum = u32::from(c[at]) * middle + pair(b, d) * near + pair(a, e) * far;
        levels[at] = ((sum + (1 << 23)) >> 24) as u8;
    }
}
