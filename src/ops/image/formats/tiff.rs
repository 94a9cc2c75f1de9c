//! The first page of a TIFF.

use std::io::Cursor;

use tiff::decoder::{Decoder, Limits};
use tiff::tags::{SampleFormat, Tag};
use tiff::{ColorType, TiffError};

use super::mode::{Colour, Meaning};
use super::stored::{Packing, Stored};
use super::{Options, damaged, ifd, orientation, plausible, refused};
use crate::Sample;
use crate::sys::Scratch;
use crate::types::{Error, Result};

/// The most that LZW expands, which is more than deflate or PackBits do.
const RATIO: usize = 2731;
/// A fax takes as little as a bit for a row of any length.
const FAX: u16 = 4;

fn bad(error: TiffError) -> Error {
    match error {
        TiffError::UnsupportedError(what) => refused(format!("an unusual TIFF ({what})")),
        _ => damaged("TIFF", error),
    }
}

pub(super) fn decode<'a>(
    file: &'a [u8],
    options: &Options,
    sample: &Sample<'a>,
) -> Result<Stored<'a>> {
    let (scratch, tag) =
        (sample.scratch, |tag: Tag| ifd::find(file, tag.to_u16()).map(|t| t.value));
    let lacking = match tag(Tag::Compression) {
        Some(2 | 3) => Some("Group 3"),
        Some(6 | 7) => Some("JPEG"),
        Some(34925) => Some("LZMA"),
        Some(50000) => Some("Zstandard"),
        _ => None,
    };
    if let Some(compression) = lacking {
        return Err(refused(format!("a {compression}-compressed TIFF")));
    }
    if tag(Tag::FillOrder) == Some(2) {
        return Err(refused("a TIFF whose bits are in reverse order"));
    }
    let indexed = palette_as_gray(file, scratch)?;
    let mut limits = Limits::default();
    limits.intermediate_buffer_size = file.len();
    let decoder = Decoder::new(Cursor::new(indexed.unwrap_or(file))).map_err(bad)?;
    let mut decoder = decoder.with_limits(limits);
    let (width, height) = decoder.dimensions().map_err(bad)?;
    let size = options.admit(width, height)?;

    let (colour, bits) = match decoder.colortype().map_err(bad)? {
        ColorType::Gray(bits @ ..=8) if indexed.is_some() => {
            let map = decoder.get_tag_u16_vec(Tag::ColorMap).map_err(bad)?;
            let count = map.len() / 3;
            let colours = (0..count).map(|i| [0, 1, 2].map(|c| (map[c * count + i] >> 8) as u8));
            (Colour::palette(colours, [], scratch)?, bits)
        }
        ColorType::Gray(bits) if indexed.is_none() => (Colour::Gray, bits),
        ColorType::Multiband { bit_depth, num_samples: 2 } if indexed.is_none() => {
            (Colour::GrayAlpha, bit_depth)
        }
        ColorType::RGB(bits) => (Colour::Rgb, bits),
        ColorType::RGBA(bits) if tag(Tag::ExtraSamples) != Some(1) => (Colour::Rgba, bits),
        ColorType::RGBA(_) => return Err(refused("a TIFF with premultiplied alpha")),
        ColorType::CMYK(bits) => (Colour::Cmyk, bits),
        _ if indexed.is_some() => {
            return Err(refused("a TIFF with a 16-bit palette, or one with alpha"));
        }
        other => return Err(refused(format!("a TIFF of {other:?}"))),
    };
    let layout = decoder.image_buffer_layout().map_err(bad)?;
    if layout.sample_format != SampleFormat::Uint || !matches!(bits, 1 | 2 | 4 | 8 | 16) {
        return Err(refused(format!("a TIFF of {bits}-bit {:?} samples", layout.sample_format)));
    }
    if tag(Tag::Compression) != Some(FAX) {
        plausible("TIFF", file, RATIO, layout.complete_len)?;
    }
    // The library holds one row, which its limits keep to the size of the file.
    let _working = scratch.reserve(file.len().min(layout.complete_len))?;
    let samples = scratch.zeroed(layout.complete_len)?;
    decoder.read_image_bytes(samples).map_err(bad)?;
    let packing = if layout.planes > 1 { Packing::Planar } else { Packing::Interleaved };
    let stored =
        Stored::unpack(samples, size, packing, Meaning::new(colour, bits.into()), scratch)?;
    // Pillow turns a TIFF whether asked to or not.
    Ok(Stored { orientation: orientation::of(Some(file)), ..stored })
}

/// If the file has a palette, a copy that claims to be grey. The library refuses palettes, but
/// gives the indices of such a copy.
fn palette_as_gray<'a>(file: &[u8], scratch: &'a Scratch) -> Result<Option<&'a [u8]>> {
    const BLACK_IS_ZERO: u8 = 1;
    const PALETTE: u16 = 3;
    let tag = ifd::find(file, Tag::PhotometricInterpretation.to_u16());
    let Some(tag) = tag.filter(|tag| tag.value == PALETTE) else { return Ok(None) };
    let copy = scratch.copy(file)?;
    copy[tag.at + usize::from(tag.big_endian)] = BLACK_IS_ZERO;
    Ok(Some(copy))
}
