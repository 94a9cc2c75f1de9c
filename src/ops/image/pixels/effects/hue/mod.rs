//! Hue rotation through 8-bit HSV. It gives Pillow's result for every colour.

mod kernel;

use crate::sys::Simd;
use crate::sys::simd::with_vectors;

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
    let done = match simd.vectors() {
        Some(vectors) => with_vectors!(vectors, |v| kernel::rotate(v, red, green, blue, shift)),
        None => 0,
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::simd::assert_levels_agree;

    #[test]
    fn the_kernel_and_its_twin_agree_on_every_colour() {
        for red in 0..=255u8 {
            let plane =
                |by: u32| (0..(1 << 16) + 21).map(|at| (at >> by) as u8).collect::<Vec<_>>();
            let planes = [vec![red; (1 << 16) + 21], plane(8), plane(0)];
            assert_levels_agree(red, |simd| {
                let mut planes = planes.clone();
                rotate(planes.each_mut().map(|plane| &mut plane[..]), red.wrapping_mul(77), simd);
                planes
            });
        }
    }
}
