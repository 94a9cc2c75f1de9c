//! The SIMD kernel of hue rotation.

use fearless_simd::prelude::*;

use super::ROUNDED_DOWN;
use crate::sys::simd::Vectors;

/// Rotates as many whole vectors as there are, and returns that number of pixels.
///
/// In one pass, the dependency chain would be too long for the processor to overlap with the next.
/// So a run of pixels goes to HSV in place, and then back.
#[inline(always)]
pub fn rotate<V: Vectors>(
    v: V,
    red: &mut [u8],
    green: &mut [u8],
    blue: &mut [u8],
    shift: u8,
) -> usize {
    const RUN: usize = 2048;
    let runs = red.chunks_mut(RUN).zip(green.chunks_mut(RUN)).zip(blue.chunks_mut(RUN));
    for ((red, green), blue) in runs {
        for ((r, g), b) in vectors::<V>(red, green, blue) {
            let [hue, saturation, value] = to_hsv(v, v.load(r), v.load(g), v.load(b));
            v.store(hue + shift, r);
            v.store(saturation, g);
            v.store(value, b);
        }
        for ((r, g), b) in vectors::<V>(red, green, blue) {
            let [red, green, blue] = to_rgb(v, v.load(r), v.load(g), v.load(b));
            v.store(red, r);
            v.store(green, g);
            v.store(blue, b);
        }
    }
    red.len() / V::BYTES * V::BYTES
}

#[inline(always)]
fn vectors<'p, V: Vectors>(
    red: &'p mut [u8],
    green: &'p mut [u8],
    blue: &'p mut [u8],
) -> impl Iterator<Item = ((&'p mut [u8], &'p mut [u8]), &'p mut [u8])> {
    let of = |plane: &'p mut [u8]| plane.chunks_exact_mut(V::BYTES);
    of(red).zip(of(green)).zip(of(blue))
}

#[inline(always)]
fn to_hsv<V: Vectors>(v: V, red: V::u8s, green: V::u8s, blue: V::u8s) -> [V::u8s; 3] {
    let (value, min) = (red.max(green).max(blue), red.min(green).min(blue));
    let (is_red, is_green) = (red.simd_eq(value), green.simd_eq(value));
    let ahead = is_red.select(green, is_green.select(blue, red));
    let behind = is_red.select(blue, is_green.select(red, green));
    let (pairs, chromas, values) = (v.pair_u8(behind, ahead), v.widen(value - min), v.widen(value));
    let first = quotients(v, pairs[0], chromas[0], values[0]);
    let second = quotients(v, pairs[1], chromas[1], values[1]);

    let past_red: V::u8s = blue.simd_eq(min).to_vector().bitcast();
    let own = is_green.select(v.splat::<V::u8s>(42), v.splat(127));
    let hue =
        is_red.select(v.splat::<V::u8s>(212) - past_red, own) + v.pack_u8(first[0], second[0]);

    let [lower, upper]: &[[u8; 16]; 2] = bytemuck::cast_ref(&ROUNDED_DOWN);
    let (byte, is_upper) = ((hue >> 3) & 15, hue.bitcast::<V::i8s>().simd_lt(0));
    let byte = is_upper.select(look_up(v, upper, byte), look_up(v, lower, byte));
    let bit = look_up(v, &[1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0], hue & 7);
    let is_short = ((!byte & bit) | v.pack_u8(first[1], second[1])).simd_eq(0);
    [hue + is_short.to_vector().bitcast::<V::u8s>(), v.pack_u8(first[2], second[2]), value]
}

/// The hue's distance from the largest channel's own, plus 43 so that it is never negative; the
/// remainder of that division; and the saturation.
#[inline(always)]
fn quotients<V: Vectors>(v: V, pairs: V::u8s, chroma: V::i16s, value: V::i16s) -> [V::i16s; 3] {
    let (lead, twice) = (v.differences(pairs, 85) + chroma * 86, chroma + chroma);
    let distance = divide(v, lead, twice);
    [distance, lead - distance * twice, divide(v, chroma * 255, value)]
}

/// Divides unsigned numbers, rounding down. Zero by zero gives a number that packs to zero.
#[inline(always)]
fn divide<V: Vectors>(v: V, above: V::i16s, below: V::i16s) -> V::i16s {
    let zero = v.splat(0);
    let (above, below) = (floats(v, above.bitcast(), zero), floats(v, below.bitcast(), zero));
    v.pack_i16((above[0] / below[0]).to_int(), (above[1] / below[1]).to_int())
}

/// The numbers with these halves: from the first half of each block, and from the second.
#[inline(always)]
fn floats<V: Vectors>(v: V, low: V::u16s, high: V::u16s) -> [V::f32s; 2] {
    let [first, second] = v.zip::<2>(low.to_bytes(), high.to_bytes());
    [first.bitcast::<V::i32s>().to_float(), second.bitcast::<V::i32s>().to_float()]
}

#[inline(always)]
fn to_rgb<V: Vectors>(v: V, hue: V::u8s, saturation: V::u8s, value: V::u8s) -> [V::u8s; 3] {
    let (hues, saturations, values) = (v.widen(hue), v.widen(saturation), v.widen(value));
    let first = depths(v, hues[0].bitcast(), (saturations[0] * values[0]).bitcast());
    let second = depths(v, hues[1].bitcast(), (saturations[1] * values[1]).bitcast());
    let sixth = v.pack_u8(first[0], second[0]);
    let (middle, min) = (v.pack_u8(first[1], second[1]), v.pack_u8(first[2], second[2]));
    // How far a channel lies below the value in each sixth: not at all, the middle, or the least.
    macro_rules! channel {
        ($ranks:expr) => {{
            let middle = middle & look_up(v, &const { mask($ranks, 1) }, sixth);
            value - (middle | (min & look_up(v, &const { mask($ranks, 2) }, sixth)))
        }};
    }
    [
        channel!([0, 1, 2, 2, 1, 0, 0]),
        channel!([1, 0, 0, 1, 2, 2, 1]),
        channel!([2, 2, 1, 0, 0, 1, 2]),
    ]
}

/// The sixth of the circle, and how far the middle channel and the least lie below the value.
#[inline(always)]
fn depths<V: Vectors>(v: V, hue: V::u16s, depth: V::u16s) -> [V::i16s; 3] {
    let min = v.mul_high_u16(depth + 128, v.splat(257));
    // The middle channel falls and rises again three times round the circle.
    let part: V::i16s = (hue - v.mul_high_u16(hue, v.splat(772)) * 85).bitcast();
    let part: V::u16s = (part * 6 - 255).abs().bitcast();
    let [first, second] = floats(v, depth * part, v.mul_high_u16(depth, part));
    let middle = v.pack_i16(v.round(first * (1.0 / 65025.0)), v.round(second * (1.0 / 65025.0)));
    [v.mul_high_u16(hue, v.splat(1543)).bitcast(), middle, min.bitcast()]
}

/// All ones for each sixth in which a channel has this rank.
const fn mask(ranks: [u8; 7], rank: u8) -> [u8; 16] {
    let (mut mask, mut sixth) = ([0; 16], 0);
    while sixth < ranks.len() {
        mask[sixth] = if ranks[sixth] == rank { 255 } else { 0 };
        sixth += 1;
    }
    mask
}

#[inline(always)]
fn look_up<V: Vectors>(v: V, table: &[u8; 16], indices: V::u8s) -> V::u8s {
    v.shuffle(v.repeat(table), indices)
}
