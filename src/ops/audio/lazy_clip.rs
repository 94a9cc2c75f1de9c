//! The clip that `decode_audio` gives: a file that is decoded, mixed and resampled on demand.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;

use super::DecodeAudio;
use super::clip::Clip;
use super::resample::BlockSizes;
use crate::codec::audio::{self as codec, AudioInfo, FileBytes, Recording, Window};
use crate::sys::{Scratch, Simd};
use crate::types::{Array, Error, Result, Stage, Stopwatch};
use crate::{Sample, Value};

pub(super) struct LazyClip<'a> {
    file: FileBytes<'a>,
    recording: &'a dyn Recording,
    /// The samples that it stands for, among those of the whole recording once it is resampled.
    segment: Range<usize>,
    op: &'a DecodeAudio,
    blocks: Option<BlockSizes>,
    channels: usize,
    whole: Cell<Option<Array<'a>>>,
    scratch: &'a Scratch,
    stopwatch: &'a Stopwatch,
    simd: Simd,
    /// The step that made it, which its errors name.
    step: usize,
}

/// Opens the file in the input of `op`.
pub(super) fn open<'a>(
    input: Value<'a>,
    op: &DecodeAudio,
    scratch: &'a Scratch,
) -> Result<(FileBytes<'a>, &'a dyn Recording)> {
    let file = match input {
        Value::Parts(&[Value::File(file), ..]) | Value::File(file) => FileBytes::stored(file),
        Value::Parts(&[bytes, ..]) | bytes => FileBytes::Held(bytes.as_bytes()?),
    };
    let recording = match file {
        FileBytes::Held(bytes) if !op.segment().is_given() => codec::open(bytes, scratch),
        _ => file.while_open(|| codec::open_partly(file, scratch)),
    };
    Ok((file, recording?))
}

impl<'a> LazyClip<'a> {
    /// `input` is that of `op`.
    pub fn new(input: Value<'a>, op: &'a DecodeAudio, sample: &Sample<'a>) -> Result<Self> {
        let Sample { scratch, stopwatch, simd, step, .. } = *sample;
        stopwatch.enter(Stage::Decode);
        let (file, recording) = open(input, op, scratch)?;
        let AudioInfo { rate, channels: stored, length } = recording.info();
        if let Some(expected) = op.expected_rate.filter(|&expected| expected != rate) {
            let cause = format!("the file's rate is {rate} Hz, but a later op takes {expected} Hz");
            let remedy = format!("Resample it, with decode_audio(sample_rate={expected}).");
            return Err(Error::data(cause).remedy(remedy));
        }
        let channels = op.channels.unwrap_or(stored);
        if channels != stored && channels.min(stored) > 1 {
            let cause = format!("the file's {stored} channels cannot be mixed into {channels}");
            return Err(Error::data(cause).remedy("Pass channels=1, or channels=None."));
        }
        let blocks = op.sample_rate.filter(|&to| to != rate).map(|to| BlockSizes::new(rate, to));
        let (blocks, whole) = (blocks.transpose()?, Cell::new(None));
        let length = blocks.map_or(length, |blocks| blocks.length(length));
        let segment = op.segment().samples(input, op.sample_rate.unwrap_or(rate), length)?;
        Ok(Self {
            file,
            recording,
            segment,
            op,
            blocks,
            channels,
            whole,
            scratch,
            stopwatch,
            simd,
            step,
        })
    }

    fn decoded(&self, start: usize, len: usize) -> Result<Array<'a>> {
        self.stopwatch.enter(Stage::Decode);
        let values = self.scratch.zeroed::<f32>(len.saturating_mul(self.channels))?;
        let start = start.saturating_add(self.segment.start);
        let wanted = start..start.saturating_add(len).min(self.segment.end);
        let distinct = self.channels.min(self.recording.info().channels);
        if !wanted.is_empty() {
            let filled =
                self.file.while_open(|| self.fill(wanted, &mut values[..distinct * len], len));
            filled.map_err(|error| error.in_step(self.step))?;
        }
        (distinct..self.channels).for_each(|channel| values.copy_within(..len, channel * len));
        self.stopwatch.enter(Stage::Transform);
        Array::new(self.scratch.copy(&[self.channels, len])?, values)
    }

    /// Those of the file's own samples that exist.
    fn inside(&self, samples: &Range<isize>) -> Range<usize> {
        samples.start.max(0) as usize..self.recording.info().length.min(samples.end as usize)
    }

    /// Fills the start of each of `rows`, which are `stride` long.
    fn fill(&self, wanted: Range<usize>, rows: &mut [f32], stride: usize) -> Result<()> {
        let channels = self.recording.info().channels;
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
        let range = self.inside(&needed);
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
        self.segment.len()
    }

    fn channels(&self) -> usize {
        self.channels
    }

    fn rate(&self) -> u32 {
        self.op.sample_rate.unwrap_or(self.recording.info().rate)
    }

    fn whole(&self) -> Result<Array<'_>> {
        let whole = self.whole.get().map_or_else(|| self.decoded(0, self.length()), Ok)?;
        self.whole.set(Some(whole));
        Ok(whole)
    }

    fn part(&self, start: usize, len: usize) -> Result<Array<'_>> {
        self.decoded(start, len)
    }

    fn read_ahead(&self) -> Result<()> {
        if !self.op.segment().is_given() || self.segment.is_empty() {
            return Ok(());
        }
        let resampled = |blocks: BlockSizes| self.inside(&blocks.needed(&self.segment));
        let samples = self.blocks.map_or(self.segment.clone(), resampled);
        self.file.while_open(|| self.recording.read_ahead(samples))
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
