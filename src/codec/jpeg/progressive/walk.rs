//! Takes a pass through a scan: into the units under the window, and past the others.

use std::ops::Range;

use super::super::header::{Frame, Scan};
use super::super::segments::{EOI, next_marker, restart_marker};
use super::super::strips::Window;
use super::super::unstuff::unstuff;
use super::super::{Block, Error};
use super::checkpoints::{Point, ScanPoints};
use super::pass::Pass;
use super::symbols::Reader;
use crate::sys::Simd;

/// A scan's units, and where those under the window are kept.
pub struct Grid {
    columns: usize,
    rows: usize,
    kept_columns: Range<usize>,
    kept_rows: Range<usize>,
    /// The units in one of the frame's MCUs, and the place of the first among its blocks.
    across: usize,
    down: usize,
    first_block: usize,
    /// The blocks of one MCU, and of a row of the window.
    mcu_len: usize,
    row_len: usize,
}

impl Grid {
    pub fn new(frame: &Frame, scan: &Scan, window: &Window) -> Self {
        let ((columns, rows), across, down, first_block) = match scan.parts() {
            [part] => {
                let component = &frame.components()[part.component];
                (frame.grid(component), component.across, component.down, component.first_block)
            }
            _ => ((frame.columns, frame.rows), 1, 1, 0),
        };
        Self {
            columns,
            rows,
            kept_columns: window.columns.start * across..columns.min(window.columns.end * across),
            kept_rows: window.rows.start * down..rows.min(window.rows.end * down),
            across,
            down,
            first_block,
            mcu_len: frame.blocks,
            row_len: window.columns.len() * frame.blocks,
        }
    }

    pub fn units(&self) -> usize {
        self.columns * self.rows
    }

    /// Where the kept units of `row` go.
    fn target<'b>(&self, row: usize, blocks: &'b mut [Block]) -> Row<'b> {
        let row = row - self.kept_rows.start;
        let at = row / self.down * self.row_len + self.first_block + row % self.down * self.across;
        Row { blocks, at, phase: 0, across: self.across, mcu_len: self.mcu_len }
    }
}

/// Where units go, one after the other.
trait Target {
    fn next(&mut self) -> Option<&mut [Block]>;
}

struct Nowhere;

impl Target for Nowhere {
    #[inline(always)]
    fn next(&mut self) -> Option<&mut [Block]> {
        None
    }
}

/// The places of a row of units among the window's blocks, which lie MCU after MCU.
struct Row<'b> {
    blocks: &'b mut [Block],
    at: usize,
    phase: usize,
    across: usize,
    mcu_len: usize,
}

impl Target for Row<'_> {
    #[inline(always)]
    fn next(&mut self) -> Option<&mut [Block]> {
        let at = self.at + self.phase;
        self.phase += 1;
        if self.phase == self.across {
            (self.at, self.phase) = (self.at + self.mcu_len, 0);
        }
        Some(&mut self.blocks[at..])
    }
}

/// What a walk may leave out, or notes for later ones.
pub enum Shortcuts<'s, 'c> {
    /// It reads all, which finds any damage.
    None,
    /// It reads all, and fills in a point after each so many units.
    Record(usize, &'s mut [Point]),
    /// It stops after the window.
    Stop,
    /// It also jumps to the point before each row of the window.
    Jump(ScanPoints<'s, 'c>),
}

pub struct Walk<'w, 'f> {
    /// The file after the current restart interval.
    rest: &'w mut &'f [u8],
    /// That interval without its stuffing, in `len` bytes, and then eight zeros.
    buffer: &'w mut [u8],
    len: usize,
    /// The bits in the intervals before it, and their number.
    earlier_bits: usize,
    earlier_intervals: usize,
    /// The units in an interval, and the first of the next one.
    interval: usize,
    restart_at: usize,
    /// The next unit, and the reader's state before it.
    unit: usize,
    bit: usize,
    eob_run: u32,
    /// The next unit whose point is wanted.
    record_at: usize,
    cut: Error,
    simd: Simd,
}

impl<'w, 'f> Walk<'w, 'f> {
    pub fn new(
        rest: &'w mut &'f [u8],
        buffer: &'w mut [u8],
        restart_interval: usize,
        cut: Error,
        simd: Simd,
    ) -> Self {
        let interval = if restart_interval == 0 { usize::MAX } else { restart_interval };
        let mut walk = Self {
            rest,
            buffer,
            len: 0,
            earlier_bits: 0,
            earlier_intervals: 0,
            interval,
            restart_at: interval,
            unit: 0,
            bit: 0,
            eob_run: 0,
            record_at: usize::MAX,
            cut,
            simd,
        };
        walk.load_interval();
        walk
    }

    fn load_interval(&mut self) {
        self.earlier_bits += 8 * self.len;
        self.len = unstuff(self.rest, self.buffer, self.simd);
        self.buffer[self.len..][..8].fill(0);
        (self.bit, self.eob_run) = (0, 0);
    }

    fn restart(&mut self) -> Result<(), Error> {
        match next_marker(self.rest) {
            None | Some(EOI) => return Err(self.cut),
            Some(marker) if marker == restart_marker(self.earlier_intervals) => {}
            Some(_) => return Err(Error::Damaged("a restart marker is missing")),
        }
        self.earlier_intervals += 1;
        self.restart_at += self.interval;
        self.load_interval();
        Ok(())
    }

    fn jump(&mut self, unit: usize, point: Point) -> Result<(), Error> {
        while self.restart_at <= unit {
            self.restart()?;
        }
        let bit = (point.bit as usize).saturating_sub(self.earlier_bits);
        (self.unit, self.bit, self.eob_run) = (unit, bit, point.eob_run);
        Ok(())
    }

    /// Reads the scan. `blocks` are those of the window's MCUs.
    pub fn run(
        &mut self,
        mut pass: impl Pass,
        grid: &Grid,
        blocks: &mut [Block],
        mut shortcuts: Shortcuts<'_, '_>,
    ) -> Result<(), Error> {
        if let Shortcuts::Record(spacing, _) = shortcuts {
            self.record_at = spacing;
        }
        for row in grid.kept_rows.clone() {
            let start = row * grid.columns + grid.kept_columns.start;
            if let Shortcuts::Jump(points) = &mut shortcuts
                && let (unit, point) = points.last_up_to(start)
                && unit > self.unit
            {
                self.jump(unit, point)?;
            }
            self.skip(&mut pass, start, &mut shortcuts)?;
            let (end, target) = (start + grid.kept_columns.len(), grid.target(row, blocks));
            self.simd.vectorised(
                #[inline(always)]
                || self.advance(&mut pass, end, target, &mut shortcuts),
            )?;
        }
        match shortcuts {
            Shortcuts::None | Shortcuts::Record(..) => {
                self.skip(&mut pass, grid.units(), &mut shortcuts)?;
            }
            Shortcuts::Stop => {}
            Shortcuts::Jump(points) => points.finish(),
        }
        Ok(())
    }

    fn skip(
        &mut self,
        pass: &mut impl Pass,
        end: usize,
        shortcuts: &mut Shortcuts<'_, '_>,
    ) -> Result<(), Error> {
        self.simd.vectorised(
            #[inline(always)]
            || self.advance(pass, end, Nowhere, shortcuts),
        )
    }

    /// Reads the units before `end`.
    #[inline(always)]
    fn advance(
        &mut self,
        pass: &mut impl Pass,
        end: usize,
        mut target: impl Target,
        shortcuts: &mut Shortcuts<'_, '_>,
    ) -> Result<(), Error> {
        while self.unit < end {
            if self.unit == self.restart_at {
                self.restart()?;
                pass.restart();
            }
            if self.unit == self.record_at
                && let Shortcuts::Record(spacing, points) = shortcuts
            {
                if let Some(point) = points.split_off_first_mut() {
                    let bit = (self.earlier_bits + self.bit) as u32;
                    *point = Point { bit, eob_run: self.eob_run };
                }
                self.record_at += *spacing;
            }
            let stop = end.min(self.restart_at).min(self.record_at);
            let bytes = &self.buffer[..self.len + 8];
            let mut reader = Reader { bytes, bit: self.bit, eob_run: self.eob_run };
            let mut unit = self.unit;
            while unit < stop && pass.read(&mut reader, unit, target.next()).is_some() {
                unit += 1;
            }
            (self.unit, self.bit, self.eob_run) = (unit, reader.bit, reader.eob_run);
            if unit < stop || self.bit > 8 * self.len {
                return Err(self.explain());
            }
        }
        Ok(())
    }

    /// Why the reader has met an undefined code, or passed the end of the interval.
    #[cold]
    fn explain(&mut self) -> Error {
        // What seems an undefined code may be the beginning of a defined one.
        if self.bit + 16 <= 8 * self.len {
            return Error::NO_SUCH_CODE;
        }
        match next_marker(self.rest) {
            None | Some(EOI) => self.cut,
            Some(_) => Error::Damaged("a marker interrupts its data"),
        }
    }
}
