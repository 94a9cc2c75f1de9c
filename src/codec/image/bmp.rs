//! BMP.

use std::io::Cursor;

use image::codecs::bmp::BmpDecoder;
use image::{ColorType, ImageDecoder};

use super::mode::{ColourModel, PixelFormat};
use super::stored::StoredImage;
use super::{Context, Mode, check_ratio, damaged, to_error, unsupported};
use crate::codec::bytes::from_le;
use crate::sys::Scratch;
use crate::types::Result;

pub(super) fn decode<'a>(file: &'a [u8], context: &Context<'a>) -> Result<StoredImage<'a>> {
    let Context { ref options, scratch, .. } = *context;
    let bad = |error| to_error("BMP", error);
    let mut decoder = BmpDecoder::new(Cursor::new(file)).map_err(bad)?;
    let size = options.check_size(decoder.dimensions())?;
    // Run-length coding may leave out any number of pixels.
    if !matches!((file.get(14), file.get(30)), (Some(40..), Some(1 | 2))) {
        check_ratio("BMP", file, 8, size.0 * size.1)?;
    }
    if options.mode == Mode::Raw && has_wide_samples(file) {
        return Err(unsupported("a BMP with over 8 bits in a sample"));
    }
    if options.mode == Mode::Raw
        && let Some(samples) = padding_as_alpha(file, size, scratch)?
    {
        let format = PixelFormat::new(ColourModel::Rgba, 8);
        return StoredImage::unpack(samples, size, format, scratch);
    }
    let colour = match decoder.get_palette() {
        Some(colours) => ColourModel::palette(colours.iter().copied(), [], scratch)?,
        None if decoder.color_type() == ColorType::Rgba8 => ColourModel::Rgba,
        None => ColourModel::Rgb,
    };
    if matches!(colour, ColourModel::Palette(_)) {
        let indexed = Cursor::new(&*with_indices_as_colours(file, scratch)?);
        decoder = BmpDecoder::new(indexed).map_err(bad)?;
    }
    let samples = scratch.zeroed(usize::try_from(decoder.total_bytes()).unwrap_or(usize::MAX))?;
    decoder.read_image(samples).map_err(bad)?;
    if let (Some(green_bits), ColourModel::Rgb) = (green_bits_of_16(file), colour) {
        // The library rounds as it widens such samples to 8 bits, where Pillow truncates.
        for (sample, bits) in samples.iter_mut().zip([5, green_bits, 5].into_iter().cycle()) {
            *sample = (u32::from(*sample >> (8 - bits)) * 255 / ((1 << bits) - 1)) as u8;
        }
    }
    if matches!(colour, ColourModel::Palette(_)) {
        let pixels = size.0 * size.1;
        let channels = samples.len() / pixels;
        (0..pixels).for_each(|pixel| samples[pixel] = samples[pixel * channels]);
    }
    StoredImage::unpack(samples, size, PixelFormat::new(colour, 8), scratch)
}

/// Whether a colour's bit mask is wider than the 8 bits that the library cuts it to.
fn has_wide_samples(file: &[u8]) -> bool {
    let (Some(40..), Some(3), Some(masks)) = (file.get(14), file.get(30), file.get(54..66)) else {
        return false;
    };
    masks.as_chunks().0.iter().any(|&mask| u32::from_le_bytes(mask).count_ones() > 8)
}

/// The RGBA samples of a plain 32-bit file, unless each fourth byte is 0. The format calls that
/// byte padding, and the library drops it, but Pillow and others write alpha there.
fn padding_as_alpha<'a>(
    file: &[u8],
    (width, height): (usize, usize),
    scratch: &'a Scratch,
) -> Result<Option<&'a [u8]>> {
    let (Some(40..), Some([32, 0, 0])) = (file.get(14), file.get(28..31)) else { return Ok(None) };
    let number = |at: usize| i32::from_le_bytes(std::array::from_fn(|byte| file[at + byte]));
    let pixels = file.get(number(10) as usize..).and_then(|rest| rest.get(..4 * width * height));
    let Some(pixels) = pixels.filter(|all| all.iter().skip(3).step_by(4).any(|&byte| byte != 0))
    else {
        return Ok(None);
    };
    let (samples, is_top_down) = (scratch.zeroed(pixels.len())?, number(22) < 0);
    for (y, to) in samples.chunks_exact_mut(4 * width).enumerate() {
        let from = &pixels[4 * width * if is_top_down { y } else { height - 1 - y }..];
        let pairs = to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0);
        for (to, &[blue, green, red, alpha]) in pairs {
            *to = [red, green, blue, alpha];
        }
    }
    Ok(Some(samples))
}

/// A copy in which each colour of the palette is its own index. The library gives indices only for
/// uncompressed 8-bit files, but gives the colours of any.
fn with_indices_as_colours<'a>(file: &[u8], scratch: &'a Scratch) -> Result<&'a mut [u8]> {
    let number = |at: usize| from_le(&file[at..at + 4]) as usize;
    let (pixels, header, copy) = (number(10), number(14), scratch.copy(file)?);
    let palette =
        copy.get_mut(14 + header..pixels).ok_or_else(|| damaged("BMP", "it has no palette"))?;
    let entries = palette.chunks_exact_mut(if header == 12 { 3 } else { 4 });
    entries.zip(0..=255).for_each(|(entry, index)| entry[..3].fill(index));
    Ok(copy)
}

/// The bits of green, if the file has 16-bit pixels in one of the two usual layouts.
fn green_bits_of_16(file: &[u8]) -> Option<u32> {
    match (file.get(14)?, file.get(28..31)?, file.get(58..60)) {
        (40.., [16, 0, 0], _) | (40.., [16, 0, 3], Some([0xe0, 0x03])) => Some(5),
        (40.., [16, 0, 3], Some([0xe0, 0x07])) => Some(6),
        _ => None,
    }
}
