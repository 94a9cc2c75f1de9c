//! From luma and chroma of half the size to RGB, with libwebp's triangle filter and fixed point.

use super::plane::Plane;
use crate::codec::pixels::picture::Region;
use crate::codec::pixels::planes::{Extents, Planes, PlanesMut};
use crate::sys::{OutOfMemory, Scratch, Simd};

/// The pixels of `region`, which begins at an even column of a frame of this size.
pub fn to_rgb<'a>(
    [luma, chroma @ ..]: &[Plane<'_>; 3],
    (width, height): (usize, usize),
    region: Region,
    simd: Simd,
    scratch: &'a Scratch,
) -> Result<Planes<'a>, OutOfMemory> {
    let extents = Extents { channels: 3, height: region.height, width: region.width, depth: 1 };
    let mut rgb = PlanesMut::padded(extents, scratch.uncleared(extents.padded_bytes())?);
    // Whole vectors are converted, and the pixels after the region mean nothing.
    let (len, first, columns) = (rgb.stride, region.x / 2, width.div_ceil(2));
    let sums = scratch.zeroed::<u16>(len / 2 + 17)?;
    let mut lines = [scratch.zeroed::<u8>(len)?, scratch.zeroed(len)?];
    let [red, green, blue] = rgb.rgb().expect("three planes").map(|plane| plane.chunks_mut(len));
    simd.vectorised(
        #[inline(always)]
        || {
            for (y, (red, (green, blue))) in (region.y..).zip(red.zip(green.zip(blue))) {
                let far = if y % 2 == 0 { y.saturating_sub(1) } else { (y + 1).min(height - 1) };
                for (plane, line) in chroma.iter().zip(&mut lines) {
                    let row = |y: usize| &plane.samples[plane.offset(first, y / 2) - 1..];
                    blend_rows(row(y), row(far), &mut sums[..len / 2 + 16]);
                    // The frame's first and last samples stand in for those beside them.
                    if first == 0 {
                        sums[0] = sums[1];
                    }
                    if columns - first <= len / 2 {
                        sums[columns - first + 1] = sums[columns - first];
                    }
                    blend_columns(sums, line);
                }
                let luma = &luma.samples[luma.offset(region.x, y)..][..len];
                convert(luma, lines[0], lines[1], red, green, blue);
            }
        },
    );
    Ok(rgb.freeze())
}

#[inline(always)]
fn blend_rows(near: &[u8], far: &[u8], sums: &mut [u16]) {
    for (sum, (&near, &far)) in sums.iter_mut().zip(near.iter().zip(far)) {
        *sum = 3 * u16::from(near) + u16::from(far);
    }
}

/// `sums` begin one sample before the line.
#[inline(always)]
fn blend_columns(sums: &[u16], line: &mut [u8]) {
    let neighbours = sums.iter().zip(&sums[1..]).zip(&sums[2..]);
    for (pair, ((left, own), right)) in line.as_chunks_mut().0.iter_mut().zip(neighbours) {
        let (even, odd) = ((3 * own + left + 8) >> 4, (3 * own + right + 8) >> 4);
        *pair = (even | odd << 8).to_le_bytes();
    }
}

#[inline(always)]
fn convert(luma: &[u8], cb: &[u8], cr: &[u8], red: &mut [u8], green: &mut [u8], blue: &mut [u8]) {
    let times =
        |x: u8, weight: u16| ((u32::from(u16::from(x) << 8) * u32::from(weight)) >> 16) as u16;
    let level = |plus: u16, minus: u16| (plus.saturating_sub(minus) >> 6).min(255) as u8;
    let (from, to) = (luma.iter().zip(cb).zip(cr), red.iter_mut().zip(green).zip(blue));
    for (((&y, &cb), &cr), ((red, green), blue)) in from.zip(to) {
        let y = times(y, 19077);
        *red = level(y + times(cr, 26149), 14234);
        *green = level(y + 8708, times(cb, 6419) + times(cr, 13320));
        *blue = level(y + times(cb, 33050), 17685);
    }
}
