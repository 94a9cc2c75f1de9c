//! Hue rotation through 8-bit HSV. It gives Pillow's result for every colour.

use crate::sys::Simd;

/// A bit set of hues. Where a hue is exactly one of these, Pillow's floats give the one below.
const ROUNDED_DOWN: [u8; 32] = {
    let beyond_31 = [
        88, 92, 96, 100, 104, 129, 131, 133, 135, 137, 139, 141, 143, 145, 147, 149, 153, 157, 161,
        165, 169, 173, 176, 177, 181, 184, 185, 189, 193, 197, 201, 205, 209,
    ];
    let (mut bits, mut index) = ([0; 32], 0);
    (bits[0], bits[1], bits[2], bits[3]) = (0xfe, 0xff, 0xff, 0xff);
    while index < beyond_31.len() {
        bits[beyond_31[index] / 8] |= 1 << (beyond_31[index] % 8);
        index += 1;
    }
    bits
};

/// Adds `shift` to each hue, of which 255 make a full circle.
pub(super) fn rotate([red, green, blue]: [&mut [u8]; 3], shift: u8, simd: Simd) {
    let done = match simd.avx2() {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: `simd` proves that the processor has AVX2.
        true => unsafe { avx2::rotate(red, green, blue, shift) },
        _ => 0,
    };
    for ((red, green), blue) in red.iter_mut().zip(green).zip(blue).skip(done) {
        [*red, *green, *blue] = rotated([*red, *green, *blue], shift);
    }
}

fn rotated(colour: [u8; 3], shift: u8) -> [u8; 3] {
    let [red, green, blue] = colour.map(u32::from);
    let value = red.max(green).max(blue);
    let chroma = value - red.min(green).min(blue);
    if chroma == 0 {
        return colour;
    }
    // In sixths of the circle, times the chroma.
    let angle = match value {
        _ if value == red && green >= blue => green - blue,
        _ if value == red => 6 * chroma + green - blue,
        _ if value == green => 2 * chroma + blue - red,
        _ => 4 * chroma + red - green,
    };
    let (hue, rest) = (85 * angle / (2 * chroma), 85 * angle % (2 * chroma));
    let short = if rest == 0 { ROUNDED_DOWN[hue as usize / 8] >> (hue % 8) & 1 } else { 0 };
    let hue = u32::from((hue as u8 - short).wrapping_add(shift));
    let depth = value * (255 * chroma / value);

    let (sixth, part) = (6 * hue / 255, 6 * hue % 255);
    let part = if sixth % 2 == 1 { part } else { 255 - part };
    let (middle, min) = (value - (depth * part + 32512) / 65025, value - (depth + 127) / 255);
    let colour = match sixth {
        1 => [middle, value, min],
        2 => [min, value, middle],
        3 => [min, middle, value],
        4 => [middle, min, value],
        5 => [value, min, middle],
        _ => [value, middle, min],
    };
    colour.map(|level| level as u8)
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::ROUNDED_DOWN;

    /// Rotates as many whole vectors as there are, and returns that number of pixels.
    ///
    /// In one pass, the dependency chain would be too long for the processor to overlap with the
    /// next. So a run of pixels goes to HSV in place, and then back.
    #[target_feature(enable = "avx2")]
    pub fn rotate(red: &mut [u8], green: &mut [u8], blue: &mut [u8], shift: u8) -> usize {
        const RUN: usize = 64;
        let [red, green, blue] = [red, green, blue].map(|plane| plane.as_chunks_mut::<32>().0);
        let runs = red.chunks_mut(RUN).zip(green.chunks_mut(RUN)).zip(blue.chunks_mut(RUN));
        for ((red, green), blue) in runs {
            for ((r, g), b) in red.iter_mut().zip(&mut *green).zip(&mut *blue) {
                let [hue, saturation, value] = to_hsv(cast(*r), cast(*g), cast(*b));
                [*r, *g, *b] = cast([_mm256_add_epi8(hue, bytes(shift)), saturation, value]);
            }
            for ((r, g), b) in red.iter_mut().zip(green).zip(blue) {
                [*r, *g, *b] = cast(to_rgb(cast(*r), cast(*g), cast(*b)));
            }
        }
        32 * red.len()
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn to_hsv(red: __m256i, green: __m256i, blue: __m256i) -> [__m256i; 3] {
        let value = _mm256_max_epu8(_mm256_max_epu8(red, green), blue);
        let min = _mm256_min_epu8(_mm256_min_epu8(red, green), blue);
        let chroma = _mm256_sub_epi8(value, min);
        let (is_red, is_green) = (_mm256_cmpeq_epi8(red, value), _mm256_cmpeq_epi8(green, value));
        let by_largest = |if_red, if_green, if_blue| {
            _mm256_blendv_epi8(_mm256_blendv_epi8(if_blue, if_green, is_green), if_red, is_red)
        };
        let (ahead, behind) = (by_largest(green, blue, red), by_largest(blue, red, green));
        let pairs = [_mm256_unpacklo_epi8(ahead, behind), _mm256_unpackhi_epi8(ahead, behind)];
        let (chromas, values) = (widen(chroma), widen(value));

        // The hue's distance from the largest channel's own, plus 43 so that it is never negative.
        let half = |half: usize| {
            let (chroma, twice) = (chromas[half], _mm256_add_epi16(chromas[half], chromas[half]));
            let lead = _mm256_maddubs_epi16(pairs[half], cast([[85i8, -85]; 16]));
            let lead = _mm256_add_epi16(lead, _mm256_mullo_epi16(chroma, words(86)));
            let distance = divide(lead, twice);
            let exact = _mm256_cmpeq_epi16(_mm256_mullo_epi16(distance, twice), lead);
            (distance, exact, divide(_mm256_mullo_epi16(chroma, words(255)), values[half]))
        };
        let (low, high) = (half(0), half(1));
        let past_red = _mm256_cmpeq_epi8(blue, min);
        let own = by_largest(_mm256_sub_epi8(bytes(212), past_red), bytes(42), bytes(127));
        let hue = _mm256_add_epi8(own, _mm256_packus_epi16(low.0, high.0));

        let [first, second]: [[u8; 16]; 2] = cast(ROUNDED_DOWN);
        let byte = _mm256_and_si256(_mm256_srli_epi16::<3>(hue), bytes(15));
        let byte = _mm256_blendv_epi8(look_up(first, byte), look_up(second, byte), hue);
        let bit =
            look_up(cast([[1u8, 2, 4, 8, 16, 32, 64, 128]; 2]), _mm256_and_si256(hue, bytes(7)));
        let short = _mm256_cmpeq_epi8(_mm256_and_si256(byte, bit), bit);
        let hue = _mm256_add_epi8(hue, _mm256_and_si256(short, _mm256_packs_epi16(low.1, high.1)));
        [hue, _mm256_packus_epi16(low.2, high.2), value]
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn to_rgb(hue: __m256i, saturation: __m256i, value: __m256i) -> [__m256i; 3] {
        let (hues, saturations, values) = (widen(hue), widen(saturation), widen(value));
        let half = |half: usize| {
            let depth = _mm256_mullo_epi16(values[half], saturations[half]);
            let min = _mm256_mulhi_epu16(_mm256_add_epi16(depth, words(128)), words(257));
            // The middle channel falls and rises again three times round the circle.
            let thirds = _mm256_mulhi_epu16(hues[half], words(772));
            let part = _mm256_sub_epi16(hues[half], _mm256_mullo_epi16(thirds, words(85)));
            let part =
                _mm256_abs_epi16(_mm256_sub_epi16(_mm256_mullo_epi16(part, words(6)), words(255)));
            let (low, high) = (_mm256_mullo_epi16(depth, part), _mm256_mulhi_epu16(depth, part));
            let scaled = |product| {
                let product = _mm256_cvtepi32_ps(product);
                _mm256_cvtps_epi32(_mm256_mul_ps(product, _mm256_set1_ps(1.0 / 65025.0)))
            };
            let middle = _mm256_packus_epi32(
                scaled(_mm256_unpacklo_epi16(low, high)),
                scaled(_mm256_unpackhi_epi16(low, high)),
            );
            (_mm256_mulhi_epu16(hues[half], words(1543)), middle, min)
        };
        let (low, high) = (half(0), half(1));
        let sixth = _mm256_packus_epi16(low.0, high.0);
        let (middle, min) =
            (_mm256_packus_epi16(low.1, high.1), _mm256_packus_epi16(low.2, high.2));
        // How far a channel lies below the value in each sixth: not at all, the middle, or the least.
        let channel = |ranks: [u8; 7]| {
            let mask = |rank: u8| {
                let mut table = [0; 16];
                table.iter_mut().zip(ranks).for_each(|(to, own)| *to = 255 * u8::from(own == rank));
                look_up(table, sixth)
            };
            let below =
                _mm256_or_si256(_mm256_and_si256(middle, mask(1)), _mm256_and_si256(min, mask(2)));
            _mm256_sub_epi8(value, below)
        };
        [
            channel([0, 1, 2, 2, 1, 0, 0]),
            channel([1, 0, 0, 1, 2, 2, 1]),
            channel([2, 2, 1, 0, 0, 1, 2]),
        ]
    }

    /// Divides 16-bit numbers, rounding down. Zero by zero gives zero.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn divide(above: __m256i, below: __m256i) -> __m256i {
        let zero = _mm256_setzero_si256();
        let quotient = |above, below| {
            _mm256_cvttps_epi32(_mm256_div_ps(_mm256_cvtepi32_ps(above), _mm256_cvtepi32_ps(below)))
        };
        _mm256_packus_epi32(
            quotient(_mm256_unpacklo_epi16(above, zero), _mm256_unpacklo_epi16(below, zero)),
            quotient(_mm256_unpackhi_epi16(above, zero), _mm256_unpackhi_epi16(below, zero)),
        )
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn widen(levels: __m256i) -> [__m256i; 2] {
        [_mm256_unpacklo_epi8(levels, bytes(0)), _mm256_unpackhi_epi8(levels, bytes(0))]
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn look_up(table: [u8; 16], indices: __m256i) -> __m256i {
        _mm256_shuffle_epi8(cast([table; 2]), indices)
    }

    #[inline(always)]
    fn bytes(each: u8) -> __m256i {
        cast([each; 32])
    }

    #[inline(always)]
    fn words(each: u16) -> __m256i {
        cast([each; 16])
    }
}
