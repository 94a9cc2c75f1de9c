//! Stretches a row of a subsampled component, with Pillow's rounding.
//!
//! The triangle filter weighs the nearer of two samples 3 and the farther 1. Halves are rounded
//! down and up in turn, so that the picture gets no brighter.

use crate::sys::Simd;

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
    match simd.avx2() {
        // SAFETY: `simd` proves that the processor has these instructions.
        #[cfg(target_arch = "x86_64")]
        true => unsafe { across_avx2(near, far, biases, out) },
        _ => across_plain(near, far, biases, out),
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

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn across_avx2(near: &[u8], far: &[u8], [even, odd]: Biases, out: &mut [u8]) {
    use std::arch::x86_64::*;

    let (even, odd) = (_mm256_set1_epi16(even.into()), _mm256_set1_epi16(odd.into()));
    // Each of eight samples, paired with the one before it or the one after it.
    let pairs = |order| _mm256_broadcastsi128_si256(order);
    let before = pairs(_mm_setr_epi8(1, 0, 2, 1, 3, 2, 4, 3, 5, 4, 6, 5, 7, 6, 8, 7));
    let after = pairs(_mm_setr_epi8(1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8, 9));
    let weights = |own: i16, beside: i16| _mm256_set1_epi16(beside << 8 | own);
    let load = |row: &[u8]| {
        let half = |at: usize| bytemuck::pod_read_unaligned(&row[at..][..16]);
        _mm256_set_m128i(half(8), half(0))
    };
    for (i, out) in out.as_chunks_mut::<32>().0.iter_mut().enumerate() {
        let (near, far) = (load(&near[16 * i..16 * i + 24]), load(&far[16 * i..16 * i + 24]));
        let pixels = |order, bias| {
            let near = _mm256_maddubs_epi16(_mm256_shuffle_epi8(near, order), weights(9, 3));
            let far = _mm256_maddubs_epi16(_mm256_shuffle_epi8(far, order), weights(3, 1));
            _mm256_srli_epi16::<4>(_mm256_add_epi16(_mm256_add_epi16(near, bias), far))
        };
        *out = bytemuck::cast(_mm256_or_si256(
            pixels(before, even),
            _mm256_slli_epi16::<8>(pixels(after, odd)),
        ));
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
    use super::*;

    #[test]
    fn kernel_equals_its_twin() {
        let noise: Vec<u8> = (0..5000u32)
            .map(|i| (i.wrapping_pow(3).wrapping_mul(0x9E37_79B9) >> 24) as u8)
            .collect();
        for (near, far) in [(&noise[..], &noise[2500..]), (&[255; 2500], &[255; 2500])] {
            for biases in [BOTH_WAYS, ACROSS_ONLY] {
                let [best, plain] = [Simd::best(), Simd::PLAIN].map(|simd| {
                    let mut out = [0; 4096];
                    across(near, far, biases, &mut out, 4096, simd);
                    out
                });
                assert_eq!(best, plain);
            }
        }
    }
}
