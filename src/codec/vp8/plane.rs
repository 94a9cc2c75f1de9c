//! The samples of luma or of one chroma component, within the border that prediction sees.

use crate::sys::{OutOfMemory, Scratch};

/// Rows above the plane and columns to its left, which the filter loads with a macroblock.
const TOP: usize = 4;
const LEFT: usize = 16;
/// After the last row, so that rows can be read in whole vectors.
const SLACK: usize = 64;

pub struct Plane<'a> {
    pub samples: &'a mut [u8],
    pub stride: usize,
    pub width: usize,
}

impl<'a> Plane<'a> {
    /// Only the border is filled in.
    pub fn new(width: usize, height: usize, scratch: &'a Scratch) -> Result<Self, OutOfMemory> {
        let stride = LEFT + width;
        let samples = scratch.uncleared((TOP + height) * stride + SLACK)?;
        samples[..TOP * stride + LEFT].fill(127);
        samples[TOP * stride..].chunks_exact_mut(stride).for_each(|row| row[LEFT - 1] = 129);
        Ok(Self { samples, stride, width })
    }

    /// Where a sample is.
    #[inline(always)]
    pub fn offset(&self, x: usize, y: usize) -> usize {
        (TOP + y) * self.stride + LEFT + x
    }

    #[inline(always)]
    pub fn load<const N: usize>(&self, offset: usize) -> [u8; N] {
        self.samples[offset..offset + N].try_into().expect("it has that length")
    }

    #[inline(always)]
    pub fn store(&mut self, offset: usize, samples: &[u8]) {
        self.samples[offset..offset + samples.len()].copy_from_slice(samples);
    }
}
