//! AV1 data to planes of Y, U and V.

use rusty_av1d::pixel::YUVRange;
use rusty_av1d::{Decoder, Picture, PixelLayout, PlanarImageComponent, Rav1dError, Settings};

use super::super::{Options, unsupported};
use super::properties::{Nclx, Properties};
use super::{CodedImage, Tile, damaged};
use crate::sys::{HeapReservation, Scratch};
use crate::types::{Error, Result, catch_panic};

/// The library's tables and contexts, and what it keeps for each column of a frame.
const STATE_BYTES: usize = 2 << 20;
const COLUMN_BYTES: usize = 256;
/// It rounds the sides of a frame up to this.
const SUPERBLOCK: usize = 128;
/// A decoder holds eight frames for reference, beside the one that it works on.
const MAX_HELD_FRAMES: usize = 9;

/// Types of open bitstream unit (AV1, 6.2.2).
const SEQUENCE_HEADER: u8 = 1;
const FRAME_HEADER: u8 = 3;
const METADATA: u8 = 5;
const FRAME: u8 = 6;
const REDUNDANT_FRAME_HEADER: u8 = 7;

/// A decoded image. Samples of any depth take 16 bits.
pub(super) struct Yuv<'a> {
    /// Width and height.
    pub size: (usize, usize),
    pub bits: u32,
    pub coding: Nclx,
    /// 1 where U and V have half as many samples: across, and down.
    pub shifts: (usize, usize),
    /// U and V are empty in a grey image.
    planes: [&'a mut [u16]; 3],
}

impl<'a> Yuv<'a> {
    /// A black image in the format of `picture`.
    fn new(size: (usize, usize), picture: &Picture, scratch: &'a Scratch) -> Result<Self> {
        let shifts = match picture.pixel_layout() {
            PixelLayout::I420 => (1, 1),
            PixelLayout::I422 => (1, 0),
            PixelLayout::I444 | PixelLayout::I400 => (0, 0),
        };
        let chroma = match picture.pixel_layout() {
            PixelLayout::I400 => 0,
            _ => size.0.div_ceil(1 << shifts.0) * size.1.div_ceil(1 << shifts.1),
        };
        let coding = Nclx {
            primaries: picture.color_primaries() as u16,
            matrix: picture.matrix_coefficients() as u16,
            full_range: picture.color_range() == YUVRange::Full,
        };
        let planes =
            [scratch.zeroed(size.0 * size.1)?, scratch.zeroed(chroma)?, scratch.zeroed(chroma)?];
        Ok(Self { size, bits: picture.bit_depth() as u32, coding, shifts, planes })
    }

    pub fn is_gray(&self) -> bool {
        self.planes[1].is_empty()
    }

    /// A number of pixels across and down, in samples of `plane`.
    pub fn in_samples(&self, plane: usize, (across, down): (usize, usize)) -> (usize, usize) {
        let shifts = if plane == 0 { (0, 0) } else { self.shifts };
        (across.div_ceil(1 << shifts.0), down.div_ceil(1 << shifts.1))
    }

    pub fn row(&self, plane: usize, y: usize) -> &[u16] {
        let (width, _) = self.in_samples(plane, self.size);
        &self.planes[plane][y * width..][..width]
    }

    /// Copies in what fits of `picture`, with its corner at `corner`.
    fn paste(&mut self, picture: &Picture, corner: (usize, usize)) {
        use PlanarImageComponent::{U, V, Y};
        let own = (picture.width() as usize, picture.height() as usize);
        let count = if self.is_gray() { 1 } else { 3 };
        for (plane, component) in [Y, U, V].into_iter().enumerate().take(count) {
            let [(width, _), (left, top), (columns, rows)] =
                [self.size, corner, own].map(|pixels| self.in_samples(plane, pixels));
            let from = picture.plane(component).chunks(picture.stride(component) as usize);
            for (to, from) in self.planes[plane].chunks_mut(width).skip(top).zip(from).take(rows) {
                let to = to[left..width.min(left + columns)].iter_mut();
                match self.bits {
                    8 => to.zip(from).for_each(|(to, &from)| *to = from.into()),
                    _ => to
                        .zip(from.as_chunks().0)
                        .for_each(|(to, &from)| *to = u16::from_ne_bytes(from)),
                }
            }
        }
    }
}

pub(super) fn decode<'a>(
    coded: &CodedImage<'_>,
    options: &Options,
    scratch: &'a Scratch,
) -> Result<Yuv<'a>> {
    let size = options.check_size(coded.properties.size)?;
    let tile_size = coded.tiles[0].properties.size;
    let (width, height) = options.check_size(tile_size)?;
    let grid = (coded.columns, coded.tiles.len() / coded.columns);
    if (size.0.div_ceil(width), size.1.div_ceil(height)) != grid
        || coded.tiles.iter().any(|tile| tile.properties.size != tile_size)
    {
        return Err(damaged("its tiles do not make up its grid"));
    }
    let format = |picture: &Picture| (picture.pixel_layout(), picture.bit_depth());
    let (mut yuv, first_format) = {
        let decoded = decode_tile(&coded.tiles[0], scratch)?;
        let mut yuv = Yuv::new(size, &decoded.picture, scratch)?;
        yuv.paste(&decoded.picture, (0, 0));
        (yuv, format(&decoded.picture))
    };
    for (index, tile) in coded.tiles.iter().enumerate().skip(1) {
        let decoded = decode_tile(tile, scratch)?;
        let corner = (index % coded.columns * width, index / coded.columns * height);
        let splits_chroma = (corner.0 & yuv.shifts.0) + (corner.1 & yuv.shifts.1) > 0;
        if format(&decoded.picture) != first_format || splits_chroma {
            return Err(damaged("its tiles do not fit together"));
        }
        yuv.paste(&decoded.picture, corner);
    }
    Ok(yuv)
}

fn undecodable() -> Error {
    damaged("its AV1 data cannot be decoded")
}

/// A picture, and the reservation for its memory, which is dropped after it.
struct Decoded {
    picture: Picture,
    _heap: HeapReservation,
}

fn decode_tile(tile: &Tile<'_>, scratch: &Scratch) -> Result<Decoded> {
    let Properties { size: (width, height), operating_point, is_deep, .. } = tile.properties;
    let heap = scratch.reserve(heap_bytes(tile).ok_or_else(undecodable)?)?;
    // The library would print a line for each kind of metadata or unit that it does not know.
    let mut data = Vec::with_capacity(tile.data.len());
    let is_needed = |obu: &Obu<'_>| {
        (SEQUENCE_HEADER..=REDUNDANT_FRAME_HEADER).contains(&obu.kind) && obu.kind != METADATA
    };
    obus(tile.data).flatten().filter(is_needed).for_each(|obu| data.extend(obu.bytes));

    let mut settings = Settings::new();
    settings.set_n_threads(1);
    settings.set_max_frame_delay(1);
    settings.set_all_layers(false);
    settings.set_operating_point(operating_point);
    settings.set_frame_size_limit(width.saturating_mul(height));
    let mut decoder = Decoder::with_settings(&settings).map_err(|_| undecodable())?;
    // It reports damage inside a frame by panicking. The decoder is dropped after that is caught.
    let picture = catch_panic(|| {
        Ok(match decoder.send_data(data.into(), None, None, None) {
            Ok(()) | Err(Rav1dError::TryAgain) => decoder.get_picture().ok(),
            Err(_) => None,
        })
    });
    let picture = picture.ok().flatten().ok_or_else(undecodable)?;
    if picture.bit_depth() > 8 && !is_deep {
        return Err(damaged("its AV1 data is deeper than its header says"));
    }
    if (picture.width(), picture.height()) != (width, height) {
        return Err(unsupported("an AVIF that is coded at another size than it is shown"));
    }
    Ok(Decoded { picture, _heap: heap })
}

/// The most that the library allocates for `tile`. `None` unless its units are complete, and
/// include a sequence header.
fn heap_bytes(tile: &Tile<'_>) -> Option<usize> {
    let (mut profile, mut frames) = (None, 0);
    for obu in obus(tile.data) {
        let Obu { kind, body, .. } = obu?;
        match kind {
            SEQUENCE_HEADER => profile = profile.max(Some(body.first()? >> 5)),
            FRAME | FRAME_HEADER => frames += 1,
            _ => {}
        }
    }
    let Properties { size: (width, height), is_deep, .. } = tile.properties;
    let [width, height] = [width, height].map(|side| (side as usize).next_multiple_of(SUPERBLOCK));
    // The main profile has at most 4:2:0.
    let samples = if profile? == 0 { width * height * 3 / 2 } else { width * height * 3 };
    // Film grain is added to a copy, and each frame has tables of up to a byte for each pixel.
    let frame = samples << usize::from(is_deep);
    let held = MAX_HELD_FRAMES.min(frames) * (frame + width * height) + frame;
    Some(STATE_BYTES + COLUMN_BYTES * width + tile.data.len() + held)
}

/// An open bitstream unit.
struct Obu<'a> {
    kind: u8,
    /// All of it, with its header.
    bytes: &'a [u8],
    body: &'a [u8],
}

/// The units in `data`. The last is `None` if it is cut short.
fn obus(mut data: &[u8]) -> impl Iterator<Item = Option<Obu<'_>>> {
    std::iter::from_fn(move || {
        let obu = first_obu(Some(data).filter(|data| !data.is_empty())?);
        data = obu.as_ref().map_or(&[], |obu| &data[obu.bytes.len()..]);
        Some(obu)
    })
}

fn first_obu(data: &[u8]) -> Option<Obu<'_>> {
    let header = *data.first()?;
    let (has_extension, has_size) = (header & 4 != 0, header & 2 != 0);
    let mut body = data.get(1 + usize::from(has_extension)..)?;
    let mut len = body.len();
    if has_size {
        let count = body.iter().take(8).position(|byte| byte & 0x80 == 0)? + 1;
        let digits = body.split_off(..count)?.iter();
        len = digits.rfold(0, |len, byte| len << 7 | usize::from(byte & 0x7f));
    }
    let (body, rest) = body.split_at_checked(len)?;
    Some(Obu { kind: header >> 3 & 15, bytes: &data[..data.len() - rest.len()], body })
}
