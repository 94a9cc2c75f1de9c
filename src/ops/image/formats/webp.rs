//! WebP, and the first frame of an animated one.

use std::io::Cursor;

use image_webp::WebPDecoder;

use super::mode::{Colour, Meaning};
use super::stored::{Packing, Stored};
use super::{Options, damaged, orientation};
use crate::Sample;
use crate::types::Result;

/// About the most that the library allocates for each pixel.
const WORKING_BYTES: usize = 10;

pub(super) fn decode<'a>(
    file: &'a [u8],
    options: &Options,
    sample: &Sample<'a>,
) -> Result<Stored<'a>> {
    let (scratch, bad) = (sample.scratch, |why| damaged("WebP", why));
    // The library reads zeros past the end, which would give a smeared picture.
    let claimed = file[4..8].iter().rev().fold(0, |size, &byte| size << 8 | usize::from(byte)) + 8;
    if claimed > file.len().next_multiple_of(2) {
        return Err(damaged("WebP", format!("it has {} of its {claimed} bytes", file.len())));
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
