//! Stored samples to the channels that were asked for, as Pillow's `convert` does it.

use serde::Deserialize;

use crate::codec::pixels::luma;
use crate::codec::pixels::picture::{Picture, Region, Sink};
use crate::codec::pixels::planes::{Extents, Planes, PlanesMut};
use crate::sys::{OutOfMemory, Scratch};
use crate::types::Result;

/// Rows that are converted together.
const STRIP: usize = 16;

/// The channels of a decoded image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mode {
    /// Red, green and blue. Alpha is dropped.
    #[default]
    #[serde(alias = "RGB")]
    Rgb,
    /// Luma.
    #[serde(alias = "L")]
    Gray,
    /// Red, green, blue and alpha.
    #[serde(alias = "RGBA")]
    Rgba,
    /// The stored values, such as palette indices and 16-bit samples. A resize never blends them.
    Raw,
}

impl Mode {
    pub(crate) fn channels(self) -> Option<usize> {
        match self {
            Self::Rgb => Some(3),
            Self::Gray => Some(1),
            Self::Rgba => Some(4),
            Self::Raw => None,
        }
    }
}

/// What the stored channels are.
#[derive(Clone, Copy, Debug)]
pub(super) enum ColourModel<'a> {
    Gray,
    GrayAlpha,
    Rgb,
    Rgba,
    /// Zero is no ink.
    Cmyk,
    /// 256 colours with alpha.
    Palette(&'a [[u8; 4]]),
}

impl<'a> ColourModel<'a> {
    /// A palette. Missing colours are black, and missing alphas opaque.
    pub fn palette(
        colours: impl IntoIterator<Item = [u8; 3]>,
        alphas: impl IntoIterator<Item = u8>,
        scratch: &'a Scratch,
    ) -> Result<Self, OutOfMemory> {
        let palette = scratch.filled(256, [0, 0, 0, 255])?;
        palette.iter_mut().zip(colours).for_each(|(entry, rgb)| entry[..3].copy_from_slice(&rgb));
        palette.iter_mut().zip(alphas).for_each(|(entry, alpha)| entry[3] = alpha);
        Ok(Self::Palette(palette))
    }

    pub fn channels(self) -> usize {
        match self {
            Self::Gray | Self::Palette(_) => 1,
            Self::GrayAlpha => 2,
            Self::Rgb => 3,
            Self::Rgba | Self::Cmyk => 4,
        }
    }
}

/// How stored samples are to be interpreted.
#[derive(Clone, Copy, Debug)]
pub(super) struct PixelFormat<'a> {
    pub colour: ColourModel<'a>,
    /// From 1 to 16. Over 8, a sample takes two bytes.
    pub bits: usize,
    /// The samples of the one colour that is transparent.
    pub colour_key: Option<[u16; 3]>,
}

impl<'a> PixelFormat<'a> {
    pub fn new(colour: ColourModel<'a>, bits: usize) -> Self {
        Self { colour, bits, colour_key: None }
    }

    /// The stored channels to pass on, if `mode` needs no conversion.
    fn direct_channels(self, mode: Mode) -> Option<&'static [usize]> {
        Some(match (self.colour, mode) {
            _ if self.bits != 8 => return None,
            (ColourModel::Gray | ColourModel::GrayAlpha, Mode::Gray) => &[0],
            (ColourModel::Gray | ColourModel::GrayAlpha, Mode::Rgb) => &[0, 0, 0],
            (ColourModel::GrayAlpha, Mode::Rgba) => &[0, 0, 0, 1],
            (ColourModel::Rgb | ColourModel::Rgba, Mode::Rgb) => &[0, 1, 2],
            (ColourModel::Rgba, Mode::Rgba) => &[0, 1, 2, 3],
            _ => return None,
        })
    }

    /// Converts one row into four rows of red, green, blue and alpha.
    fn to_rgba(self, from: [&[u8]; 4], mut to: [&mut [u8]; 4]) {
        let channels = self.colour.channels();
        for (to, from) in to.iter_mut().zip(from).take(channels) {
            match (self.bits, self.colour) {
                (bits @ 9.., _) => {
                    let top = |x: usize| (u16_at(from, x) >> (bits - 8)) as u8;
                    to.iter_mut().enumerate().for_each(|(x, to)| *to = top(x));
                }
                (8, _) | (_, ColourModel::Palette(_)) => to.copy_from_slice(from),
                (bits @ (1 | 2 | 4), _) => {
                    let gain = 255 / ((1 << bits) - 1);
                    to.iter_mut().zip(from).for_each(|(to, from)| *to = from * gain);
                }
                (bits, _) => {
                    let level = |from: u8| (u16::from(from) * 255 / ((1 << bits) - 1)) as u8;
                    to.iter_mut().zip(from).for_each(|(to, &from)| *to = level(from));
                }
            }
        }
        let [red, green, blue, alpha] = to;
        match self.colour {
            ColourModel::Rgba => {}
            ColourModel::GrayAlpha => alpha.copy_from_slice(green),
            ColourModel::Gray | ColourModel::Rgb => alpha.fill(255),
            ColourModel::Cmyk => {
                for row in [&mut *red, green, blue] {
                    for (ink, &black) in row.iter_mut().zip(&*alpha) {
                        *ink = ((u32::from(!*ink) * u32::from(!black) + 127) / 255) as u8;
                    }
                }
                alpha.fill(255);
            }
            ColourModel::Palette(palette) => {
                for x in 0..red.len() {
                    [red[x], green[x], blue[x], alpha[x]] = palette[usize::from(red[x])];
                }
            }
        }
        if matches!(self.colour, ColourModel::Gray | ColourModel::GrayAlpha) {
            green.copy_from_slice(red);
            blue.copy_from_slice(red);
        }
        let Some(colour_key) = self.colour_key else { return };
        // Pillow compares 2- and 4-bit grey with its key only after scaling it.
        let stored = |channel: usize, x: usize| match self.bits {
            16 => u16_at(from[channel], x),
            2 | 4 => red[x].into(),
            _ => from[channel][x].into(),
        };
        for (x, alpha) in alpha.iter_mut().enumerate() {
            if (0..channels).all(|channel| stored(channel, x) == colour_key[channel]) {
                *alpha = 0;
            }
        }
    }
}

fn u16_at(row: &[u8], x: usize) -> u16 {
    u16::from_ne_bytes([row[2 * x], row[2 * x + 1]])
}

/// `stored` in a mode other than [`Mode::Raw`].
pub(super) fn converted<'a>(
    stored: &'a dyn Picture,
    format: PixelFormat<'a>,
    mode: Mode,
    scratch: &'a Scratch,
) -> Result<&'a dyn Picture> {
    let own = stored.extents();
    let extents = Extents { channels: mode.channels().unwrap_or(own.channels), depth: 1, ..own };
    Ok(scratch.put(Converted { stored, format, mode, extents, scratch })?)
}

struct Converted<'a> {
    stored: &'a dyn Picture,
    format: PixelFormat<'a>,
    mode: Mode,
    extents: Extents,
    scratch: &'a Scratch,
}

impl Converted<'_> {
    fn convert(&self, from: [&[u8]; 4], mut to: [&mut [u8]; 4]) {
        self.format.to_rgba(from, to.each_mut().map(|row| &mut **row));
        if let (Mode::Gray, [red, green, blue, _]) = (self.mode, to) {
            for (red, (&green, &blue)) in red.iter_mut().zip(green.iter().zip(&*blue)) {
                *red = luma(*red, green, blue);
            }
        }
    }
}

impl Picture for Converted<'_> {
    fn extents(&self) -> Extents {
        self.extents
    }

    fn read(&self, region: Region, sink: &mut Sink<'_>) -> Result<()> {
        if let Some(channels) = self.format.direct_channels(self.mode) {
            return self.stored.read(region, &mut |y, strip| sink(y, strip.select(channels)));
        }
        let block = Extents { channels: 4, height: STRIP, width: region.width, ..self.extents };
        let block = PlanesMut::new(block, self.scratch)?;
        self.stored.read(region, &mut |y, strip: Planes<'_>| {
            for first in (0..strip.extents.height).step_by(STRIP) {
                let rows = STRIP.min(strip.extents.height - first);
                for row in 0..rows {
                    let len = block.stride;
                    let mut planes = block.bytes.chunks_exact_mut(STRIP * len);
                    let to = [(); 4]
                        .map(|()| &mut planes.next().expect("four planes")[row * len..][..len]);
                    self.convert(strip.rows(first + row), to);
                }
                let done = block.view().window(0, 0, region.width, rows);
                sink(y + first, done.select(&[0, 1, 2, 3][..self.extents.channels]));
            }
        })
    }

    fn announce(&self, region: Region) {
        self.stored.announce(region);
    }

    fn reduction_grid(&self) -> Option<(u32, u32)> {
        self.stored.reduction_grid()
    }
}
