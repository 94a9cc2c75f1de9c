//! TIFF and BigTIFF.
//!
//! `page` reads the tags, `compression` unpacks each strip or tile, `samples` puts its values into
//! a plane for each band, and `colour` works out what those show. The `tiff` crate is not used: it
//! drops extra bands, and refuses palettes, Group 3 faxes and some sound tiled files.

mod colour;
mod compression;
mod fax;
mod jpeg;
mod page;
mod samples;
mod stack;

use std::fmt::Display;

use super::ifd::Directory;
use super::mode::{Colour, Meaning};
use super::stored::Stored;
use super::{Mode, Options, RAISE_LIMIT, orientation, refused};
use crate::Sample;
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::codec::pixels::sample_value;
use crate::types::{ByteSize, Error, Result};
use compression::Decompressor;
use page::{Page, tag};
use stack::Stack;

/// The bytes that each of `max_pixels` allows, in a file that is too small to vouch for more.
const BYTES_PER_PIXEL: u64 = 8;
/// The most that deflate expands.
const USUAL_RATIO: u64 = 1032;

fn damaged(why: impl Display) -> Error {
    super::damaged("TIFF", why)
}

pub(super) fn decode<'a>(
    file: &'a [u8],
    options: &Options,
    sample: &Sample<'a>,
) -> Result<Stored<'a>> {
    let directory = Directory::first(file).ok_or_else(|| damaged("its tags are missing"))?;
    if is_camera_raw(file, &directory) {
        return Err(refused("a camera's raw photo"));
    }
    let (first, is_raw) = (Page::parse(file, directory, options)?, options.mode == Mode::Raw);
    let colours = (!is_raw).then(|| colour::Colours::of(&first)).transpose()?;
    let stack = Stack::of(&first, options)?;
    let (count, pages) = (stack.pages, || stack.each_page(first, options));

    // Empty tiles, tiles that share their data, and faxes take next to no room in the file.
    let bytes = first.unpacked_bytes().saturating_mul(count as u64);
    let allowed = options.max_pixels.saturating_mul(BYTES_PER_PIXEL);
    if bytes > allowed.max(file.len() as u64 * USUAL_RATIO) {
        let (bytes, most) = (ByteSize(bytes), options.max_pixels);
        let cause = format!("the image unpacks to {bytes}, too much for a limit of {most} pixels");
        return Err(Error::data(cause).remedy(RAISE_LIMIT));
    }
    pages().try_for_each(|page| page?.check_chunks())?;

    let Page { width, height, bands, dtype, .. } = first;
    let extents = Extents { channels: bands * count, height, width, depth: dtype.size() };
    let mut planes = PlanesMut::new(extents, sample.scratch)?;
    let mut decompressor = Decompressor::new(&first, sample)?;
    for (number, page) in pages().enumerate() {
        read_page(&page?, &mut decompressor, &mut planes, number * bands)?;
    }
    let stored = match colours {
        Some(colours) => colours.apply(&first, planes, sample.scratch)?,
        None => {
            if stack.is_channels_last {
                planes = stack::channels_first(planes, sample.scratch)?;
            }
            let picture = planes.into_picture(sample.scratch)?;
            Stored { dtype, ..Stored::new(picture, Meaning::new(Colour::Gray, 8)) }
        }
    };
    // Pillow turns a TIFF whether asked to or not.
    Ok(Stored { orientation: orientation::of(Some(file)), ..stored })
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
    Some(((side(tag::HEIGHT)?, side(tag::WIDTH)?), orientation::of(Some(file)) >= 5))
}

/// Decodes `page` into the planes from `first_plane` on.
fn read_page(
    page: &Page<'_>,
    decompressor: &mut Decompressor<'_>,
    planes: &mut PlanesMut<'_>,
    first_plane: usize,
) -> Result<()> {
    let no_data = sample_value::encode(page.no_data(), page.dtype);
    for index in 0..page.chunks() {
        let chunk = page.chunk(index)?;
        let plane = first_plane + chunk.first_band;
        match chunk.data {
            Some(data) => {
                let bytes = decompressor.run(page, &chunk, data)?;
                samples::place(page, &chunk, bytes, planes, plane);
            }
            None => samples::fill(page, &chunk, &no_data[..page.dtype.size()], planes, plane),
        }
    }
    Ok(())
}
