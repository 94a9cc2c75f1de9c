//! AVIF, and the first frame of an animated one.
//!
//! `items` or `tracks` finds the coded images among the file's `boxes`, `av1` decodes them, and
//! `colour` turns YUV into RGB. The container is read here because `avif-parse` refuses grids and
//! sequences.

mod av1;
mod boxes;
mod colour;
mod items;
mod properties;
mod tracks;

use std::fmt::Display;

use super::mode::{Colour, Meaning};
use super::stored::Stored;
use super::{Mode, Options, refused};
use crate::Sample;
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
struct Coded<'a> {
    tiles: &'a [Tile<'a>],
    columns: usize,
    properties: Properties,
}

struct Contents<'a> {
    colours: Coded<'a>,
    alpha: Option<Coded<'a>>,
    /// The colours have been multiplied by the alpha.
    premultiplied: bool,
}

fn damaged(why: impl Display) -> Error {
    super::damaged("AVIF", why)
}

pub(super) fn decode<'a>(
    file: &'a [u8],
    options: &Options,
    sample: &Sample<'a>,
) -> Result<Stored<'a>> {
    let scratch = sample.scratch;
    boxes::check_whole(file)?;
    let prefers_items = file.get(8..12) == Some(b"avif");
    let contents = match (boxes::find(file, b"meta"), boxes::find(file, b"moov")) {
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
        return Err(refused("an AVIF whose alpha differs from its colours in size or depth"));
    }
    let coding = properties.coding.unwrap_or(yuv.coding);
    let bits = if options.mode == Mode::Raw { yuv.bits } else { 8 };
    // Like Pillow, it gives grey with alpha as RGBA.
    let colour = match (&alpha, yuv.is_gray()) {
        (None, true) => Colour::Gray,
        (Some(_), true) if options.mode == Mode::Raw => Colour::GrayAlpha,
        (None, false) => Colour::Rgb,
        (Some(_), _) => Colour::Rgba,
    };
    let target = colour::Target { channels: colour.channels(), bits };
    let premultiplied = contents.premultiplied;
    let planes = colour::to_rgb(&yuv, alpha.as_ref(), coding, premultiplied, target, sample)?;
    let stored = Stored::new(scratch.put(planes.freeze())?, Meaning::new(colour, bits as usize));
    Ok(Stored { orientation: if options.exif { properties.orientation() } else { 1 }, ..stored })
}
