//! PNG, and the default image of an APNG.

use std::io::Cursor;

use png::{ColorType, DecodingError};

use super::mode::{Colour, Meaning};
use super::stored::{Packing, Stored};
use super::{Options, damaged, orientation, plausible, refused, undecodable};
use crate::Sample;
use crate::types::Result;

/// The most that deflate expands.
const RATIO: usize = 1032;
/// The library holds a few rows, beside its window and its buffers.
const ROWS: usize = 8;
const BUFFERS: usize = 256 << 10;

pub(super) fn decode<'a>(
    file: &'a [u8],
    options: &Options,
    sample: &Sample<'a>,
) -> Result<Stored<'a>> {
    let (scratch, bad) = (sample.scratch, |error| match error {
        DecodingError::LimitsExceeded => refused("a PNG with over 64 MiB in a row or a chunk"),
        _ => undecodable("PNG", matches!(error, DecodingError::IoError(_))),
    });
    let mut decoder = png::Decoder::new(Cursor::new(file));
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let header = decoder.read_header_info().map_err(bad)?;
    let size = options.admit(header.width, header.height)?;
    let row = header.raw_row_length();
    plausible("PNG", file, RATIO, row.saturating_mul(size.1))?;
    let _working = scratch.reserve(BUFFERS + row * size.1.min(ROWS))?;
    let mut reader = decoder.read_info().map_err(bad)?;
    let samples = scratch.zeroed(reader.output_buffer_size().unwrap_or(usize::MAX))?;
    let frame = reader.next_frame(samples).map_err(bad)?;
    if (frame.width as usize, frame.height as usize) != size {
        return Err(damaged("PNG", "its first frame is not the size of the image"));
    }
    if options.exif {
        // EXIF may follow the pixels. Pillow does not mind what else is wrong back there.
        reader.finish().ok();
    }

    let info = reader.info();
    let (bits, transparent) = (info.bit_depth as usize, info.trns.as_deref());
    let colour = match info.color_type {
        ColorType::Grayscale => Colour::Gray,
        ColorType::GrayscaleAlpha => Colour::GrayAlpha,
        ColorType::Rgb => Colour::Rgb,
        ColorType::Rgba => Colour::Rgba,
        ColorType::Indexed => {
            let colours =
                info.palette.as_deref().ok_or_else(|| damaged("PNG", "it has no palette"))?;
            let alphas = transparent.unwrap_or_default().iter().copied();
            Colour::palette(colours.as_chunks().0.iter().copied(), alphas, scratch)?
        }
    };
    let key = transparent.filter(|_| matches!(colour, Colour::Gray | Colour::Rgb)).map(|key| {
        let mut samples = key.chunks(bits.div_ceil(8));
        [(); 3].map(|()| {
            samples.next().unwrap_or_default().iter().fold(0, |n, &b| n << 8 | u16::from(b))
        })
    });
    let stored =
        Stored::unpack(samples, size, Packing::BigEndian, Meaning { colour, bits, key }, scratch)?;
    let exif = info.exif_metadata.as_deref().filter(|_| options.exif);
    Ok(Stored { orientation: orientation::of(exif), ..stored })
}
