//! TIFF and BigTIFF.
//!
//! `page` reads the tags, `compression` unpacks each strip or tile, `samples` puts its values into
//! a plane for each band, and `colour` interprets the bands. The `tiff` crate is not used: it drops
//! extra bands, and refuses palettes, Group 3 faxes and some valid tiled files.

mod colour;
mod compression;
mod fax;
mod jpeg;
mod page;
mod samples;
mod stack;

use std::fmt::Display;

use super::ifd::Directory;
use super::mode::{ColourModel, PixelFormat};
use super::stored::StoredImage;
use super::{Context, DEFLATE_RATIO, Mode, RAISE_LIMIT, orientation, unsupported};
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::codec::pixels::sample_value;
use crate::types::{ByteSize, Error, Result};
use compression::{Compression, Decompressor, STATE_BYTES};
use page::{Page, tag};
use stack::Stack;

/// A file may unpack to this many bytes for each of `max_pixels`, or to more if its size accounts
/// for them at deflate's best ratio.
const BYTES_PER_PIXEL: u64 = 8;

fn damaged(why: impl Display) -> Error {
    super::damaged("TIFF", why)
}

pub(super) fn decode<'a>(file: &'a [u8], context: &Context<'a>) -> Result<StoredImage<'a>> {
    let Context { ref options, scratch, .. } = *context;
    let directory = Directory::first(file).ok_or_else(|| damaged("its tags are missing"))?;
    if is_camera_raw(file, &directory) {
        return Err(unsupported("a camera's raw photo"));
    }
    let (first, is_raw) = (Page::parse(file, directory, options)?, options.mode == Mode::Raw);
    let colours = (!is_raw).then(|| colour::Interpretation::of(&first)).transpose()?;
    let stack = Stack::of(&first, options)?;
    let (count, pages) = (stack.pages, || stack.each_page(first, options));

    // Empty tiles, tiles that share their data, and faxes take next to no space in the file.
    let bytes = first.unpacked_bytes().saturating_mul(count as u64);
    let allowed = options.max_pixels.saturating_mul(BYTES_PER_PIXEL);
    if bytes > allowed.max(file.len() as u64 * DEFLATE_RATIO as u64) {
        let (bytes, most) = (ByteSize(bytes), options.max_pixels);
        let cause = format!("the image unpacks to {bytes}, too much for a limit of {most} pixels");
        return Err(Error::data(cause).remedy(RAISE_LIMIT));
    }
    pages().try_for_each(|page| page?.check_chunks())?;

    let Page { width, height, bands, dtype, .. } = first;
    let extents = Extents { channels: bands * count, height, width, depth: dtype.size() };
    let mut planes = PlanesMut::new(extents, scratch)?;
    let has_state = first.compression != Compression::None;
    let _state = scratch.reserve(if has_state { STATE_BYTES } else { 0 })?;
    let mut decompressor = Decompressor::default();
    for (number, page) in pages().enumerate() {
        let page = &page?;
        let no_data = sample_value::encode(page.no_data(), dtype);
        for index in 0..page.chunks() {
            let mut chunk = page.chunk(index)?;
            chunk.first_band += number * bands;
            match chunk.data {
                Some(data) => {
                    let bytes = decompressor.run(page, &chunk, data, context)?;
                    samples::paste(page, &chunk, bytes, &mut planes);
                }
                None => samples::fill(page, &chunk, &no_data[..dtype.size()], &mut planes),
            }
        }
    }
    let stored = match colours {
        Some(colours) => colours.apply(&first, planes, scratch)?,
        None => {
            if stack.is_channels_last {
                planes = stack::channels_first(planes, scratch)?;
            }
            let format = PixelFormat::new(ColourModel::Gray, 8);
            StoredImage { dtype, ..StoredImage::new(planes.into_picture(scratch)?, format) }
        }
    };
    // Pillow applies a TIFF's orientation whether asked to or not.
    Ok(StoredImage { orientation: orientation::of(Some(file)), ..stored })
}

/// Whether it is a camera's file, whose first page is only a preview: DNG, Canon's, or one like
/// Nikon's and Sony's that marks the page as reduced and keeps the photo in a directory below it.
fn is_camera_raw(file: &[u8], first: &Directory<'_>) -> bool {
    let is_reduced = first.field(tag::SUBFILE_TYPE).and_then(|kind| kind.get(0)) == Some(1);
    first.field(tag::DNG_VERSION).is_some()
        || file.get(8..12) == Some(b"CR\x02\0")
        || is_reduced && first.field(tag::MAKE).and(first.field(tag::SUB_DIRECTORIES)).is_some()
}

/// The height and width of the first page, and whether its orientation swaps them.
pub(super) fn size(file: &[u8]) -> Option<((usize, usize), bool)> {
    let first = Directory::first(file)?;
    let side = |tag| Some(first.field(tag)?.get(0)? as usize);
    let is_transposed = orientation::transposes(orientation::of(Some(file)));
    Some(((side(tag::HEIGHT)?, side(tag::WIDTH)?), is_transposed))
}
