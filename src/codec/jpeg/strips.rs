//! Turns blocks into strips of pixels, holding only a few MCU rows of samples.

use std::ops::Range;

use super::header::{ColorSpace, Frame, Header, div_rem};
use super::idct::{self, BlockRow, Quantiser};
use super::{Block, Request, Strip, color, upsample};
use crate::sys::{OutOfMemory, Scratch, Simd};

/// The most MCU rows that can be begun but not finished.
pub const MAX_OPEN_ROWS: usize = 8;
/// Room on both sides of a row, for a repeated edge sample and for whole vectors.
const MARGIN: usize = 64;

/// The MCUs that a rectangle needs.
#[derive(Clone)]
pub struct Window {
    pub columns: Range<usize>,
    pub rows: Range<usize>,
}

impl Window {
    /// The number of the MCU that follows its last.
    pub fn end_mcu(&self, frame: &Frame) -> usize {
        (self.rows.end - 1) * frame.columns + self.columns.end
    }
}

/// How a component's samples are stretched to pixels along one axis.
#[derive(Clone, Copy, Default)]
struct Axis {
    factor: usize,
    /// By the triangle filter, rather than by repeating.
    smooth: bool,
    /// The samples that the image has.
    len: usize,
}

/// One component's samples under the window, in a ring of rows.
#[derive(Default)]
struct Plane<'a> {
    samples: &'a mut [u8],
    stride: usize,
    /// The ring's height, which is a power of two, less one.
    row_mask: usize,
    /// The column of the sample that follows the margin.
    left: usize,
    /// The side of a block, in samples.
    side: usize,
    x: Axis,
    y: Axis,
    /// One row, stretched.
    line: &'a mut [u8],
}

impl Plane<'_> {
    /// Where the sample at `column` and `row` of the image is.
    fn offset(&self, column: usize, row: usize) -> usize {
        (row & self.row_mask) * self.stride + MARGIN + column - self.left
    }

    /// The pixels `xs` of row `y`, and at least 32 bytes more.
    #[inline(always)]
    fn pixels(&mut self, xs: &Range<usize>, y: usize, simd: Simd) -> &[u8] {
        if self.x.factor == 1 && self.y.factor == 1 {
            return &self.samples[self.offset(xs.start, y)..];
        }
        let ((column, phase), (row, _)) =
            (div_rem(xs.start, self.x.factor), div_rem(y, self.y.factor));
        let is_upper = y.is_multiple_of(2);
        let far_row = match self.y.smooth {
            false => row,
            true if is_upper => row.saturating_sub(1),
            true => (row + 1).min(self.y.len - 1),
        };
        let (near, far) = (self.offset(column, row), self.offset(column, far_row));
        let (samples, len) = (&*self.samples, phase + xs.len());
        if self.x.smooth {
            let biases = if self.y.smooth { upsample::BOTH_WAYS } else { upsample::ACROSS_ONLY };
            let (near, far) = (&samples[near - 1..], &samples[far - 1..]);
            upsample::across(near, far, biases, self.line, len, simd);
        } else if self.y.smooth {
            upsample::down(&samples[near..], &samples[far..], is_upper, &mut self.line[..len]);
        } else {
            upsample::repeat(&samples[near..], self.x.factor, &mut self.line[..len]);
        }
        &self.line[phase..]
    }

    /// Puts a copy of the image's first and last sample of `row` beside them.
    fn repeat_edges(&mut self, row: usize, has_right_edge: bool) {
        if self.left == 0 {
            let first = self.offset(0, row);
            self.samples[first - 1] = self.samples[first];
        }
        if has_right_edge {
            let last = self.offset(self.x.len - 1, row);
            self.samples[last + 1] = self.samples[last];
        }
    }
}

pub struct StripBuilder<'a> {
    frame: &'a Frame,
    color_space: ColorSpace,
    planes: [Plane<'a>; 4],
    quantisers: &'a mut [Quantiser],
    xs: Range<usize>,
    ys: Range<usize>,
    window: Window,
    mcu_height: usize,
    open_rows: usize,
    /// 1 if the last row of pixels in an MCU row needs samples from the next one.
    lag: usize,
    /// The first row of pixels that the sink has not had.
    next_y: usize,
    strip: [&'a mut [u8]; 4],
    stride: usize,
    simd: Simd,
    sink: &'a mut dyn FnMut(Strip<'_>),
}

impl<'a> StripBuilder<'a> {
    pub fn new(
        header: &'a Header<'a>,
        request: &Request<'_>,
        scratch: &'a Scratch,
        sink: &'a mut dyn FnMut(Strip<'_>),
    ) -> Result<Self, OutOfMemory> {
        let frame = &header.frame;
        assert!(matches!(request.reduction, 1 | 2 | 4 | 8), "the reduction is 1, 2, 4 or 8");
        let reduction = request.reduction as usize;
        let (width, height) = (frame.width.div_ceil(reduction), frame.height.div_ceil(reduction));
        let span = |start: u32, len: u32| start as usize..start as usize + len as usize;
        let (xs, ys) = (span(request.x, request.width), span(request.y, request.height));
        let is_inside = !xs.is_empty() && !ys.is_empty() && xs.end <= width && ys.end <= height;
        assert!(is_inside, "the rectangle is inside the image, and not empty");

        let mut planes: [Plane<'a>; 4] = Default::default();
        for (plane, component) in planes.iter_mut().zip(frame.components()) {
            let (mut side, mut across, mut down) =
                (8 / reduction, frame.across / component.across, frame.down / component.down);
            // Reducing a coarse component less is better than reducing and then stretching it.
            while side < 8 && across % 2 == 0 && down % 2 == 0 {
                (side, across, down) = (side * 2, across / 2, down / 2);
            }
            let (columns, rows) = (width.div_ceil(across), height.div_ceil(down));
            // These are the cases in which Pillow filters.
            let smooth =
                reduction < 8 && down <= 2 && (across == 1 || (across == 2 && columns > 2));
            plane.side = side;
            plane.x = Axis { factor: across, smooth: smooth && across == 2, len: columns };
            plane.y = Axis { factor: down, smooth: smooth && down == 2, len: rows };
        }

        let (mcu_width, mcu_height) = (frame.across * 8 / reduction, frame.down * 8 / reduction);
        let reach = usize::from(planes.iter().any(|plane| plane.x.smooth));
        let lag = usize::from(planes.iter().any(|plane| plane.y.smooth));
        let mcus = |pixels: &Range<usize>, reach: usize, len: usize, mcu: usize| {
            pixels.start.saturating_sub(reach) / mcu..(pixels.end + reach).min(len).div_ceil(mcu)
        };
        let window = Window {
            columns: mcus(&xs, reach, width, mcu_width),
            rows: mcus(&ys, lag, height, mcu_height),
        };

        // A wide row has work for all cursors, so fewer rows need be open.
        let ring = if window.columns.len() * frame.blocks > 512 { 4 } else { MAX_OPEN_ROWS };
        let stride = xs.len().next_multiple_of(32);
        let mut strip: [&mut [u8]; 4] = Default::default();
        for ((plane, strip), component) in planes.iter_mut().zip(&mut strip).zip(frame.components())
        {
            let rows =
                (ring.min(window.rows.len()) * component.down * plane.side).next_power_of_two();
            plane.row_mask = rows - 1;
            plane.left = window.columns.start * component.across * plane.side;
            plane.stride =
                (window.columns.len() * component.across * plane.side + 2).next_multiple_of(32);
            plane.samples = scratch.uncleared(rows * plane.stride + 2 * MARGIN)?;
            if header.color_space != ColorSpace::Gray {
                plane.line = scratch.zeroed(stride + MARGIN)?;
                *strip = scratch.zeroed((mcu_height + lag) * stride + MARGIN)?;
            }
        }
        Ok(Self {
            frame,
            color_space: header.color_space,
            planes,
            quantisers: scratch.zeroed(frame.components().len())?,
            next_y: ys.start,
            xs,
            ys,
            window,
            mcu_height,
            open_rows: ring - lag,
            lag,
            strip,
            stride,
            simd: request.simd,
            sink,
        })
    }

    pub fn window(&self) -> &Window {
        &self.window
    }

    /// How many rows may be added, counting from the first that is not finished.
    pub fn open_rows(&self) -> usize {
        self.open_rows
    }

    pub fn set_quantiser(&mut self, component: usize, zigzag: &[u16; 64]) {
        self.quantisers[component] = Quantiser::new(zigzag);
    }

    /// Takes the `blocks` of some MCUs of the window, from `column` of `row` on.
    pub fn add_blocks(&mut self, row: usize, column: usize, blocks: &[Block]) {
        let mcus = blocks.len() / self.frame.blocks;
        let components = self.frame.components().iter().zip(&*self.quantisers);
        for (plane, (component, quantiser)) in self.planes.iter_mut().zip(components) {
            for y in 0..component.down {
                let blocks = BlockRow {
                    blocks: &blocks[component.first_block + y * component.across..],
                    per_mcu: component.across,
                    mcu_len: self.frame.blocks,
                    count: mcus * component.across,
                };
                let side = plane.side;
                let (left, top) = (column * component.across, row * component.down + y);
                let offset = plane.offset(left * side, top * side);
                let to = &mut plane.samples[offset..];
                idct::transform(blocks, quantiser, side, to, plane.stride, self.simd);
            }
        }
    }

    /// Hands the sink what pixels are known once `row`, and all above it, have been added.
    pub fn finish_row(&mut self, row: usize) {
        let has_right_edge = self.window.columns.end == self.frame.columns;
        for plane in self.planes.iter_mut().filter(|plane| plane.x.smooth) {
            let rows = self.mcu_height / plane.y.factor;
            (row * rows..(row + 1) * rows).for_each(|row| plane.repeat_edges(row, has_right_edge));
        }
        let lag = if row + 1 < self.window.rows.end { self.lag } else { 0 };
        let ys = self.next_y..self.ys.end.min((row + 1) * self.mcu_height - lag);
        if ys.is_empty() {
            return;
        }
        self.next_y = ys.end;
        let (first_row, rows) = (ys.start - self.ys.start, ys.len());
        if self.color_space == ColorSpace::Gray {
            let plane = &self.planes[0];
            let planes = [&plane.samples[plane.offset(self.xs.start, ys.start)..], &[], &[], &[]];
            return (self.sink)(Strip { first_row, rows, stride: plane.stride, planes });
        }
        for (i, y) in ys.enumerate() {
            self.convert(y, i * self.stride);
        }
        let planes = self.strip.each_ref().map(|plane| &**plane);
        (self.sink)(Strip { first_row, rows, stride: self.stride, planes });
    }

    /// Writes row `y` of the image to the strip, at `offset`.
    fn convert(&mut self, y: usize, offset: usize) {
        let (xs, simd, len) = (&self.xs, self.simd, self.stride);
        let ([a, b, c, black], [red, green, blue, ink]) = (&mut self.planes, &mut self.strip);
        let from = [
            &a.pixels(xs, y, simd)[..len],
            &b.pixels(xs, y, simd)[..len],
            &c.pixels(xs, y, simd)[..len],
        ];
        let to =
            [&mut red[offset..][..len], &mut green[offset..][..len], &mut blue[offset..][..len]];
        // Four components are stored inverted. In YCCK the first three are inverted twice.
        match self.color_space {
            ColorSpace::YCbCr | ColorSpace::Ycck => color::to_rgb(from, to, simd),
            ColorSpace::Cmyk => {
                from.into_iter().zip(to).for_each(|(from, to)| color::invert(from, to))
            }
            ColorSpace::Rgb | ColorSpace::Gray => {
                from.into_iter().zip(to).for_each(|(from, to)| to.copy_from_slice(from))
            }
        }
        if !ink.is_empty() {
            color::invert(black.pixels(xs, y, simd), &mut ink[offset..][..len]);
        }
    }
}
