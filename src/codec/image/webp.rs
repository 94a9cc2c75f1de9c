//! WebP, and the first frame of an animated one.

use std::io::Cursor;

use image_webp::{DecodingError, WebPDecoder};

use super::mode::{ColourModel, PixelFormat};
use super::stored::StoredImage;
use super::{Context, damaged, orientation, undecodable};
use crate::codec::bytes::little_endian;
use crate::types::{Error, Result};

/// About the most that the library allocates for each pixel.
pub(super) const HEAP_PER_PIXEL: usize = 10;

/// The length that the file's header states.
fn stated_len(file: &[u8]) -> usize {
    little_endian(file, 4, 4).unwrap_or(0) as usize + 8
}

/// The library reads zeros past the end of a file, which would give a smeared picture.
pub(super) fn is_complete(file: &[u8]) -> bool {
    stated_len(file) <= file.len().next_multiple_of(2)
}

fn to_error(error: DecodingError) -> Error {
    undecodable("WebP", matches!(error, DecodingError::IoError(_)))
}

pub(super) fn decode<'a>(file: &'a [u8], context: &Context<'a>) -> Result<StoredImage<'a>> {
    let Context { ref options, scratch, .. } = *context;
    if !is_complete(file) {
        let why = format!("it has {} of its {} bytes", file.len(), stated_len(file));
        return Err(damaged("WebP", why));
    }
    let mut decoder = open(file)?;
    let size = options.check_size(decoder.dimensions())?;
    let colour = if decoder.has_alpha() { ColourModel::Rgba } else { ColourModel::Rgb };
    let format = PixelFormat::new(colour, 8);
    let stored = StoredImage::deferred("WebP", size, format, context, move || {
        let mut decoder = open(file)?;
        let _working = scratch.reserve(size.0 * size.1 * HEAP_PER_PIXEL)?;
        let samples = scratch.zeroed(decoder.output_buffer_size().unwrap_or(usize::MAX))?;
        decoder.read_image(samples).map_err(to_error)?;
        StoredImage::unpack(samples, size, format, scratch)
    })?;
    let exif = options.exif.then(|| decoder.exif_metadata().ok().flatten()).flatten();
    Ok(StoredImage { orientation: orientation::of(exif.as_deref()), ..stored })
}

fn open(file: &[u8]) -> Result<WebPDecoder<Cursor<&[u8]>>> {
    let mut decoder = WebPDecoder::new(Cursor::new(file)).map_err(to_error)?;
    decoder.set_memory_limit(file.len());
    Ok(decoder)
}
