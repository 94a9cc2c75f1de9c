//! The first frame of a GIF.

use gif::DecodingError;

use super::mode::{ColourModel, PixelFormat};
use super::stored::StoredImage;
use super::{Context, LZW_RATIO, check_ratio, damaged, undecodable};
use crate::types::Result;

pub(super) fn decode<'a>(file: &'a [u8], context: &Context<'a>) -> Result<StoredImage<'a>> {
    let Context { ref options, scratch, .. } = *context;
    let bad = |error| {
        undecodable("GIF", matches!(error, DecodingError::Io(_) | DecodingError::UnexpectedEof))
    };
    let mut settings = gif::DecodeOptions::new();
    settings.allow_unknown_blocks(true);
    let mut decoder = settings.read_info(file).map_err(bad)?;
    let screen = (u32::from(decoder.width()), u32::from(decoder.height()));
    let frame = decoder.next_frame_info().map_err(bad)?;
    let frame = frame.ok_or_else(|| damaged("GIF", "it has no frame"))?;
    let [left, top, width, height] =
        [frame.left, frame.top, frame.width, frame.height].map(u32::from);
    let transparent = frame.transparent;
    let (across, down) = options.check_size((width, height))?;
    check_ratio("GIF", file, LZW_RATIO, across * down)?;
    // As in Pillow, a frame that sticks out makes the image larger.
    let size = options.check_size((screen.0.max(left + width), screen.1.max(top + height)))?;

    let colours = decoder.palette().map_err(bad)?.as_chunks().0.iter().copied();
    let alphas = (0..=255).map(|index| if Some(index) == transparent { 0 } else { 255 });
    let format = PixelFormat::new(ColourModel::palette(colours, alphas, scratch)?, 8);
    let indices = scratch.zeroed(decoder.buffer_size())?;
    decoder.read_into_buffer(indices).map_err(bad)?;
    let canvas = scratch.filled(size.0 * size.1, transparent.unwrap_or(0))?;
    for (y, row) in (top as usize..).zip(indices.chunks_exact(width as usize)) {
        canvas[y * size.0 + left as usize..][..row.len()].copy_from_slice(row);
    }
    StoredImage::unpack(canvas, size, format, scratch)
}
