//! JFIF's colour equations, in Pillow's fixed point.

use crate::sys::Simd;

/// The weights of the equations, times 65536.
const RED_CR: i32 = 91881;
const GREEN_CB: i32 = -22554;
const GREEN_CR: i32 = -46802;
const BLUE_CB: i32 = 116130;

/// Converts rows of Y, Cb and Cr. All six have one length, a multiple of 32.
pub fn to_rgb(from: [&[u8]; 3], to: [&mut [u8]; 3], simd: Simd) {
    match simd.avx2() {
        // SAFETY: `simd` proves that the processor has these instructions.
        #[cfg(target_arch = "x86_64")]
        true => unsafe { to_rgb_avx2(from, to) },
        _ => to_rgb_plain(from, to),
    }
}

fn to_rgb_plain([y, cb, cr]: [&[u8]; 3], [red, green, blue]: [&mut [u8]; 3]) {
    let to = red.iter_mut().zip(green).zip(blue);
    for (((&y, &cb), &cr), ((red, green), blue)) in y.iter().zip(cb).zip(cr).zip(to) {
        let (cb, cr) = (i32::from(cb) - 128, i32::from(cr) - 128);
        let level =
            |chroma: i32| (i16::from(y) + ((chroma + 32768) >> 16) as i16).clamp(0, 255) as u8;
        *red = level(RED_CR * cr);
        *green = level(GREEN_CB * cb + GREEN_CR * cr);
        *blue = level(BLUE_CB * cb);
    }
}

/// Halved, the weights fit 16 bits. Only red's is odd, and the tests show for every input that
/// rounding it changes nothing.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn to_rgb_avx2([y, cb, cr]: [&[u8]; 3], [red, green, blue]: [&mut [u8]; 3]) {
    use std::arch::x86_64::*;

    let green_weights = _mm256_set1_epi32((GREEN_CR / 2) << 16 | (GREEN_CB / 2) & 0xFFFF);
    let convert = |y, cb, cr| {
        let centred = |chroma| _mm256_sub_epi16(chroma, _mm256_set1_epi16(128));
        let (cb, cr) = (centred(cb), centred(cr));
        let times = |chroma, weight: i32| {
            let fraction = _mm256_set1_epi16(((weight - 65536) / 2) as i16);
            _mm256_add_epi16(chroma, _mm256_mulhrs_epi16(chroma, fraction))
        };
        let green = |pairs| {
            let sum = _mm256_madd_epi16(pairs, green_weights);
            _mm256_srai_epi32::<15>(_mm256_add_epi32(sum, _mm256_set1_epi32(1 << 14)))
        };
        let green = _mm256_packs_epi32(
            green(_mm256_unpacklo_epi16(cb, cr)),
            green(_mm256_unpackhi_epi16(cb, cr)),
        );
        [
            _mm256_add_epi16(y, times(cr, RED_CR)),
            _mm256_add_epi16(y, green),
            _mm256_add_epi16(y, times(cb, BLUE_CB)),
        ]
    };
    let from = y.as_chunks().0.iter().zip(cb.as_chunks().0).zip(cr.as_chunks().0);
    let to = red.as_chunks_mut::<32>().0.iter_mut().zip(green.as_chunks_mut().0);
    for (((&y, &cb), &cr), ((red, green), blue)) in from.zip(to.zip(blue.as_chunks_mut().0)) {
        let low =
            |bytes: [u8; 32]| _mm256_unpacklo_epi8(bytemuck::cast(bytes), _mm256_setzero_si256());
        let high =
            |bytes: [u8; 32]| _mm256_unpackhi_epi8(bytemuck::cast(bytes), _mm256_setzero_si256());
        let (low, high) = (convert(low(y), low(cb), low(cr)), convert(high(y), high(cb), high(cr)));
        let levels = |c: usize| bytemuck::cast(_mm256_packus_epi16(low[c], high[c]));
        (*red, *green, *blue) = (levels(0), levels(1), levels(2));
    }
}

pub fn invert(from: &[u8], to: &mut [u8]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = !from);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernel_equals_its_twin_on_every_color() {
        let cr: [u8; 256] = std::array::from_fn(|i| i as u8);
        for [y, cb] in (0..=u16::MAX).map(u16::to_le_bytes) {
            let [best, plain] = [Simd::best(), Simd::PLAIN].map(|simd| {
                let mut rgb = [[0; 256]; 3];
                to_rgb([&[y; 256], &[cb; 256], &cr], rgb.each_mut().map(|row| &mut row[..]), simd);
                rgb
            });
            assert_eq!(best, plain, "Y {y}, Cb {cb}");
        }
    }
}
