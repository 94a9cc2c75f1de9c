//! WebP, and the first frame of an animated one.

use std::io::Cursor;

use image_webp::{DecodingError, WebPDecoder};

use super::mode::{Colour, Meaning};
use super::stored::{Packing, Stored};
use super::{Options, damaged, orientation, undecodable};
use crate::Sample;
use crate::types::{Error, Result};

/// About the most that the library allocates for each pixel.
pub(super) const WORKING_BYTES: usize = 10;

/// The length that the file's header states.
fn claimed(file: &[u8]) -> usize {
    file.iter().skip(4).take(4).rev().fold(0, |size, &byte| size << 8 | usize::from(byte)) + 8
}

/// The library reads zeros past the end of a file, which would give a smeared picture.
pub(super) fn is_whole(file: &[u8]) -> bool {
    claimed(file) <= file.len().next_multiple_of(2)
}

fn bad(error: DecodingError) -> Error {
    undecodable("WebP", matches!(error, DecodingError::IoError(_)))
}

pub(super) fn decode<'a>(
    file: &'a [u8],
    options: &Options,
    sample: &Sample<'a>,
) -> Result<Stored<'a>> {
    let scratch = sample.scratch;
    if !is_whole(file) {
        return Err(damaged(
            "WebP",
            format!("it has {} of its {} bytes", file.len(), claimed(file)),
        ));
    }
    let mut decoder = WebPDecoder::new(Cursor::new(file)).map_err(bad)?;
    decoder.set_memory_limit(file.len());
    let size = options.admit(decoder.dimensions().0, decoder.dimensions().1)?;
    let _working = scratch.reserve(size.0 * size.1 * WORKING_BYTES)?;
    let samples = scratch.zeroed(decoder.output_buffer_size().unwrap_or(usize::MAX))?;
    decoder.read_image(samples).map_err(bad)?;
    let meaning = Meaning::new(if decoder.has_alpha() { Colour::Rgba } else { Colour::Rgb }, 8);
    let stored = Stored::unpack(samples, size, Packing::Interleaved, meaning, scratch)?;
    let exif = options.exif.then(|| decoder.exif_metadata().ok().flatten()).flatten();
    Ok(Stored { orientation: orientation::of(exif.as_deref()), ..stored })
}
