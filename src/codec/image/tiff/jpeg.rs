//! JPEG-compressed strips and tiles (TIFF Technical Note 2).

use super::super::{Context, unsupported};
use super::compression::undecodable;
use super::page::{Chunk, Page, photometric, tag};
use crate::codec::jpeg::{self, Color, Jpeg, Request};
use crate::sys::Scratch;
use crate::types::Result;

/// A JPEG may be this much larger than its chunk, if its writer padded it to whole blocks.
const PADDING: usize = 32;

/// Writes the part of `chunk` that lies in the image, interleaved. `chunk_scratch` is reset for
/// each chunk, since the sample's scratch space would grow by a decoder's tables each time.
pub(super) fn decode(
    page: &Page<'_>,
    chunk: &Chunk<'_>,
    data: &[u8],
    out: &mut [u8],
    chunk_scratch: &mut Scratch,
    context: &Context<'_>,
) -> Result<()> {
    let Context { scratch, simd, .. } = *context;
    let to_error = |error| match error {
        jpeg::Error::OutOfMemory(error) => error.into(),
        jpeg::Error::Unsupported(kind) => unsupported(format_args!("a TIFF that holds {kind}")),
        _ => undecodable(chunk),
    };
    chunk_scratch.reset();
    let tables = page.directory.field(tag::JPEG_TABLES).and_then(|field| field.bytes);
    let is_ycbcr = page.photometric == photometric::YCBCR;
    let jpeg = Jpeg::parse_in_tiff(tables.unwrap_or(&[]), data, is_ycbcr, chunk_scratch)
        .map_err(to_error)?;
    let (bands, inversion) = match jpeg.color() {
        Color::Gray => (1, 0),
        Color::Rgb => (3, 0),
        Color::Cmyk => (4, 255),
    };
    let (width, height) = (jpeg.width() as usize, jpeg.height() as usize);
    let most_rows = page.chunk_height.max(page.value(tag::ROWS_PER_STRIP, 0)? as usize);
    if bands != page.chunk_bands
        || !(chunk.width..page.chunk_width + PADDING).contains(&width)
        || !(chunk.height..most_rows + PADDING).contains(&height)
    {
        return Err(undecodable(chunk));
    }

    let _working = scratch.reserve(jpeg.working_bytes())?;
    let (width, height, stride) = (chunk.width as u32, chunk.height as u32, page.stride());
    let request = Request { x: 0, y: 0, width, height, reduction: 1, checkpoints: None, simd };
    let decoded = jpeg.decode(&request, chunk_scratch, &mut |strip| {
        for row in 0..strip.rows {
            let to = &mut out[(strip.first_row + row) * stride..][..stride];
            for (band, plane) in strip.planes[..bands].iter().enumerate() {
                let from = &plane[row * strip.stride..][..chunk.width];
                let pixels = to.chunks_exact_mut(bands).zip(from);
                pixels.for_each(|(pixel, sample)| pixel[band] = sample ^ inversion);
            }
        }
    });
    decoded.map(drop).map_err(to_error)
}
