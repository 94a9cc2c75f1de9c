//! The size of an image that other code decodes, from its header where that is simple to read.

use std::io::Cursor;

use memchr::memmem;

use super::{Mode, Options, signature, tiff};
use crate::Sample;
use crate::types::catch_panic;

/// The most pixels that are decoded only to learn a size.
const MAX_PIXELS: u64 = 1 << 27;

/// The height and width as stored, and whether a decoder that applies EXIF may swap them. There are
/// none if `file` is no image that can be read.
pub(crate) fn size_of_file<'a>(
    file: &'a [u8],
    sample: &Sample<'a>,
) -> Option<((usize, usize), bool)> {
    let (name, decoder) = signature::recognise(file).ok()?;
    let has = |chunk: &[u8]| memmem::find(file, chunk).is_some();
    let ((width, height), may_turn) = match name {
        "PNG" => {
            (png::Decoder::new(Cursor::new(file)).read_header_info().ok()?.size(), has(b"eXIf"))
        }
        "WebP" => {
            (image_webp::WebPDecoder::new(Cursor::new(file)).ok()?.dimensions(), has(b"EXIF"))
        }
        "TIFF" => return tiff::size(file),
        // A JPEG's pixels are decoded only when they are read.
        _ => {
            let options = Options {
                mode: Mode::Raw,
                exif: true,
                max_pixels: MAX_PIXELS,
                ..Options::default()
            };
            let stored = catch_panic(|| decoder(file, &options, sample)).ok()?;
            let extents = stored.picture.extents();
            return Some(((extents.height, extents.width), stored.orientation >= 5));
        }
    };
    Some(((height as usize, width as usize), may_turn))
}
