//! Audio files, told apart by content. Each is checked when it is opened, and decoded by the part.

mod aiff;
mod au;
mod caf;
mod codecs;
mod flac;
mod list;
mod matroska;
mod mp3;
mod mp4;
mod ogg;
mod sizes;
mod sphere;
mod tags;
mod unsupported;
mod wav;

use std::fmt::Display;
use std::ops::Range;

use crate::sys::{Scratch, Simd};
use crate::types::{Error, ErrorKind, Result, catch_panic};

/// The most that a WAV file can have.
pub(crate) const MOST_CHANNELS: usize = 65535;

/// What a file holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub rate: u32,
    pub channels: usize,
    /// The samples in each channel. The file has been seen to be long enough for them.
    pub length: usize,
}

/// An opened file.
pub(crate) trait Recording {
    fn extent(&self) -> Extent;

    /// Fills the window, which lies inside the recording. A sample's value never depends on it.
    fn decode(&self, window: &mut Window<'_>, scratch: &Scratch, simd: Simd) -> Result<()>;
}

/// Room for a range of each channel's samples.
pub(crate) struct Window<'w> {
    pub range: Range<usize>,
    pub values: &'w mut [f32],
    /// How far apart the channels begin in `values`.
    pub stride: usize,
}

impl Window<'_> {
    /// For a block of `len` samples from `first` on: those of them that are wanted, and their room.
    fn share(&mut self, channel: usize, first: i64, len: usize) -> (Range<usize>, &mut [f32]) {
        let (start, end) = (self.range.start as i64, self.range.end as i64);
        let (from, to) = (start.max(first), end.min(first + len as i64));
        if from >= to {
            return (0..0, &mut []);
        }
        let room = &mut self.values[channel * self.stride + (from - start) as usize..];
        ((from - first) as usize..(to - first) as usize, &mut room[..(to - from) as usize])
    }
}

pub(crate) fn open<'a>(file: &'a [u8], scratch: &'a Scratch) -> Result<&'a dyn Recording> {
    let bare = tags::after_id3(file)?;
    let has = |at: usize, magic: &[u8]| bare.get(at..).is_some_and(|rest| rest.starts_with(magic));
    let recording: &dyn Recording = match bare {
        _ if file.is_empty() => return Err(Error::data("the file is empty")),
        _ if has(8, b"WAVE") || has(0, b"riff") => wav::open(bare, scratch)?,
        _ if has(0, b"fLaC") => scratch.put(flac::Flac::open(bare, scratch)?)?,
        _ if has(0, b"OggS") => ogg::open(bare, scratch)?,
        _ if has(4, b"ftyp") => scratch.put(guarded(mp4::NAME, || mp4::open(bare, scratch))?)?,
        _ if has(0, b"\x1a\x45\xdf\xa3") => matroska::open(bare, scratch)?,
        _ if has(8, b"AIFF") || has(8, b"AIFC") => aiff::open(bare, scratch)?,
        _ if has(0, b".snd") || has(0, b"dns.") => au::open(bare, scratch)?,
        _ if has(0, b"caff") => caf::open(bare, scratch)?,
        _ if has(0, b"NIST_1A") => sphere::open(bare, scratch)?,
        _ => {
            // MPEG audio may begin anywhere, so other formats that can hold it are ruled out first.
            unsupported::check(bare)?;
            let frames = mp3::find(bare).ok_or_else(|| unsupported::unknown(bare))?;
            scratch.put(mp3::open(frames, scratch)?)?
        }
    };
    let Extent { rate, channels, .. } = recording.extent();
    check_extent(rate, channels)?;
    Ok(recording)
}

fn check_extent(rate: u32, channels: usize) -> Result<()> {
    if rate == 0 || !(1..=MOST_CHANNELS).contains(&channels) {
        return Err(Error::data(format!("the file claims {channels} channels at {rate} Hz")));
    }
    Ok(())
}

/// A library that panics on a damaged file has found a bad record, not a bug in the loader.
fn guarded<T>(format: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(work).map_err(|error| match error.kind() {
        ErrorKind::Bug => damaged(format, "its data is invalid"),
        _ => error,
    })
}

/// The error for a valid file of a kind that flatbatch lacks.
fn refused(kind: impl Display) -> Error {
    Error::data(format!("the file is {kind}, which flatbatch cannot decode"))
        .remedy("Convert it to FLAC, or pass on_error=\"skip\".")
}

/// The error for a file of which any other reader would give only the first part.
fn joined(format: &str) -> Error {
    Error::data(format!("the file is several {format} files joined end to end"))
        .remedy("Split it into those files, or pass on_error=\"skip\".")
}

fn without_audio(format: &str) -> Error {
    Error::data(format!("the file is {format} without an audio track"))
        .remedy("Leave it out of the dataset, or pass on_error=\"skip\".")
}

fn damaged(format: &str, why: impl Display) -> Error {
    Error::data(format!("the file is a damaged or cut short {format}: {why}"))
}

/// The big-endian number in `len` bytes from `at` on.
fn big_endian(bytes: &[u8], at: usize, len: usize) -> Option<u64> {
    Some(bytes.get(at..)?.get(..len)?.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
}

fn little_endian(bytes: &[u8], at: usize, len: usize) -> Option<u64> {
    Some(big_endian(bytes, at, len)?.swap_bytes() >> (64 - 8 * len))
}
