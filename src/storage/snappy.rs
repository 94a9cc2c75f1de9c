//! A raw Snappy block as a stream. Libraries hold all of a block, twice, and here one is a shard.

use std::io::{self, BufRead, Read};

/// Compressors look back 64 KiB at most, though the format allows more.
const WINDOW: usize = 64 << 10;

pub(super) struct Snappy<R> {
    input: R,
    /// The latest output, of which the first `taken` bytes have been read.
    output: Vec<u8>,
    taken: usize,
    /// The bytes of the block, and of the current literal, that are not yet in `output`.
    left: u64,
    literal: u64,
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is not valid Snappy")
}

impl<R: BufRead> Snappy<R> {
    pub fn new(input: R) -> io::Result<Self> {
        let mut block = Self { input, output: Vec::new(), taken: 0, left: 0, literal: 0 };
        for shift in (0..35).step_by(7) {
            let byte = block.number(1)?;
            block.left |= (byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(block);
            }
        }
        Err(damaged())
    }

    fn number(&mut self, bytes: usize) -> io::Result<u64> {
        let mut word = [0; 8];
        self.input.read_exact(&mut word[..bytes])?;
        Ok(u64::from_le_bytes(word))
    }

    /// Decodes one element, or a piece of a long literal.
    fn step(&mut self) -> io::Result<()> {
        let start = self.output.len();
        if self.literal > 0 {
            self.output.resize(start + self.literal.min(WINDOW as u64) as usize, 0);
            self.input.read_exact(&mut self.output[start..])?;
            self.literal -= (self.output.len() - start) as u64;
        } else {
            let tag = self.number(1)?;
            let (len, back) = match (tag & 3, tag >> 2) {
                (0, len) => {
                    self.literal = 1 + if len < 60 { len } else { self.number(len as usize - 59)? };
                    return if self.literal > self.left { Err(damaged()) } else { Ok(()) };
                }
                (1, rest) => (4 + (rest & 7), rest >> 3 << 8 | self.number(1)?),
                (kind, len) => (len + 1, self.number(2 * kind as usize - 2)?),
            };
            let from = start.checked_sub(back as usize).filter(|_| back > 0).ok_or_else(damaged)?;
            // A copy may overlap itself, which repeats its bytes.
            while let wanted @ 1.. = start + len as usize - self.output.len() {
                self.output.extend_from_within(from..(from + wanted).min(self.output.len()));
            }
        }
        let made = (self.output.len() - start) as u64;
        self.left = self.left.checked_sub(made).ok_or_else(damaged)?;
        Ok(())
    }
}

impl<R: BufRead> Read for Snappy<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.taken == self.output.len() {
            self.output.drain(..self.taken.saturating_sub(WINDOW));
            self.taken = self.output.len();
            while self.left > 0 && self.output.len() < 4 * WINDOW {
                self.step()?;
            }
        }
        let read = (&self.output[self.taken..]).read(bytes)?;
        self.taken += read;
        Ok(read)
    }
}
