//! PBM, PGM and PPM.

use image::codecs::pnm::PnmDecoder;
use image::{ColorType, ImageDecoder};

use super::mode::{ColourModel, PixelFormat};
use super::stored::StoredImage;
use super::{Context, Mode, check_ratio, to_error};
use crate::types::Result;

pub(super) fn decode<'a>(file: &'a [u8], context: &Context<'a>) -> Result<StoredImage<'a>> {
    let Context { ref options, scratch, .. } = *context;
    let bad = |error| to_error("PNM", error);
    let decoder = PnmDecoder::new(file).map_err(bad)?;
    let size = options.check_size(decoder.dimensions())?;
    check_ratio("PNM", file, 8, size.0 * size.1)?;
    let (kind, maxval): (ColorType, _) = (decoder.color_type(), decoder.header().maximal_sample());
    let colour = if kind.has_color() { ColourModel::Rgb } else { ColourModel::Gray };
    let bits = usize::from(kind.bits_per_pixel()) / colour.channels();
    let samples = scratch.zeroed(usize::try_from(decoder.total_bytes()).unwrap_or(usize::MAX))?;
    decoder.read_image(samples).map_err(bad)?;

    // The library stretches samples to the full range. That is undone, and they are scaled again
    // with Pillow's rounding. For 16-bit colour, the 8-bit level goes in the upper byte.
    let full = (1u32 << bits) - 1;
    let (top, shift) = match (options.mode, bits, colour) {
        (Mode::Raw, ..) => (maxval, 0),
        (_, 16, ColourModel::Rgb) => (255, 8),
        _ => (full, 0),
    };
    let scaled = |sample: u32| {
        let stored = (sample * maxval + full / 2) / full;
        ((f64::from(stored) / f64::from(maxval) * f64::from(top)).round_ties_even() as u32) << shift
    };
    let unchanged = maxval == full && top == full;
    if !unchanged && bits == 8 {
        let levels: [u8; 256] = std::array::from_fn(|sample| scaled(sample as u32) as u8);
        samples.iter_mut().for_each(|sample| *sample = levels[usize::from(*sample)]);
    } else if !unchanged {
        for sample in samples.as_chunks_mut().0 {
            *sample = (scaled(u16::from_ne_bytes(*sample).into()) as u16).to_ne_bytes();
        }
    }
    StoredImage::unpack(samples, size, PixelFormat::new(colour, bits), scratch)
}
