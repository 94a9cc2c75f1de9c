//! YUV to RGB, with Pillow's pixels.
//!
//! Pillow calls libavif, which hands the usual kinds to libyuv's fixed-point code and converts the
//! rest in floats. The two differ by a few levels, so both are here, and are chosen in the same way.

use super::super::mode::PixelFormat;
use super::super::{Context, unsupported};
use super::av1::Yuv;
use super::properties::Nclx;
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::types::Result;

#[derive(Clone, Copy, PartialEq)]
enum Matrix {
    Bt601,
    Bt709,
    Bt2020,
    /// The weights of red and blue in Y, for the matrices that libyuv lacks.
    Other(f32, f32),
    /// The planes are green, blue and red.
    Identity,
    YCgCo,
}

impl Matrix {
    fn of(coding: Nclx, yuv: &Yuv<'_>) -> Result<Self> {
        Ok(match (coding.matrix, coding.primaries) {
            (2 | 5 | 6, _) | (12, 5 | 6) => Self::Bt601,
            (1, _) | (12, 1 | 2) => Self::Bt709,
            (9, _) | (12, 9) => Self::Bt2020,
            (4, _) => Self::Other(0.30, 0.11),
            (7, _) => Self::Other(0.212, 0.087),
            (8, _) if coding.full_range => Self::YCgCo,
            _ if yuv.is_gray() => Self::Bt601,
            (0, _) if yuv.shifts == (0, 0) => Self::Identity,
            (other, _) => {
                return Err(unsupported(format_args!("an AVIF with colour matrix number {other}")));
            }
        })
    }
}

/// Converts to `target`, which is grey or RGB, with or without alpha.
pub(super) fn to_rgb<'a>(
    yuv: &Yuv<'_>,
    alpha: Option<&Yuv<'_>>,
    coding: Nclx,
    premultiplied: bool,
    target: PixelFormat<'_>,
    context: &Context<'a>,
) -> Result<PlanesMut<'a>> {
    let ((width, height), scratch) = (yuv.size, context.scratch);
    let (channels, bits) = (target.colour.channels(), target.bits as u32);
    let matrix = Matrix::of(coding, yuv)?;
    let fixed = FixedPoint::new(matrix, coding.full_range, yuv, channels).filter(|_| bits <= 8);
    let float = FloatingPoint::new(matrix, coding.full_range, yuv.bits, bits);
    let depth = bits.div_ceil(8) as usize;
    let mut planes = PlanesMut::uncleared(Extents { channels, height, width, depth }, scratch)?;
    let row = || scratch.zeroed::<u16>(width);
    let (mut rgb, opacity) = ([row()?, row()?, row()?], row()?);
    let (mut chroma, blended) = ([row()?, row()?], row()?);
    for y in 0..height {
        context.simd.vectorised(
            #[inline(always)]
            || match &fixed {
                Some(fixed) => fixed.convert(yuv, y, &mut chroma, blended, &mut rgb),
                None => float.convert(yuv, y, &mut rgb),
            },
        );
        if let Some(alpha) = alpha {
            let truncates = fixed.as_ref().is_some_and(|fixed| fixed.truncates_alpha);
            convert_alpha(alpha, y, bits, truncates, opacity);
            if premultiplied {
                rgb.iter_mut().for_each(|row| divide(row, opacity, bits));
            }
        }
        let colours = &rgb[..if channels < 3 { 1 } else { 3 }];
        let rows = colours.iter().map(|row| &**row).chain(alpha.map(|_| &*opacity));
        for (channel, from) in rows.enumerate() {
            let to = planes.row(channel, y);
            match depth {
                1 => to.iter_mut().zip(from).for_each(|(to, &from)| *to = from as u8),
                _ => to.copy_from_slice(bytemuck::cast_slice(from)),
            }
        }
    }
    Ok(planes)
}

/// The chroma sample that covers pixel `at`, and the next nearest, among `len` that are subsampled
/// by `shift`.
#[inline(always)]
fn neighbours(at: usize, shift: usize, len: usize) -> (usize, usize) {
    let near = at >> shift;
    match (shift, at % 2) {
        (0, _) => (near, near),
        (_, 0) => (near, near.saturating_sub(1)),
        _ => (near, (near + 1).min(len - 1)),
    }
}

/// libyuv's conversion to 8 bits.
struct FixedPoint {
    /// In 64ths: how much U adds to blue, U and V take from green, and V adds to red.
    gains: [i32; 4],
    luma_gain: u32,
    luma_bias: i32,
    /// The depth that it works in. Deeper samples first lose their low bits.
    bits: u32,
    /// Chroma is repeated, not blended.
    nearest: bool,
    truncates_alpha: bool,
}

impl FixedPoint {
    fn new(matrix: Matrix, full_range: bool, yuv: &Yuv<'_>, channels: usize) -> Option<Self> {
        let (gains, luma_gain, luma_bias) = match (matrix, full_range) {
            _ if channels < 3 => return None,
            (Matrix::Bt601, true) => ([113, 22, 46, 90], 16320, 32),
            (Matrix::Bt709, true) => ([119, 12, 30, 101], 16320, 32),
            (Matrix::Bt2020, true) => ([120, 11, 37, 94], 16320, 32),
            (Matrix::Bt601, false) => ([128, 25, 52, 102], 18997, -1160),
            (Matrix::Bt709, false) => ([128, 14, 34, 115], 18997, -1160),
            (Matrix::Bt2020, false) => ([128, 12, 42, 107], 19003, -1160),
            _ => return None,
        };
        // libyuv has kernels of over 8 bits only for RGBA: all of those for 10 bits, and one for
        // 12.
        let is_rgba = channels == 4 && !yuv.is_gray();
        let nearest = is_rgba && (yuv.bits, yuv.shifts) == (12, (1, 1));
        let bits = if nearest || (is_rgba && yuv.bits == 10) { yuv.bits } else { 8 };
        let truncates_alpha = is_rgba && !nearest;
        Some(Self { gains, luma_gain, luma_bias, bits, nearest, truncates_alpha })
    }

    #[inline(always)]
    fn convert(
        &self,
        yuv: &Yuv<'_>,
        y: usize,
        chroma: &mut [&mut [u16]; 2],
        blended: &mut [u16],
        [red, green, blue]: &mut [&mut [u16]; 3],
    ) {
        for (plane, row) in (1..).zip(chroma.iter_mut()) {
            self.upsample(yuv, plane, y, blended, row);
        }
        let ([u_blue, u_green, v_green, v_red], bits) = (self.gains, self.bits);
        let (lumas, dropped) = (yuv.row(0, y), yuv.bits - bits);
        let pixels = lumas.iter().zip(chroma[0].iter().zip(&*chroma[1]));
        let outputs = red.iter_mut().zip(green.iter_mut().zip(blue.iter_mut()));
        for ((&luma, (&u, &v)), (red, (green, blue))) in pixels.zip(outputs) {
            let luma = u32::from(luma >> dropped);
            let widened = luma << (16 - bits) | luma >> (2 * bits - 16);
            let luma = ((widened * self.luma_gain) >> 16) as i32 + self.luma_bias;
            let (u, v) = (i32::from(u >> (bits - 8)) - 128, i32::from(v >> (bits - 8)) - 128);
            *red = ((luma + v * v_red) >> 6).clamp(0, 255) as u16;
            *green = ((luma - u * u_green - v * v_green) >> 6).clamp(0, 255) as u16;
            *blue = ((luma + u * u_blue) >> 6).clamp(0, 255) as u16;
        }
    }

    /// Gives each pixel of row `y` its U or V, from the nearest samples in the ratio 3:1 each way.
    #[inline(always)]
    fn upsample(&self, yuv: &Yuv<'_>, plane: usize, y: usize, blended: &mut [u16], to: &mut [u16]) {
        if yuv.is_gray() {
            return to.fill(128);
        }
        let ((columns, rows), dropped) = (yuv.in_samples(plane, yuv.size), yuv.bits - self.bits);
        let (near, far) = neighbours(y, yuv.shifts.1, rows);
        let (near, far) = (yuv.row(plane, near), yuv.row(plane, far));
        if self.nearest || yuv.shifts.0 == 0 {
            let pixels = to.chunks_mut(1 << yuv.shifts.0).zip(near);
            return pixels.for_each(|(to, sample)| to.fill(sample >> dropped));
        }
        let blended = &mut blended[..columns];
        for (to, (near, far)) in blended.iter_mut().zip(near.iter().zip(far)) {
            *to = 3 * (near >> dropped) + (far >> dropped);
        }
        for (to, pair) in to[1..].as_chunks_mut().0.iter_mut().zip(blended.windows(2)) {
            *to = [(3 * pair[0] + pair[1] + 8) >> 4, (pair[0] + 3 * pair[1] + 8) >> 4];
        }
        to[0] = (blended[0] + 2) >> 2;
        to[to.len() - 1] = (blended[columns - 1] + 2) >> 2;
    }
}

/// libavif's own conversion.
struct FloatingPoint {
    matrix: Matrix,
    /// The code for zero, and the span of codes: of Y, and of U and V.
    luma: (f32, f32),
    chroma: (f32, f32),
    full_scale: f32,
}

impl FloatingPoint {
    fn new(matrix: Matrix, full_range: bool, from_bits: u32, to_bits: u32) -> Self {
        let (most, step) = (((1 << from_bits) - 1) as f32, (1 << (from_bits - 8)) as f32);
        let luma = if full_range { (0.0, most) } else { (16.0 * step, 219.0 * step) };
        let chroma = match matrix {
            Matrix::Identity => luma,
            _ => (128.0 * step, if full_range { most } else { 224.0 * step }),
        };
        Self { matrix, luma, chroma, full_scale: ((1 << to_bits) - 1) as f32 }
    }

    #[inline(always)]
    fn convert(&self, yuv: &Yuv<'_>, y: usize, rgb: &mut [&mut [u16]; 3]) {
        let scale = |code: u16, (zero, span): (f32, f32)| (f32::from(code) - zero) / span;
        let level = |value: f32| (0.5 + value.clamp(0.0, 1.0) * self.full_scale) as u16;
        let (lumas, [red, green, blue]) = (yuv.row(0, y), rgb);
        if yuv.is_gray() {
            red.iter_mut().zip(lumas).for_each(|(to, &luma)| *to = level(scale(luma, self.luma)));
            green.copy_from_slice(red);
            return blue.copy_from_slice(red);
        }
        let (columns, rows) = yuv.in_samples(1, yuv.size);
        let (near, far) = neighbours(y, yuv.shifts.1, rows);
        let chroma = [1, 2].map(|plane| (yuv.row(plane, near), yuv.row(plane, far)));
        for (x, &luma) in lumas.iter().enumerate() {
            let (own, beside) = neighbours(x, yuv.shifts.0, columns);
            let [u, v] = chroma.map(|(near, far)| {
                let [a, b, c, d] = [near[own], near[beside], far[own], far[beside]]
                    .map(|code| scale(code, self.chroma));
                match yuv.shifts {
                    (0, 0) => a,
                    _ => a * (9.0 / 16.0) + b * (3.0 / 16.0) + c * (3.0 / 16.0) + d * (1.0 / 16.0),
                }
            });
            [red[x], green[x], blue[x]] = self.mix(scale(luma, self.luma), u, v).map(level);
        }
    }

    #[inline(always)]
    fn mix(&self, y: f32, u: f32, v: f32) -> [f32; 3] {
        let (red, blue) = match self.matrix {
            Matrix::Identity => return [v, y, u],
            Matrix::YCgCo => return [y - u + v, y + u, y - u - v],
            Matrix::Bt601 => (0.299, 0.114),
            Matrix::Bt709 => (0.2126, 0.0722),
            Matrix::Bt2020 => (0.2627, 0.0593),
            Matrix::Other(red, blue) => (red, blue),
        };
        let from_green =
            2.0 * (red * (1.0 - red) * v + blue * (1.0 - blue) * u) / (1.0 - red - blue);
        [y + 2.0 * (1.0 - red) * v, y - from_green, y + 2.0 * (1.0 - blue) * u]
    }
}

/// Row `y` of an alpha plane, at full range and a depth of `bits`.
fn convert_alpha(alpha: &Yuv<'_>, y: usize, bits: u32, truncates: bool, to: &mut [u16]) {
    to.copy_from_slice(alpha.row(0, y));
    let most = (1 << alpha.bits) - 1;
    if !alpha.coding.full_range {
        let (zero, span) = (16 << (alpha.bits - 8), 219 << (alpha.bits - 8));
        let stretched = |code: u16| ((i32::from(code) - zero) * most + span / 2) / span;
        to.iter_mut().for_each(|code| *code = stretched(*code).clamp(0, most) as u16);
    }
    if truncates {
        to.iter_mut().for_each(|code| *code >>= alpha.bits - bits);
    } else if alpha.bits != bits {
        to.iter_mut()
            .for_each(|code| *code = (0.5 + f32::from(*code) / most as f32 * 255.0) as u16);
    }
}

/// Undoes a multiplication by alpha. At 8 bits, libyuv uses a reciprocal in 8.8 fixed point.
fn divide(colours: &mut [u16], alphas: &[u16], bits: u32) {
    let most = (1u32 << bits) - 1;
    for (colour, &alpha) in colours.iter_mut().zip(alphas) {
        let (own, alpha) = (u32::from(*colour), u32::from(alpha));
        let divided = match (alpha, bits) {
            (0, _) => 0,
            (255, 8) => own,
            (_, 8) => (own * 257 * (65536 / alpha).min(65535)) >> 16,
            _ => (own * most + alpha / 2) / alpha,
        };
        *colour = divided.min(most) as u16;
    }
}
