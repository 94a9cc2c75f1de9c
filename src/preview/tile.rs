//! One value as a small picture: an image with its masks, boxes and keypoints, or a waveform.

use super::canvas::{
    BLACK, BLUE, Canvas, Colour, GREY, LIGHT_GREY, PALE_GREY, colour_of, text_width,
};
use super::font;

/// A larger picture is shrunk to this, and one under `MIN_SIDE` is enlarged by a whole factor.
const MAX_SIDE: usize = 384;
const MIN_SIDE: usize = 96;
const WAVEFORM_SIZE: (usize, usize) = (420, 84);
const MAX_TRACKS: usize = 4;
/// A lower peak is not enlarged further, so that silence looks silent.
const MIN_PEAK: f32 = 0.01;

/// Numbers that are indexed as `[C, H, W]`. Only `channels` can be 0.
pub(super) struct Grid {
    pub values: Vec<f32>,
    pub channels: usize,
    pub height: usize,
    pub width: usize,
    /// They are stored as `[H, W, C]`.
    pub interleaved: bool,
}

impl Grid {
    fn at(&self, channel: usize, y: usize, x: usize) -> f32 {
        match self.interleaved {
            true => self.values[(y * self.width + x) * self.channels + channel],
            false => self.values[(channel * self.height + y) * self.width + x],
        }
    }

    /// A dark tile of the size at which it is shown. Masks that have no image are drawn on it.
    pub fn backdrop(&self) -> Canvas {
        let longest = self.width.max(self.height);
        let side = longest.min(MAX_SIDE) * MIN_SIDE.div_ceil(longest);
        let scaled = |length: usize| (length * side / longest).max(1);
        Canvas::new(scaled(self.width), scaled(self.height), BLACK)
    }

    /// `level` turns a channel's value into one from 0 to 255. Alpha is left out.
    pub fn picture(&self, level: impl Fn(usize, f32) -> f32) -> Canvas {
        let mut tile = self.backdrop();
        let span = |at: usize, shown: usize, own: usize| {
            at * own / shown..((at + 1) * own / shown).max(at * own / shown + 1)
        };
        let channels = if self.channels >= 3 { [0, 1, 2] } else { [0; 3] };
        for y in 0..tile.height {
            let ys = span(y, tile.height, self.height);
            for x in 0..tile.width {
                let xs = span(x, tile.width, self.width);
                let mean = |channel: usize| {
                    let row = |y| xs.clone().map(|x| self.at(channel, y, x)).sum::<f32>();
                    let sum: f32 = ys.clone().map(row).sum();
                    level(channel, sum / (xs.len() * ys.len()) as f32).round() as u8
                };
                tile.set(x, y, channels.map(mean));
            }
        }
        tile
    }

    /// Tints and outlines each object. If `layered`, each channel is one object's mask. Otherwise
    /// the values are object ids, and 0 is the background.
    pub fn overlay(&self, tile: &mut Canvas, layered: bool) {
        let (width, height) = (tile.width, tile.height);
        let object = |at: usize| {
            let x = (2 * (at % width) + 1) * self.width / (2 * width);
            let y = (2 * (at / width) + 1) * self.height / (2 * height);
            let mut values = (0..self.channels).map(|channel| self.at(channel, y, x));
            if layered {
                // 255 is what padding holds.
                return values.rposition(|value| value > 0.0 && value != 255.0);
            }
            let id = values.fold(0usize, |id, v| id.wrapping_mul(257).wrapping_add(v as usize));
            id.checked_sub(1)
        };
        let objects: Vec<_> = (0..width * height).map(object).collect();
        for (at, &own) in objects.iter().enumerate() {
            let Some(colour) = own.map(colour_of) else { continue };
            let (x, y) = (at % width, at / width);
            let beside = [(x > 0, -1), (x + 1 < width, 1)];
            let around = [(y > 0, -(width as isize)), (y + 1 < height, width as isize)];
            let differs = |(inside, step)| inside && objects[at.wrapping_add_signed(step)] != own;
            match beside.into_iter().chain(around).any(differs) {
                true => tile.set(x, y, colour),
                false => tile.tint(x, y, colour),
            }
        }
    }
}

/// Draws boxes that lie on a picture of `(height, width)`, with the names that they have.
pub(super) fn boxes(tile: &mut Canvas, size: (usize, usize), corners: &[f32], names: &[String]) {
    let (width, height) = (tile.width, tile.height);
    let x = |at: f32| ((at * width as f32 / size.1 as f32).round() as usize).min(width);
    let y = |at: f32| ((at * height as f32 / size.0 as f32).round() as usize).min(height);
    let scaled = corners.as_chunks().0.iter().map(|&[l, t, r, b]| [x(l), y(t), x(r), y(b)]);
    let shown = scaled.enumerate().filter(|(_, [l, t, r, b])| l < r && t < b);
    for (number, [left, top, right, bottom]) in shown.clone() {
        let (thick, colour) = (2.min(right - left).min(bottom - top), colour_of(number));
        tile.fill(left..right, top..top + thick, colour);
        tile.fill(left..right, bottom - thick..bottom, colour);
        tile.fill(left..left + thick, top..bottom, colour);
        tile.fill(right - thick..right, top..bottom, colour);
    }
    for (number, [left, top, ..]) in shown {
        if let Some(name) = names.get(number) {
            draw_label(tile, left, top.saturating_sub(font::HEIGHT), name, colour_of(number));
        }
    }
}

/// Draws the visible keypoints on a picture of `(height, width)`. An object has `each` of them,
/// which are dots in the colour of its box.
pub(super) fn keypoints(tile: &mut Canvas, size: (usize, usize), points: &[f32], each: usize) {
    let (height, width) = (size.0 as f32, size.1 as f32);
    for (at, &[x, y, visibility]) in points.as_chunks().0.iter().enumerate() {
        if visibility > 0.0 && (0.0..width).contains(&x) && (0.0..height).contains(&y) {
            let x = ((x + 0.5) * tile.width as f32 / width) as usize;
            let y = ((y + 0.5) * tile.height as f32 / height) as usize;
            for (reach, colour) in [(3, BLACK), (2, colour_of(at / each))] {
                let around = |at: usize| at.saturating_sub(reach)..at + reach + 1;
                tile.fill(around(x), around(y), colour);
            }
        }
    }
}

fn draw_label(tile: &mut Canvas, left: usize, top: usize, text: &str, colour: Colour) {
    let width = text_width(text) + 3;
    let left = left.min(tile.width.saturating_sub(width));
    tile.fill(left..left + width, top..top + font::HEIGHT, colour);
    tile.write(left + 2, top, text, BLACK);
}

/// The first channels of a clip, one under another, scaled to its peak.
pub(super) fn waveform(values: &[f32], channels: usize) -> Canvas {
    let (width, tracks) = (WAVEFORM_SIZE.0, channels.clamp(1, MAX_TRACKS));
    let height = WAVEFORM_SIZE.1 / tracks.min(2);
    let mut tile = Canvas::new(width, font::HEIGHT + height * tracks, PALE_GREY);
    let length = values.len() / channels.max(1);
    let finite = values.iter().filter(|value| value.is_finite());
    let peak = finite.fold(0f32, |peak, value| peak.max(value.abs()));
    for (track, samples) in values.chunks_exact(length.max(1)).take(tracks).enumerate() {
        let middle = font::HEIGHT + track * height + height / 2;
        let reach = height as f32 / 2.0 - 2.0;
        let y = |value: f32| {
            let share = (value / peak.max(MIN_PEAK)).clamp(-1.0, 1.0);
            (middle as f32 - share * reach).round() as usize
        };
        tile.fill(0..width, middle..middle + 1, LIGHT_GREY);
        for x in 0..width {
            // Each span takes in the next one's first sample, so that the line is unbroken.
            let span = &samples[x * length / width..((x + 1) * length / width + 1).min(length)];
            let (low, high) = min_and_max(span);
            tile.fill(x..x + 1, y(high)..y(low) + 1, BLUE);
        }
    }
    tile.write(3, 1, &format!("{channels} x {length} samples, peak {peak:.3}"), GREY);
    tile
}

/// The least and the greatest of the finite values.
pub(super) fn min_and_max(values: &[f32]) -> (f32, f32) {
    let finite = values.iter().filter(|value| value.is_finite());
    finite.fold((f32::MAX, f32::MIN), |(low, high), &value| (low.min(value), high.max(value)))
}
