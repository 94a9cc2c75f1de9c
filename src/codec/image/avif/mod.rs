//! AVIF, and the first frame of an animated one.
//!
//! `items` or `tracks` finds the coded images among the file's boxes, `av1` decodes them, and
//! `colour` turns YUV into RGB. The container is read here because `avif-parse` refuses grids and
//! sequences.

mod av1;
mod colour;
mod items;
mod properties;
mod tracks;

use std::fmt::Display;

use super::mode::{ColourModel, PixelFormat};
use super::stored::StoredImage;
use super::{Context, Mode, unsupported};
use crate::codec::iso_boxes::{Fields, find};
use crate::types::{Error, Result};
use properties::Properties;

/// AV1 data that decodes to one picture.
#[derive(Clone, Copy, Default)]
struct Tile<'a> {
    data: &'a [u8],
    properties: Properties,
}

/// The colours or the alpha of an image: one tile, or a grid of them, row by row.
#[derive(Clone, Copy)]
struct CodedImage<'a> {
    tiles: &'a [Tile<'a>],
    columns: usize,
    properties: Properties,
}

struct Contents<'a> {
    colours: CodedImage<'a>,
    alpha: Option<CodedImage<'a>>,
    /// The colours have been multiplied by the alpha.
    premultiplied: bool,
}

fn damaged(why: impl Display) -> Error {
    super::damaged("AVIF", why)
}

pub(super) fn decode<'a>(file: &'a [u8], context: &Context<'a>) -> Result<StoredImage<'a>> {
    let Context { ref options, scratch, .. } = *context;
    check_complete(file)?;
    let prefers_items = file.get(8..12) == Some(b"avif");
    let contents = match (find(file, b"meta"), find(file, b"moov")) {
        (Some(meta), movie) if prefers_items || movie.is_none() => {
            items::read(file, meta, scratch)?
        }
        (_, Some(movie)) => tracks::read(file, movie, scratch)?,
        _ => return Err(damaged("it lists no image")),
    };
    let properties = contents.colours.properties;
    let yuv = av1::decode(&contents.colours, options, scratch)?;
    let alpha = contents.alpha.map(|alpha| av1::decode(&alpha, options, scratch)).transpose()?;
    if alpha.as_ref().is_some_and(|alpha| (alpha.size, alpha.bits) != (yuv.size, yuv.bits)) {
        return Err(unsupported("an AVIF whose alpha differs from its colours in size or depth"));
    }
    let coding = properties.coding.unwrap_or(yuv.coding);
    let bits = if options.mode == Mode::Raw { yuv.bits } else { 8 };
    // Like Pillow, it gives grey with alpha as RGBA.
    let colour = match (&alpha, yuv.is_gray()) {
        (None, true) => ColourModel::Gray,
        (Some(_), true) if options.mode == Mode::Raw => ColourModel::GrayAlpha,
        (None, false) => ColourModel::Rgb,
        (Some(_), _) => ColourModel::Rgba,
    };
    let format = PixelFormat::new(colour, bits as usize);
    let premultiplied = contents.premultiplied;
    let planes = colour::to_rgb(&yuv, alpha.as_ref(), coding, premultiplied, format, context)?;
    let orientation = if options.exif { properties.orientation() } else { 1 };
    Ok(StoredImage { orientation, ..StoredImage::new(scratch.put(planes.freeze())?, format) })
}

/// Fails if the file ends inside a box that holds images. Other bytes may trail after those.
fn check_complete(file: &[u8]) -> Result<()> {
    let mut rest = Fields(file);
    while let Some((kind, len)) = rest.header() {
        if rest.bytes(len).is_some() {
            continue;
        }
        if [b"ftyp", b"meta", b"moov", b"mdat"].contains(&&kind) {
            let claimed = (file.len() - rest.0.len()).saturating_add(len);
            return Err(damaged(format_args!("it has {} bytes of at least {claimed}", file.len())));
        }
        break;
    }
    Ok(())
}
