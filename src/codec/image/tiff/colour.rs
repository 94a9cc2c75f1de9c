//! How a page's bands are interpreted as colours, in every mode but raw.

use super::super::mode::{ColourModel, PixelFormat};
use super::super::raw_only;
use super::super::stored::StoredImage;
use super::damaged;
use super::page::{Page, photometric, tag};
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::codec::pixels::{alpha, sample_value};
use crate::sys::Scratch;
use crate::types::{DType, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Model {
    Gray,
    Palette,
    Rgb,
    Cmyk,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Alpha {
    None,
    Straight,
    Premultiplied,
}

pub(super) struct Interpretation {
    model: Model,
    /// What the band after the colours is. Any further bands are left out, as in Pillow.
    alpha: Alpha,
}

impl Interpretation {
    /// Fails if the page holds measurements, or colours that there is no conversion for.
    pub fn of(page: &Page<'_>) -> Result<Self> {
        use photometric::*;
        let Page { bands, bits, .. } = *page;
        let (model, colour_bands) = match page.photometric {
            WHITE_IS_ZERO | BLACK_IS_ZERO | MASK => (Model::Gray, 1),
            YCBCR if bands == 1 => (Model::Gray, 1),
            PALETTE if bits <= 8 => (Model::Palette, 1),
            PALETTE => return Err(raw_only(format_args!("a TIFF with a {bits}-bit palette"))),
            YCBCR if bits != 8 => return Err(raw_only(format_args!("a {bits}-bit YCbCr TIFF"))),
            RGB | YCBCR => (Model::Rgb, 3),
            INKS if page.value(tag::INK_SET, 1)? == 1 => (Model::Cmyk, 4),
            INKS => return Err(raw_only("a TIFF of inks other than CMYK")),
            8..=10 => return Err(raw_only("a TIFF in Lab colour")),
            other => return Err(raw_only(format_args!("a TIFF in colour space number {other}"))),
        };
        let first_extra = page.directory.field(tag::EXTRA_SAMPLES).and_then(|extra| extra.get(0));
        let alpha = match first_extra {
            _ if bands <= colour_bands => Alpha::None,
            None if bands == colour_bands + 1 && model != Model::Cmyk => Alpha::Straight,
            None | Some(0) => Alpha::None,
            Some(1) => Alpha::Premultiplied,
            Some(_) => Alpha::Straight,
        };
        let needs_8_bits = alpha == Alpha::Premultiplied || model == Model::Palette && bands > 1;
        match model {
            Model::Cmyk if alpha != Alpha::None => Err(raw_only("a CMYK TIFF with alpha")),
            _ if bands < colour_bands || (colour_bands == 1 && bands > 2) => {
                Err(raw_only(format_args!("a TIFF of {bands} bands")))
            }
            _ if bands > 1 && !matches!(page.dtype, DType::U8 | DType::U16) => {
                Err(raw_only(format_args!("a TIFF of {bands} {} bands", page.dtype)))
            }
            _ if bits < 8 && needs_8_bits => {
                Err(raw_only(format_args!("a {bits}-bit TIFF with alpha")))
            }
            _ => Ok(Self { model, alpha }),
        }
    }

    /// Turns the page's decoded `planes` into samples that [`PixelFormat`] can describe.
    pub fn apply<'a>(
        &self,
        page: &Page<'_>,
        mut planes: PlanesMut<'a>,
        scratch: &'a Scratch,
    ) -> Result<StoredImage<'a>> {
        let (has_alpha, mut bits) = (self.alpha != Alpha::None, page.bits);
        if !matches!(page.dtype, DType::U8 | DType::U16) {
            (planes, bits) = (to_u8_exactly(&planes, page.dtype, scratch)?, 8);
        } else if page.photometric == photometric::WHITE_IS_ZERO {
            invert_first(&mut planes, bits);
        }
        if page.holds_ycbcr() {
            ycbcr_to_rgb(page, &mut planes)?;
        }
        let mut colour = match (self.model, has_alpha) {
            (Model::Gray, false) => ColourModel::Gray,
            (Model::Gray, true) => ColourModel::GrayAlpha,
            (Model::Rgb, false) => ColourModel::Rgb,
            (Model::Rgb, true) => ColourModel::Rgba,
            (Model::Cmyk, _) => ColourModel::Cmyk,
            (Model::Palette, _) => palette(page, scratch)?,
        };
        if let (ColourModel::Palette(palette), true) = (colour, has_alpha) {
            (planes, colour) = (expand_palette(&planes, palette, scratch)?, ColourModel::Rgba);
        }
        planes.extents.channels = colour.channels();
        if self.alpha == Alpha::Premultiplied {
            (planes, bits) = (unpremultiply(planes, bits, scratch)?, 8);
        }
        Ok(StoredImage::new(scratch.put(planes.freeze())?, PixelFormat::new(colour, bits)))
    }
}

/// One band of signed, wide or float samples as 8-bit grey, if that changes no value. Pillow
/// clamps and truncates the others, which turns a depth map black or white.
fn to_u8_exactly<'a>(
    from: &PlanesMut<'_>,
    dtype: DType,
    scratch: &'a Scratch,
) -> Result<PlanesMut<'a>> {
    let Extents { height, width, depth, .. } = from.extents;
    let to = PlanesMut::new(Extents { depth: 1, ..from.extents }, scratch)?;
    for (to, from) in to.bytes[..height * width].iter_mut().zip(from.bytes.chunks_exact(depth)) {
        let value = sample_value::decode(from, dtype);
        *to = value as u8;
        if f64::from(*to) != value {
            return Err(raw_only(format_args!("a TIFF of {dtype} samples")));
        }
    }
    Ok(to)
}

fn invert_first(planes: &mut PlanesMut<'_>, bits: usize) {
    let (most, len) = (u16::MAX >> (16 - bits), planes.stride * planes.extents.height);
    let plane = &mut planes.bytes[..len];
    if bits <= 8 {
        return plane.iter_mut().for_each(|sample| *sample ^= most as u8);
    }
    for sample in plane.as_chunks_mut().0 {
        *sample = (u16::from_ne_bytes(*sample) ^ most).to_ne_bytes();
    }
}

fn palette<'a>(page: &Page<'_>, scratch: &'a Scratch) -> Result<ColourModel<'a>> {
    let map = page.directory.field(tag::COLOUR_MAP).filter(|map| map.count() >= 3);
    let map = map.ok_or_else(|| damaged("it has no palette"))?;
    let count = map.count() / 3;
    let entry = |index: usize| map.get(index).unwrap_or(0);
    // Some writers give 8-bit colours, which libtiff recognises in this way.
    let shift = if (0..map.count()).all(|index| entry(index) < 256) { 0 } else { 8 };
    let colours = (0..count).map(|i| [0, 1, 2].map(|c| (entry(c * count + i) >> shift) as u8));
    Ok(ColourModel::palette(colours, [], scratch)?)
}

/// RGBA from a plane of indices and one of alpha.
fn expand_palette<'a>(
    from: &PlanesMut<'_>,
    palette: &[[u8; 4]],
    scratch: &'a Scratch,
) -> Result<PlanesMut<'a>> {
    let to = PlanesMut::new(Extents { channels: 4, ..from.extents }, scratch)?;
    let len = from.stride * from.extents.height;
    for (channel, plane) in to.bytes.chunks_exact_mut(len).take(3).enumerate() {
        let indices = from.bytes.iter().map(|&index| usize::from(index));
        plane.iter_mut().zip(indices).for_each(|(to, index)| *to = palette[index][channel]);
    }
    to.bytes[3 * len..][..len].copy_from_slice(&from.bytes[len..][..len]);
    Ok(to)
}

/// 8-bit planes whose colours are no longer multiplied by their alpha.
fn unpremultiply<'a>(
    mut planes: PlanesMut<'a>,
    bits: usize,
    scratch: &'a Scratch,
) -> Result<PlanesMut<'a>> {
    if bits > 8 {
        let narrow = PlanesMut::new(Extents { depth: 1, ..planes.extents }, scratch)?;
        for (to, &from) in narrow.bytes.iter_mut().zip(planes.bytes.as_chunks().0) {
            *to = (u16::from_ne_bytes(from) >> (bits - 8)) as u8;
        }
        planes = narrow;
    }
    alpha::unpremultiply(&mut planes);
    let len = planes.stride * planes.extents.height;
    let (colours, alphas) = planes.bytes.split_at_mut(len * (planes.extents.channels - 1));
    for plane in colours.chunks_exact_mut(len) {
        let transparent = plane.iter_mut().zip(&*alphas).filter(|(_, alpha)| **alpha == 0);
        transparent.for_each(|(to, _)| *to = 0);
    }
    Ok(planes)
}

/// Converts the first three planes, with libtiff's 16-bit fixed point (TIFF 6, section 21).
fn ycbcr_to_rgb(page: &Page<'_>, planes: &mut PlanesMut<'_>) -> Result<()> {
    let fraction = |tag: u16, index: usize| page.directory.field(tag)?.rational(index);
    let [red, green, blue] = [(0, 0.299), (1, 0.587), (2, 0.114)]
        .map(|(index, default)| fraction(tag::YCBCR_COEFFICIENTS, index).unwrap_or(default));
    if green <= 0.0 {
        return Err(damaged("its YCbCr coefficients make no sense"));
    }
    let fixed = |gain: f32| (gain.clamp(0.0, 2.0) * 65536.0 + 0.5) as i32;
    let (from_cr, from_cb) = (2.0 - 2.0 * red, 2.0 - 2.0 * blue);
    let [cr_red, cb_blue, cr_green, cb_green] =
        [from_cr, from_cb, red * from_cr / green, blue * from_cb / green].map(fixed);
    let [lumas, cbs, crs] = [(0, 0.0, 255.0), (1, 128.0, 127.0), (2, 128.0, 127.0)].map(
        |(band, zero, range): (usize, f32, f32)| -> [i32; 256] {
            let black = fraction(tag::REFERENCE_BLACK_WHITE, 2 * band).unwrap_or(zero) - zero;
            let white = fraction(tag::REFERENCE_BLACK_WHITE, 2 * band + 1).unwrap_or(255.0) - zero;
            let span = if white == black { 1.0 } else { white - black };
            std::array::from_fn(|code| {
                ((code as f32 - zero - black.trunc()) * range / span).clamp(-4096.0, 4096.0) as i32
            })
        },
    );
    let [first, second, third] = planes.rgb().expect("it has three bands");
    for ((first, second), third) in first.iter_mut().zip(second).zip(third) {
        let luma = lumas[usize::from(*first)];
        let (cb, cr) = (cbs[usize::from(*second)], crs[usize::from(*third)]);
        [*first, *second, *third] = [cr_red * cr, -cr_green * cr - cb_green * cb, cb_blue * cb]
            .map(|chroma| (luma + ((chroma + (1 << 15)) >> 16)).clamp(0, 255) as u8);
    }
    Ok(())
}
