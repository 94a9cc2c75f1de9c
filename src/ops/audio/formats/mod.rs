//! Audio files, told apart by content. Each is checked when it is opened, and decoded by the part.

mod flac;
mod mp3;
mod mp4;
mod ogg;
mod packets;
mod tags;
mod wav;

use std::fmt::Display;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::sys::{Scratch, Simd};
use crate::types::{Error, Result, panic_text};

/// What a file holds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    pub rate: u32,
    pub channels: usize,
    /// The samples in each channel. The file has been seen to be long enough for them.
    pub length: usize,
}

/// An opened file.
pub(super) trait Recording {
    fn extent(&self) -> Extent;

    /// Fills the window, which lies inside the recording. A sample's value never depends on it.
    fn decode(&self, window: &mut Window<'_>, scratch: &Scratch, simd: Simd) -> Result<()>;
}

/// Room for a range of each channel's samples.
pub(super) struct Window<'w> {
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

pub(super) fn open<'a>(file: &'a [u8], scratch: &'a Scratch) -> Result<&'a dyn Recording> {
    let bare = tags::after_id3(file)?;
    let has = |at: usize, magic: &[u8]| bare.get(at..).is_some_and(|rest| rest.starts_with(magic));
    let recording: &dyn Recording = match bare {
        _ if file.is_empty() => return Err(Error::data("the file is empty")),
        _ if has(8, b"WAVE") => scratch.put(wav::Wav::open(bare)?)?,
        _ if has(0, b"fLaC") => scratch.put(flac::Flac::open(bare, scratch)?)?,
        _ if has(0, b"OggS") => scratch.put(guarded(ogg::NAME, || ogg::open(bare, scratch))?)?,
        _ if has(4, b"ftyp") => scratch.put(guarded(mp4::NAME, || mp4::open(bare, scratch))?)?,
        [0xff, 0xf0 | 0xf1 | 0xf8 | 0xf9, ..] => return Err(refused("a raw AAC (ADTS) stream")),
        _ if has(0, b"version https://git-lfs") => {
            let cause = "the file is a Git LFS pointer, not the audio itself";
            return Err(Error::data(cause).remedy("Run `git lfs pull`."));
        }
        _ => {
            if let Some((_, kind)) = LACKING.iter().find(|(magic, _)| has(0, magic)) {
                return Err(refused(kind));
            }
            let Some(frames) = mp3::find(bare) else {
                let start = bare[..bare.len().min(16)].escape_ascii();
                return Err(Error::data(format!(
                    "the file is not WAV, FLAC, MP3, Ogg Vorbis or M4A audio: it begins with \"{start}\""
                )));
            };
            scratch.put(mp3::open(frames, scratch)?)?
        }
    };
    let Extent { rate, channels, .. } = recording.extent();
    if rate == 0 || channels == 0 {
        return Err(Error::data(format!("the file claims {channels} channels at {rate} Hz")));
    }
    Ok(recording)
}

const LACKING: &[(&[u8], &str)] = &[
    (b"NIST_1A", "NIST SPHERE audio"),
    (b"FORM", "AIFF audio"),
    (b".snd", "Sun AU audio"),
    (b"caff", "CAF audio"),
    (b"riff", "Wave64 audio"),
    (b"#!AMR", "AMR audio"),
    (b"wvpk", "WavPack audio"),
    (b"MAC ", "Monkey's Audio"),
    (b"\x1a\x45\xdf\xa3", "WebM or Matroska"),
    (b"\x30\x26\xb2\x75", "WMA audio"),
];

/// A library that panics on a damaged file has found a bad record, not a bug in the loader.
fn guarded<T>(format: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|panic| Err(damaged(format, panic_text(&*panic))))
}

/// The error for a valid file of a kind that flatbatch lacks.
fn refused(kind: impl Display) -> Error {
    Error::data(format!("the file is {kind}, which flatbatch cannot decode"))
        .remedy("Convert it to FLAC, or pass on_error=\"skip\".")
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
