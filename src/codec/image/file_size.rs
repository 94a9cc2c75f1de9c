//! An image's size without its pixels, from its header where that is simple to read.

use std::io::Cursor;

use memchr::memmem;

use super::{Context, signature, tiff};
use crate::types::catch_panic;

/// The height and width as stored, and whether the EXIF orientation may swap them. `None` if `file`
/// cannot be read as an image.
pub fn stored_size<'a>(file: &'a [u8], context: &Context<'a>) -> Option<((usize, usize), bool)> {
    let (name, decoder) = signature::recognise(file).ok()?;
    let has = |chunk: &[u8]| memmem::find(file, chunk).is_some();
    let ((width, height), may_transpose) = match name {
        "PNG" => {
            (png::Decoder::new(Cursor::new(file)).read_header_info().ok()?.size(), has(b"eXIf"))
        }
        "WebP" => {
            (image_webp::WebPDecoder::new(Cursor::new(file)).ok()?.dimensions(), has(b"EXIF"))
        }
        "TIFF" => return tiff::size(file),
        // A JPEG's pixels are decoded only when they are read.
        _ => {
            let stored = catch_panic(|| decoder(file, context)).ok()?;
            let extents = stored.picture.extents();
            return Some(((extents.height, extents.width), stored.orientation >= 5));
        }
    };
    Some(((height as usize, width as usize), may_transpose))
}
