//! The clip that `decode_audio` gives: a file that is decoded, mixed and resampled on demand.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;

use super::DecodeAudio;
use super::clip::Clip;
use super::resample::BlockSizes;
use crate::Sample;
use crate::codec::audio::{self as codec, AudioInfo, Recording, Window};
use crate::sys::{Scratch, Simd};
use crate::types::{Array, Error, Result, Stage, Stopwatch};

pub(super) struct LazyClip<'a> {
    recording: &'a dyn Recording,
    op: &'a DecodeAudio,
    blocks: Option<BlockSizes>,
    channels: usize,
    whole: Cell<Option<Array<'a>>>,
    scratch: &'a Scratch,
    stopwatch: &'a Stopwatch,
    simd: Simd,
}

impl<'a> LazyClip<'a> {
    pub fn new(file: &'a [u8], op: &'a DecodeAudio, sample: &Sample<'a>) -> Result<Self> {
        let Sample { scratch, stopwatch, simd, .. } = *sample;
        stopwatch.enter(Stage::Decode);
        let recording = codec::open(file, scratch)?;
        let AudioInfo { rate, channels: stored, .. } = recording.info();
        let channels = op.channels.unwrap_or(stored);
        if channels != stored && channels.min(stored) > 1 {
            let cause = format!("the file's {stored} channels cannot be mixed into {channels}");
            return Err(Error::data(cause).remedy("Pass channels=1, or channels=None."));
        }
        let blocks = op.sample_rate.filter(|&to| to != rate).map(|to| BlockSizes::new(rate, to));
        let (blocks, whole) = (blocks.transpose()?, Cell::new(None));
        Ok(Self { recording, op, blocks, channels, whole, scratch, stopwatch, simd })
    }

    fn decoded(&self, start: usize, len: usize) -> Result<Array<'a>> {
        self.stopwatch.enter(Stage::Decode);
        let values = self.scratch.zeroed::<f32>(len.saturating_mul(self.channels))?;
        let wanted = start..start.saturating_add(len).min(self.length());
        let distinct = self.channels.min(self.recording.info().channels);
        if !wanted.is_empty() {
            self.fill(wanted, &mut values[..distinct * len], len)?;
        }
        (distinct..self.channels).for_each(|channel| values.copy_within(..len, channel * len));
        self.stopwatch.enter(Stage::Transform);
        Array::new(self.scratch.copy(&[self.channels, len])?, values)
    }

    /// Fills the start of each of `rows`, which are `stride` long.
    fn fill(&self, wanted: Range<usize>, rows: &mut [f32], stride: usize) -> Result<()> {
        let AudioInfo { channels, length, .. } = self.recording.info();
        let mixed = self.channels < channels;
        let needed = match self.blocks {
            Some(blocks) => blocks.needed(&wanted),
            None if mixed => wanted.start as isize..wanted.end as isize,
            None => {
                let window = &mut Window { range: wanted, values: rows, stride };
                return self.recording.decode(window, self.scratch, self.simd);
            }
        };
        let stored = self.scratch.zeroed::<f32>(needed.len().saturating_mul(channels))?;
        let range = needed.start.max(0) as usize..length.min(needed.end as usize);
        let values = &mut stored[needed.start.min(0).unsigned_abs()..];
        let window = &mut Window { range, values, stride: needed.len() };
        self.recording.decode(window, self.scratch, self.simd)?;
        if mixed {
            let (mean, others) = stored.split_at_mut(needed.len());
            for other in others.chunks_exact(needed.len()) {
                mean.iter_mut().zip(other).for_each(|(sum, value)| *sum += value);
            }
            mean.iter_mut().for_each(|sum| *sum /= channels as f32);
        }
        for (row, input) in rows.chunks_exact_mut(stride).zip(stored.chunks_exact(needed.len())) {
            let (row, resamplers) = (&mut row[..wanted.len()], &self.op.resamplers);
            match self.blocks {
                Some(blocks) => resamplers.run(blocks, input, wanted.start, row, self.scratch)?,
                None => row.copy_from_slice(input),
            }
        }
        Ok(())
    }
}

impl Clip for LazyClip<'_> {
    fn length(&self) -> usize {
        let length = self.recording.info().length;
        self.blocks.map_or(length, |blocks| blocks.length(length))
    }

    fn channels(&self) -> usize {
        self.channels
    }

    fn whole(&self) -> Result<Array<'_>> {
        let whole = self.whole.get().map_or_else(|| self.decoded(0, self.length()), Ok)?;
        self.whole.set(Some(whole));
        Ok(whole)
    }

    fn part(&self, start: usize, len: usize) -> Result<Array<'_>> {
        self.decoded(start, len)
    }

    fn check_channels(&self) -> Result<()> {
        let own = self.channels;
        let Some(inferred) = self.op.inferred_channels.filter(|&inferred| inferred != own) else {
            return Ok(());
        };
        let cause = format!("the number of channels is {own}, but {inferred} in the first clips");
        Err(Error::data(cause).remedy("Give decode_audio() a number of channels, such as 1."))
    }
}

impl fmt::Debug for LazyClip<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Clip([{}, {}])", self.channels, self.length())
    }
}
