//! RGB pixels to draw on, and their PNG.

use std::ops::Range;

use super::font;
use crate::types::{Error, ErrorKind, Result};

pub(super) type Colour = [u8; 3];

pub(super) const WHITE: Colour = [255, 255, 255];
pub(super) const PALE_GREY: Colour = [240, 242, 245];
pub(super) const LIGHT_GREY: Colour = [205, 209, 215];
pub(super) const GREY: Colour = [105, 112, 122];
pub(super) const BLACK: Colour = [20, 22, 26];
pub(super) const BLUE: Colour = [31, 105, 190];
/// The height of a line of text.
pub(super) const LINE_HEIGHT: usize = font::HEIGHT + 2;

/// A colour that differs clearly from its neighbours', and on which black text can be read.
pub(super) fn colour_of(number: usize) -> Colour {
    const COLOURS: [Colour; 11] = [
        [255, 92, 92],
        [70, 220, 100],
        [80, 165, 255],
        [255, 220, 40],
        [245, 110, 245],
        [60, 230, 230],
        [255, 155, 50],
        [175, 140, 255],
        [190, 245, 70],
        [255, 175, 200],
        [40, 185, 155],
    ];
    COLOURS[number % COLOURS.len()]
}

/// Drawing is clipped to its edges.
pub(super) struct Canvas {
    pub width: usize,
    pub height: usize,
    pixels: Vec<Colour>,
}

impl Canvas {
    pub fn new(width: usize, height: usize, colour: Colour) -> Self {
        Self { width, height, pixels: vec![colour; width * height] }
    }

    pub fn set(&mut self, x: usize, y: usize, colour: Colour) {
        if x < self.width && y < self.height {
            self.pixels[y * self.width + x] = colour;
        }
    }

    /// Blends `colour` into a pixel, which must be inside.
    pub fn tint(&mut self, x: usize, y: usize, colour: Colour) {
        for (own, added) in self.pixels[y * self.width + x].iter_mut().zip(colour) {
            *own = ((3 * u16::from(*own) + 2 * u16::from(added)) / 5) as u8;
        }
    }

    pub fn fill(&mut self, xs: Range<usize>, ys: Range<usize>, colour: Colour) {
        ys.for_each(|y| xs.clone().for_each(|x| self.set(x, y, colour)));
    }

    pub fn paste(&mut self, left: usize, top: usize, other: &Self) {
        for (at, &colour) in other.pixels.iter().enumerate() {
            self.set(left + at % other.width, top + at / other.width, colour);
        }
    }

    pub fn write(&mut self, left: usize, top: usize, text: &str, colour: Colour) {
        for (column, glyph) in text.chars().map(font::glyph).enumerate() {
            for bit in (0..font::WIDTH * font::HEIGHT).filter(|bit| glyph >> bit & 1 == 1) {
                let x = left + column * font::WIDTH + bit % font::WIDTH;
                self.set(x, top + bit / font::WIDTH, colour);
            }
        }
    }

    pub fn to_png(&self) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, self.width as u32, self.height as u32);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        let written = encoder.write_header().and_then(|mut writer| {
            writer.write_image_data(self.pixels.as_flattened())?;
            writer.finish()
        });
        written.map_err(|why| Error::new(ErrorKind::Bug, format!("cannot make a PNG: {why}")))?;
        Ok(file)
    }
}

/// The width of `text` in pixels.
pub(super) fn text_width(text: &str) -> usize {
    text.chars().count() * font::WIDTH
}

/// As much of the end of `text` as fits in `width` pixels.
pub(super) fn truncate_start(text: &str, width: usize) -> String {
    match text.chars().count().saturating_sub(width / font::WIDTH) {
        0 => text.to_owned(),
        extra => "...".chars().chain(text.chars().skip(extra + 3)).collect(),
    }
}

/// `text` in at most `most` lines of `width` pixels, with dots where it is cut.
pub(super) fn wrapped(text: &str, width: usize, most: usize) -> Vec<String> {
    let per_line = (width / font::WIDTH).max(4);
    let spaced = text.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
    let letters: Vec<_> = spaced.take((per_line + 1) * most + 1).collect();
    let (mut rest, mut lines) = (&letters[..], Vec::new());
    while rest.len() > per_line {
        if lines.len() + 1 == most {
            lines.push(rest[..per_line - 3].iter().chain(&['.'; 3]).collect());
            return lines;
        }
        let space = rest[..=per_line].iter().rposition(|&letter| letter == ' ');
        let (end, next) =
            space.filter(|&at| at > per_line / 2).map_or((per_line, per_line), |at| (at, at + 1));
        lines.push(rest[..end].iter().collect());
        rest = &rest[next..];
    }
    lines.push(rest.iter().collect());
    lines
}
