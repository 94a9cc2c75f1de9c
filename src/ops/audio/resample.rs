//! A change of sample rate, through rubato's FFT resampler.
//!
//! It works in blocks, and a block of output depends on the same block of input and the one before.
//! Blocks are always aligned to the clip's start, so a crop has the same values as the whole clip.

use std::ops::Range;
use std::sync::Mutex;

use rubato::audioadapter_buffers::direct::SequentialSlice;
use rubato::{Fft, FixedSync, Resampler};

use super::lowest_terms;
use crate::sys::{HeapReservation, Scratch};
use crate::types::{Error, ErrorKind, Result, lock};

/// The rates that can be changed from and to.
pub(super) const RATES: std::ops::RangeInclusive<u32> = 100..=1_000_000;
/// The fewest samples in a block at the lower rate. It is also the filter's length, which sets how
/// steep its cut-off is.
const MIN_BLOCK: usize = 512;
/// The most that rubato puts on the heap for each sample of a block.
const HEAP_PER_SAMPLE: usize = 256;
/// The most heap in idle resamplers.
const MAX_IDLE_HEAP: usize = 64 << 20;

/// The samples in a block of input and of output, for one pair of rates.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct BlockSizes {
    input: usize,
    output: usize,
}

impl BlockSizes {
    pub fn new(from: u32, to: u32) -> Result<Self> {
        if !RATES.contains(&from) {
            return Err(Error::data(format!("the file's rate of {from} Hz cannot be resampled")));
        }
        let (input, output) = lowest_terms(from as usize, to as usize);
        // The output lags by half a block, which must be whole samples at both rates.
        let times = MIN_BLOCK.div_ceil(input.min(output)).next_power_of_two().max(2);
        Ok(Self { input: input * times, output: output * times })
    }

    /// The length after resampling.
    pub fn length(self, length: usize) -> usize {
        (length as u128 * self.output as u128).div_ceil(self.input as u128) as usize
    }

    /// The input that a range of output needs. It may begin before the clip, and end after it.
    pub fn needed(self, wanted: &Range<usize>) -> Range<isize> {
        let [start, end] = [wanted.start, wanted.end].map(|at| at + self.output / 2);
        let blocks = [(start / self.output) as isize - 1, end.div_ceil(self.output) as isize];
        blocks[0] * self.input as isize..blocks[1] * self.input as isize
    }

    fn heap(self) -> usize {
        HEAP_PER_SAMPLE * (self.input + self.output)
    }
}

/// The resamplers that no thread is using. Making one costs about as much as a clip.
#[derive(Debug, Default)]
pub(super) struct Resamplers(Mutex<Vec<(Fft<f32>, HeapReservation)>>);

impl Resamplers {
    /// Fills `output`, which begins at sample `start`, from the input of [`BlockSizes::needed`].
    pub fn run(
        &self,
        blocks: BlockSizes,
        input: &[f32],
        start: usize,
        mut output: &mut [f32],
        scratch: &Scratch,
    ) -> Result<()> {
        let (mut fft, heap) = self.take(blocks, scratch)?;
        let block = scratch.zeroed(blocks.output)?;
        // The first block only sets the overlap, whatever the last clip left there.
        let mut unwanted = blocks.output + (start + blocks.output / 2) % blocks.output;
        for input in input.chunks_exact(blocks.input) {
            let from = SequentialSlice::new(input, 1, blocks.input).map_err(bug)?;
            let mut to = SequentialSlice::new_mut(block, 1, blocks.output).map_err(bug)?;
            fft.process_into_buffer(&from, &mut to, None).map_err(bug)?;
            let made = &block[unwanted.min(blocks.output)..];
            let (filled, rest) = output.split_at_mut(made.len().min(output.len()));
            filled.copy_from_slice(&made[..filled.len()]);
            (output, unwanted) = (rest, unwanted.saturating_sub(blocks.output));
        }
        let mut idle = lock(&self.0);
        idle.push((fft, heap));
        while idle.iter().map(|(fft, _)| blocks_of(fft).heap()).sum::<usize>() > MAX_IDLE_HEAP {
            idle.remove(0);
        }
        Ok(())
    }

    fn take(&self, blocks: BlockSizes, scratch: &Scratch) -> Result<(Fft<f32>, HeapReservation)> {
        let mut idle = lock(&self.0);
        if let Some(found) = idle.iter().rposition(|(fft, _)| blocks_of(fft) == blocks) {
            return Ok(idle.remove(found));
        }
        drop(idle);
        let heap = scratch.reserve(blocks.heap()).or_else(|_| {
            lock(&self.0).clear();
            scratch.reserve(blocks.heap())
        })?;
        let fft = Fft::new(blocks.input, blocks.output, blocks.input, 1, FixedSync::Both);
        Ok((fft.map_err(bug)?, heap))
    }
}

fn blocks_of(fft: &Fft<f32>) -> BlockSizes {
    BlockSizes { input: fft.fft_size_in(), output: fft.fft_size_out() }
}

fn bug(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Bug, format!("the resampler failed: {why}"))
}
