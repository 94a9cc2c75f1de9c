//! JFIF's colour equations, in Pillow's fixed point.

use crate::sys::Simd;
use crate::sys::simd::{Vectors, with_vectors};

/// The weights of the equations, times 65536.
const RED_CR: i32 = 91881;
const GREEN_CB: i32 = -22554;
const GREEN_CR: i32 = -46802;
const BLUE_CB: i32 = 116130;

/// Converts rows of Y, Cb and Cr. All six have one length, a multiple of 32.
pub fn to_rgb(from: [&[u8]; 3], mut to: [&mut [u8]; 3], simd: Simd) {
    match simd.vectors() {
        Some(vectors) => with_vectors!(vectors, |v| to_rgb_simd(v, &from, &mut to)),
        None => to_rgb_plain(from, to),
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

#[inline(always)]
fn to_rgb_simd<V: Vectors>(
    v: V,
    [y, cb, cr]: &[&[u8]; 3],
    [red, green, blue]: &mut [&mut [u8]; 3],
) {
    let from = y.as_chunks::<32>().0.iter().zip(cb.as_chunks::<32>().0).zip(cr.as_chunks::<32>().0);
    let to = red.as_chunks_mut::<32>().0.iter_mut().zip(green.as_chunks_mut::<32>().0);
    for (((y, cb), cr), ((red, green), blue)) in from.zip(to.zip(blue.as_chunks_mut::<32>().0)) {
        for at in (0..V::PARTS).map(|part| 16 * part) {
            let y = v.widen(v.load(&y[at..]));
            let (cb, cr) = (v.widen(v.load(&cb[at..])), v.widen(v.load(&cr[at..])));
            let (first, second) = (convert(v, y[0], cb[0], cr[0]), convert(v, y[1], cb[1], cr[1]));
            v.store(v.pack_u8(first[0], second[0]), &mut red[at..]);
            v.store(v.pack_u8(first[1], second[1]), &mut green[at..]);
            v.store(v.pack_u8(first[2], second[2]), &mut blue[at..]);
        }
    }
}

/// Halved, the weights fit 16 bits. Only red's is odd, and the tests show for every input that
/// rounding it changes nothing.
#[inline(always)]
fn convert<V: Vectors>(v: V, y: V::i16s, cb: V::i16s, cr: V::i16s) -> [V::i16s; 3] {
    let (cb, cr) = (cb - 128, cr - 128);
    let fraction = |weight: i32| ((weight - 65536) / 2) as i16;
    let weights = v.splat_pair_i16([(GREEN_CB / 2) as i16, (GREEN_CR / 2) as i16]);
    let ([first, second], half) = (v.pair_i16(cb, cr), v.splat(1 << 14));
    [
        y + cr + v.mul_rounded(cr, v.splat(fraction(RED_CR))),
        y + v.pack_i16(
            v.add_dot(half, first, weights) >> 15,
            v.add_dot(half, second, weights) >> 15,
        ),
        y + cb + v.mul_rounded(cb, v.splat(fraction(BLUE_CB))),
    ]
}

pub fn invert(from: &[u8], to: &mut [u8]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = !from);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::simd::assert_levels_agree;

    #[test]
    fn kernel_equals_its_twin_on_every_color() {
        let cr: [u8; 256] = std::array::from_fn(|i| i as u8);
        for [y, cb] in (0..=u16::MAX).map(u16::to_le_bytes) {
            assert_levels_agree((y, cb), |simd| {
                let mut rgb = [[0; 256]; 3];
                to_rgb([&[y; 256], &[cb; 256], &cr], rgb.each_mut().map(|row| &mut row[..]), simd);
                rgb
            });
        }
    }
}
