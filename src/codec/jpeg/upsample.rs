//! Stretches a row of a subsampled component, with Pillow's rounding.
//!
//! The triangle filter weighs the nearer of two samples 3 and the farther 1. Halves are rounded
//! down and up in turn, so that the picture gets no brighter.

use fearless_simd::prelude::*;

use crate::sys::Simd;
use crate::sys::simd::{Vectors, arrange_pairs, with_vectors};

/// What [`across`] adds to even and odd pixels, in sixteenths.
pub type Biases = [u8; 2];
pub const BOTH_WAYS: Biases = [8, 7];
/// For when `near` and `far` are the same row.
pub const ACROSS_ONLY: Biases = [4, 8];

/// Mixes two rows and doubles their width, for at least `len` pixels. The rows begin one sample
/// before that of the first pixel. All have room for `len` rounded up to 32 pixels, and the
/// rows for 8 samples more.
pub fn across(near: &[u8], far: &[u8], biases: Biases, out: &mut [u8], len: usize, simd: Simd) {
    let len = len.next_multiple_of(32);
    let (near, far, out) = (&near[..len / 2 + 8], &far[..len / 2 + 8], &mut out[..len]);
    match simd.vectors() {
        Some(vectors) => with_vectors!(vectors, |v| across_simd(v, near, far, biases, out)),
        None => across_plain(near, far, biases, out),
    }
}

fn across_plain(near: &[u8], far: &[u8], [even, odd]: Biases, out: &mut [u8]) {
    let rows = near.windows(3).zip(far.windows(3));
    for (pair, (near, far)) in out.as_chunks_mut().0.iter_mut().zip(rows) {
        let mixed = |i: usize| 3 * u16::from(near[i]) + u16::from(far[i]);
        let pixel =
            |beside: usize, bias: u8| ((3 * mixed(1) + mixed(beside) + u16::from(bias)) >> 4) as u8;
        *pair = [pixel(0, even), pixel(2, odd)];
    }
}

/// The shuffles that pair each of eight samples with the one before it, and with the one after it.
const BESIDE: [[u8; 16]; 2] = {
    let mut shuffles = [
        [1, 0, 2, 1, 3, 2, 4, 3, 5, 4, 6, 5, 7, 6, 8, 7],
        [1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8, 9],
    ];
    arrange_pairs::<1>(shuffles.as_flattened_mut());
    shuffles
};

#[inline(always)]
fn across_simd<V: Vectors>(v: V, near: &[u8], far: &[u8], biases: Biases, out: &mut [u8]) {
    let (near_weights, far_weights) = (v.splat_pair_u8([9, 3]), v.splat_pair_u8([3, 1]));
    for (i, out) in out.as_chunks_mut::<32>().0.iter_mut().enumerate() {
        let (near, far) = (&near[16 * i..16 * i + 24], &far[16 * i..16 * i + 24]);
        for part in 0..V::PARTS {
            let near = v.load_blocks(|block| &near[8 * (part + block)..].as_chunks().0[0]);
            let far = v.load_blocks(|block| &far[8 * (part + block)..].as_chunks().0[0]);
            let mut pixels: [V::u16s; 2] = [v.splat(0); 2];
            for (side, pixels) in pixels.iter_mut().enumerate() {
                let beside = v.repeat(&BESIDE[side]);
                let near = v.dot_bytes(v.shuffle(near, beside), near_weights);
                let far = v.dot_bytes(v.shuffle(far, beside), far_weights);
                *pixels = (near + i16::from(biases[side]) + far).bitcast::<V::u16s>() >> 4;
            }
            v.store(pixels[0] | (pixels[1] << 8), &mut out[16 * part..]);
        }
    }
}

/// Mixes two rows into the upper or lower of the two that `near` stands for.
pub fn down(near: &[u8], far: &[u8], is_upper: bool, out: &mut [u8]) {
    let bias = if is_upper { 1 } else { 2 };
    for (out, (&near, &far)) in out.iter_mut().zip(near.iter().zip(far)) {
        *out = ((3 * u16::from(near) + u16::from(far) + bias) >> 2) as u8;
    }
}

pub fn repeat(row: &[u8], factor: usize, out: &mut [u8]) {
    for (out, &sample) in out.chunks_mut(factor).zip(row) {
        out.fill(sample);
    }
}

#[cfg(test)]
mod tests {
    use super::{ACROSS_ONLY, BOTH_WAYS, across};
    use crate::sys::simd::assert_levels_agree;

    #[test]
    fn kernel_equals_its_twin() {
        let noise: Vec<u8> = (0..5000u32)
            .map(|i| (i.wrapping_pow(3).wrapping_mul(0x9E37_79B9) >> 24) as u8)
            .collect();
        for (near, far) in [(&noise[..], &noise[2500..]), (&[255; 2500], &[255; 2500])] {
            for biases in [BOTH_WAYS, ACROSS_ONLY] {
                assert_levels_agree(biases, |simd| {
                    let mut out = [0; 4096];
                    across(near, far, biases, &mut out, 4096, simd);
                    out
                });
            }
        }
    }
}
