//! An object's mask, drawn when it is read, and only in the region that is asked for.
//!
//! Polygons and RLEs both say where each column of pixels toggles on or off. Those toggles are
//! marked in a plane, which is then swept from the top down. The pixels match those of pycocotools.

use std::cell::RefCell;
use std::ops::Range;

use super::layout::{POLYGONS, RLE};
use crate::codec::pixels::picture::{Picture, Region, Sink};
use crate::codec::pixels::planes::{Extents, Planes, SLACK};
use crate::sys::Scratch;
use crate::types::{Error, Result};

/// The bit of a pixel that marks a toggle. The lowest bit is the mask.
const TOGGLE: u8 = 2;

/// The buffer in which all of an image's masks are drawn, one after another.
pub(super) struct Canvas<'a> {
    size: (u32, u32),
    buffer: RefCell<&'a mut [u8]>,
    scratch: &'a Scratch,
}

impl<'a> Canvas<'a> {
    pub fn new(size: (u32, u32), scratch: &'a Scratch) -> Self {
        Self { size, buffer: RefCell::default(), scratch }
    }
}

pub(super) struct Mask<'a> {
    segmentation: &'a [u32],
    canvas: &'a Canvas<'a>,
}

impl<'a> Mask<'a> {
    pub fn new(segmentation: &'a [u32], canvas: &'a Canvas<'a>) -> Result<Self> {
        let (height, width) = canvas.size;
        let cause = match *segmentation {
            [] | [POLYGONS, ..] => return Ok(Self { segmentation, canvas }),
            [RLE, own_height, own_width, ..] if (own_height, own_width) != canvas.size => {
                format!("its RLE is of {own_width}x{own_height}, but the image is {width}x{height}")
            }
            [RLE, _, _, ref lengths @ ..] => {
                let pixels: u64 = lengths.iter().copied().map(u64::from).sum();
                if pixels == u64::from(height) * u64::from(width) {
                    return Ok(Self { segmentation, canvas });
                }
                format!("its RLE has {pixels} pixels, but the image is {width}x{height}")
            }
            _ => "its segmentation is damaged".to_owned(),
        };
        Err(Error::data(cause))
    }
}

impl Picture for Mask<'_> {
    fn extents(&self) -> Extents {
        let (height, width) = self.canvas.size;
        Extents { channels: 1, height: height as usize, width: width as usize, depth: 1 }
    }

    fn read(&self, region: Region, sink: &mut Sink<'_>) -> Result<()> {
        let mut buffer = self.canvas.buffer.borrow_mut();
        let len = region.area() + region.width + SLACK;
        match buffer.get_mut(..len) {
            Some(buffer) => buffer.fill(0),
            None => *buffer = self.canvas.scratch.zeroed(len)?,
        }
        let (pixels, on) = buffer.split_at_mut(region.area());
        let mut plane = Plane { pixels, on, region, marked: None };
        match *self.segmentation {
            [RLE, height, _, ref lengths @ ..] => plane.draw_runs(lengths, height.into()),
            [POLYGONS, ref parts @ ..] => {
                let mut parts: &[i32] = bytemuck::cast_slice(parts);
                while let Some(&len) = parts.split_off_first() {
                    let coordinates = parts.split_off(..len as usize).unwrap_or_default();
                    plane.draw_polygon(coordinates.as_chunks().0);
                }
            }
            _ => {}
        }
        let extents = Extents { height: region.height, width: region.width, ..self.extents() };
        sink(0, Planes { data: [&buffer, &[], &[], &[]], stride: region.width, extents });
        Ok(())
    }
}

struct Plane<'p> {
    pixels: &'p mut [u8],
    /// Whether each column is on, during a sweep.
    on: &'p mut [u8],
    region: Region,
    /// The columns and the rows that hold toggles. The rows may reach one past the region.
    marked: Option<(Range<usize>, Range<usize>)>,
}

impl Plane<'_> {
    /// The region's columns, within `columns`.
    fn columns(&self, columns: Range<i64>) -> Range<i64> {
        let Region { x, width, .. } = self.region;
        columns.start.max(x as i64)..columns.end.min((x + width) as i64)
    }

    fn toggle(&mut self, column: i64, row: i64) {
        let Region { x, y, width, height, .. } = self.region;
        let (x, y) = (column as usize - x, (row - y as i64).clamp(0, height as i64) as usize);
        if y < height {
            self.pixels[y * width + x] ^= TOGGLE;
        }
        let with = |all: &Range<usize>, one: usize| all.start.min(one)..all.end.max(one + 1);
        let (xs, ys) = self.marked.get_or_insert((x..x, y..y));
        (*xs, *ys) = (with(xs, x), with(ys, y));
    }

    /// Adds what the toggles enclose to the mask. Every column has an even number of them.
    fn sweep(&mut self) {
        let Some((xs, ys)) = self.marked.take() else { return };
        let on = &mut self.on[xs.clone()];
        on.fill(0);
        for row in self.pixels.chunks_exact_mut(self.region.width).take(ys.end).skip(ys.start) {
            for (pixel, on) in row[xs.clone()].iter_mut().zip(&mut *on) {
                *on ^= *pixel / TOGGLE;
                *pixel = (*pixel | *on) & 1;
            }
        }
    }

    /// The runs go down one column after another, and begin with one of zeros.
    fn draw_runs(&mut self, lengths: &[u32], height: i64) {
        let mut end = 0;
        for &[zeros, ones] in lengths.as_chunks().0 {
            let start = end + i64::from(zeros);
            end = start + i64::from(ones);
            for column in self.columns(start / height..end / height + 1) {
                self.toggle(column, start - column * height);
                self.toggle(column, end - column * height);
            }
        }
        self.sweep();
    }

    /// The corners are in fifths of a pixel. Each edge is stepped along its longer axis, from its
    /// lower end, and toggles column c where it steps between x = 5c + 2 and 5c + 3.
    fn draw_polygon(&mut self, corners: &[[i32; 2]]) {
        let pixel = |fifths: i64| (fifths + 2).div_euclid(5);
        for (from, to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
            let (from, to) = (from.map(i64::from), to.map(i64::from));
            let long = usize::from((to[0] - from[0]).abs() < (to[1] - from[1]).abs());
            let (from, to) = if from[long] <= to[long] { (from, to) } else { (to, from) };
            let steps = to[long] - from[long];
            let slope = (to[1 - long] - from[1 - long]) as f64 / steps as f64;
            let across = |step: i64| (from[1 - long] as f64 + slope * step as f64 + 0.5) as i64;
            for column in self.columns(pixel(from[0].min(to[0]))..pixel(from[0].max(to[0]))) {
                let before = 5 * column + 2;
                let y = if long == 0 {
                    across(before - from[0]).min(across(before + 1 - from[0]))
                } else {
                    from[1] + last_step(steps, |step| (across(step) <= before) == (slope > 0.0))
                };
                self.toggle(column, pixel(y));
            }
        }
        self.sweep();
    }
}

/// The last of `0..steps` that `holds` for. It holds for the first, and once it fails, never again.
fn last_step(steps: i64, holds: impl Fn(i64) -> bool) -> i64 {
    let (mut good, mut bad) = (0i64, steps);
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        (good, bad) = if holds(middle) { (middle, bad) } else { (good, middle) };
    }
    good
}
