//! The fax codings of T.4 and T.6.
//!
//! The code tables are the `fax` crate's. Its decoders lack two-dimensional Group 3 and rows
//! without end-of-line codes, both of which libtiff writes.

use std::convert::Infallible;

use fax::BitReader;
use fax::maps::{Mode, black, mode, white};

use super::page::{Page, tag};
use crate::sys::Scratch;
use crate::types::Result;

/// The zeros that an end-of-line code begins with.
const END_OF_LINE_ZEROS: u8 = 11;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Coding {
    /// One-dimensional rows, each of which begins on a byte.
    RunLengths,
    Group3,
    Group4,
}

/// Gives zeros beyond the end, which match no code.
struct Bits<'d> {
    data: &'d [u8],
    position: usize,
}

impl BitReader for Bits<'_> {
    type Error = Infallible;

    fn peek(&self, bits: u8) -> Option<u16> {
        let byte = |index: usize| self.data.get(self.position / 8 + index).copied().unwrap_or(0);
        let word = u32::from_be_bytes([0, byte(0), byte(1), byte(2)]) << (8 + self.position % 8);
        Some((u64::from(word) >> (32 - bits)) as u16)
    }

    fn consume(&mut self, bits: u8) -> Result<(), Infallible> {
        self.position += usize::from(bits);
        Ok(())
    }

    fn bits_to_byte_boundary(&self) -> u8 {
        (self.position.wrapping_neg() % 8) as u8
    }
}

impl Bits<'_> {
    fn bit(&mut self) -> Option<bool> {
        let byte = self.data.get(self.position / 8)?;
        self.position += 1;
        Some(byte >> (self.position.wrapping_neg() % 8) & 1 == 1)
    }

    /// Passes an end-of-line code and the zeros that pad it, if one is next.
    fn skip_end_of_line(&mut self) -> Option<()> {
        if self.peek(END_OF_LINE_ZEROS) == Some(0) {
            while !self.bit()? {}
        }
        Some(())
    }

    /// The length of a run: any make-up codes, and then a terminating one.
    fn run(&mut self, is_black: bool) -> Option<usize> {
        let mut total = 0;
        loop {
            let part = if is_black { black::decode(self)? } else { white::decode(self)? };
            total += usize::from(part);
            if part < 64 {
                return Some(total);
            }
        }
    }
}

/// The columns at which a row changes colour, in rising order. It begins white.
struct Changes<'a> {
    columns: &'a mut [u32],
    len: usize,
}

impl Changes<'_> {
    fn all(&self) -> &[u32] {
        &self.columns[..self.len]
    }

    /// `None` if `column` lies beyond the row's end. Two changes at one column cancel out.
    fn push(&mut self, column: usize) -> Option<()> {
        if column >= self.columns.len() {
            return (column == self.columns.len()).then_some(());
        }
        if self.all().last() == Some(&(column as u32)) {
            self.len -= 1;
        } else {
            self.columns[self.len] = column as u32;
            self.len += 1;
        }
        Some(())
    }

    fn is_black(&self) -> bool {
        self.len % 2 == 1
    }
}

pub(super) struct Decoder<'a> {
    coding: Coding,
    /// In Group 3, a bit before each row says whether it is coded against the row above.
    has_row_flags: bool,
    width: usize,
    above: Changes<'a>,
    row: Changes<'a>,
}

impl<'a> Decoder<'a> {
    pub fn new(page: &Page<'_>, coding: Coding, scratch: &'a Scratch) -> Result<Self> {
        let (width, has_row_flags) = (page.chunk_width, page.value(tag::T4_OPTIONS, 0)? & 1 == 1);
        let changes = || scratch.zeroed(width).map(|columns| Changes { columns, len: 0 });
        Ok(Self { coding, has_row_flags, width, above: changes()?, row: changes()? })
    }

    /// Fills `out` with rows of bits, in which a black run is ones.
    pub fn decode(&mut self, data: &[u8], out: &mut [u8]) -> Option<()> {
        let mut bits = Bits { data, position: 0 };
        self.row.len = 0;
        out.fill(0);
        for out in out.chunks_exact_mut(self.width.div_ceil(8)) {
            std::mem::swap(&mut self.above, &mut self.row);
            self.row.len = 0;
            match self.coding {
                Coding::RunLengths => {
                    bits.position = bits.position.next_multiple_of(8);
                    self.read_runs(&mut bits)?;
                }
                Coding::Group3 => {
                    bits.skip_end_of_line()?;
                    match self.has_row_flags && !bits.bit()? {
                        true => self.read_relative(&mut bits)?,
                        false => self.read_runs(&mut bits)?,
                    }
                }
                Coding::Group4 => self.read_relative(&mut bits)?,
            }
            for run in self.row.all().chunks(2) {
                let end = run.get(1).map_or(self.width, |&end| end as usize);
                (run[0] as usize..end).for_each(|x| out[x / 8] |= 0x80 >> (x % 8));
            }
        }
        (bits.position <= 8 * data.len()).then_some(())
    }

    fn read_runs(&mut self, bits: &mut Bits<'_>) -> Option<()> {
        let mut column = 0;
        while column < self.width {
            column += bits.run(self.row.is_black())?;
            self.row.push(column)?;
        }
        Some(())
    }

    /// Reads a row that is coded against the one above. The names are those of T.4, 4.2.1.3.
    fn read_relative(&mut self, bits: &mut Bits<'_>) -> Option<()> {
        let above = self.above.all();
        let change = |index: usize| above.get(index).map_or(self.width, |&column| column as usize);
        // `passed` counts the changes above that are not to the right of a0.
        let (mut a0, mut passed) = (0, 0);
        while a0 < self.width {
            let is_black = self.row.is_black();
            let b1 = passed + usize::from((passed % 2 == 1) != is_black);
            match mode::decode(bits)? {
                Mode::Pass => a0 = change(b1 + 1),
                Mode::Horizontal => {
                    for is_black in [is_black, !is_black] {
                        a0 += bits.run(is_black)?;
                        self.row.push(a0)?;
                    }
                }
                Mode::Vertical(shift) => {
                    a0 = change(b1).checked_add_signed(shift.into()).filter(|&a1| a1 >= a0)?;
                    self.row.push(a0)?;
                }
                Mode::Extension | Mode::EOF => return None,
            }
            passed += above[passed..].iter().take_while(|&&column| column as usize <= a0).count();
        }
        Some(())
    }
}
