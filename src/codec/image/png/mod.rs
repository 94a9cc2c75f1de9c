//! PNG, and the default image of an APNG.
//!
//! Only the pixels above and to the left of a region's far corner are unfiltered. The rows below it
//! are inflated just to find damage, unless the file is known to be whole.

mod rows;
mod unfilter;

use std::io::Cursor;

use png::{ColorType, DecodingError};

use super::deferred::Part;
use super::mode::{ColourModel, PixelFormat};
use super::stored::{StoredImage, split_row};
use super::whole::Wholeness;
use super::{Context, DEFLATE_RATIO, check_ratio, damaged, orientation, undecodable, unsupported};
use crate::codec::bytes::from_be;
use crate::codec::pixels::picture::Region;
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::sys::{HeapReservation, Scratch};
use crate::types::{Error, Result};
use rows::Rows;
use unfilter::Strip;

/// The library holds a few rows, beside its window and its buffers.
const ROWS: usize = 8;
const BUFFERS: usize = 256 << 10;

type Reader<'a> = png::Reader<Cursor<&'a [u8]>>;

pub(super) fn decode<'a>(file: &'a [u8], context: &Context<'a>) -> Result<StoredImage<'a>> {
    // EXIF may follow the pixels, and turn them.
    if context.options.exif && memchr::memmem::find(file, b"eXIf").is_some() {
        return decode_now(file, context);
    }
    let (reader, size, _working) = open(file, context)?;
    let (format, owned) = (pixel_format(reader.info(), context.scratch)?, *context);
    let (width, height) = (reader.info().width, reader.info().height);
    let frame = reader.info().frame_control.map(|frame| (frame.width, frame.height));
    if frame.is_some_and(|frame| frame != (width, height)) {
        return Err(damaged("PNG", "its first frame is not the size of the image"));
    }
    let is_interlaced = reader.info().interlaced;
    StoredImage::deferred("PNG", size, format, context, move |region| match is_interlaced {
        true => Ok((Region::of(0..size.1, 0..size.0), decode_now(file, &owned)?.picture)),
        false => decode_part(file, size, format, region, &owned),
    })
}

fn decode_part<'a>(
    file: &'a [u8],
    (width, height): (usize, usize),
    format: PixelFormat<'a>,
    region: Region,
    context: &Context<'a>,
) -> Result<Part<'a>> {
    let Context { scratch, simd, .. } = *context;
    let (channels, bits) = (format.colour.channels(), format.bits);
    let bytes = |pixels: usize| (pixels * channels * bits).div_ceil(8);
    let (row_len, right, bottom) =
        (1 + bytes(width), region.x + region.width, region.y + region.height);
    // The part begins on a byte.
    let left = region.x - region.x % (8 / bits).max(1);
    let extents =
        Extents { channels, height: region.height, width: right - left, depth: bits.div_ceil(8) };
    let mut planes = PlanesMut::uncleared(extents, scratch)?;
    let mut strip = Strip::new(bytes(right), bytes(1), bottom, scratch)?;
    let _working = scratch.reserve(BUFFERS + Rows::buffer_len(row_len))?;
    let mut rows = Rows::new(file, row_len, height);

    let wholeness = Wholeness::look_up(file, context);
    if wholeness.is_known() {
        rows.trust();
    }
    for top in (0..bottom).step_by(unfilter::ROWS) {
        let end = bottom.min(top + unfilter::ROWS);
        strip.clear();
        for _ in top..end {
            let (filter, row) = rows.next()?;
            strip.push(filter, row);
        }
        strip.unfilter(simd);
        for y in top.max(region.y)..end {
            let row = &strip.row(y - top)[bytes(left)..];
            split_row(row, (channels, bits), &mut planes, y - region.y, simd);
        }
    }
    if !wholeness.is_known() {
        (bottom..height).try_for_each(|_| rows.next().map(drop))?;
        rows.finish()?;
        wholeness.confirm(scratch);
    }
    if bits == 16 {
        from_big_endian(planes.bytes);
    }
    Ok((Region::of(region.y..bottom, left..right), scratch.put(planes.freeze())?))
}

fn from_big_endian(samples: &mut [u8]) {
    for sample in samples.as_chunks_mut().0 {
        *sample = u16::from_be_bytes(*sample).to_ne_bytes();
    }
}

fn to_error(error: DecodingError) -> Error {
    match error {
        DecodingError::LimitsExceeded => unsupported("a PNG with over 64 MiB in a row or a chunk"),
        _ => undecodable("PNG", matches!(error, DecodingError::IoError(_))),
    }
}

/// Reads all that comes before the pixels. It also gives their size, and the library's memory.
fn open<'a>(
    file: &'a [u8],
    context: &Context<'a>,
) -> Result<(Reader<'a>, (usize, usize), HeapReservation)> {
    let mut decoder = png::Decoder::new(Cursor::new(file));
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let header = decoder.read_header_info().map_err(to_error)?;
    let size = context.options.check_size(header.size())?;
    let row = header.raw_row_length();
    check_ratio("PNG", file, DEFLATE_RATIO, row.saturating_mul(size.1))?;
    let working = context.scratch.reserve(BUFFERS + row * size.1.min(ROWS))?;
    Ok((decoder.read_info().map_err(to_error)?, size, working))
}

/// Leaves all to the library.
fn decode_now<'a>(file: &'a [u8], context: &Context<'a>) -> Result<StoredImage<'a>> {
    let Context { ref options, scratch, .. } = *context;
    let (mut reader, size, _working) = open(file, context)?;
    let samples = scratch.zeroed(reader.output_buffer_size().unwrap_or(usize::MAX))?;
    let frame = reader.next_frame(samples).map_err(to_error)?;
    if (frame.width as usize, frame.height as usize) != size {
        return Err(damaged("PNG", "its first frame is not the size of the image"));
    }
    if options.exif {
        // Like Pillow, this ignores any damage after the pixels.
        reader.finish().ok();
    }
    let format = pixel_format(reader.info(), scratch)?;
    if format.bits == 16 {
        from_big_endian(samples);
    }
    let stored = StoredImage::unpack(samples, size, format, scratch)?;
    let exif = reader.info().exif_metadata.as_deref().filter(|_| options.exif);
    Ok(StoredImage { orientation: orientation::of(exif), ..stored })
}

fn pixel_format<'a>(info: &png::Info<'_>, scratch: &'a Scratch) -> Result<PixelFormat<'a>> {
    let (bits, transparent) = (info.bit_depth as usize, info.trns.as_deref());
    let colour = match info.color_type {
        ColorType::Grayscale => ColourModel::Gray,
        ColorType::GrayscaleAlpha => ColourModel::GrayAlpha,
        ColorType::Rgb => ColourModel::Rgb,
        ColorType::Rgba => ColourModel::Rgba,
        ColorType::Indexed => {
            let colours =
                info.palette.as_deref().ok_or_else(|| damaged("PNG", "it has no palette"))?;
            let alphas = transparent.unwrap_or_default().iter().copied();
            ColourModel::palette(colours.as_chunks().0.iter().copied(), alphas, scratch)?
        }
    };
    let key = transparent.filter(|_| matches!(colour, ColourModel::Gray | ColourModel::Rgb));
    let colour_key = key.map(|key| {
        let mut samples = key.chunks(bits.div_ceil(8));
        [(); 3].map(|()| from_be(samples.next().unwrap_or_default()) as u16)
    });
    Ok(PixelFormat { colour, bits, colour_key })
}
