//! Audio files, recognised by content. Opening one checks it, and any range can then be decoded.

mod aiff;
mod au;
mod caf;
mod codecs;
mod data_size;
mod file_bytes;
mod flac;
mod list;
mod matroska;
mod mp3;
mod mp4;
mod ogg;
mod signature;
mod sphere;
mod tags;
mod wav;

use std::fmt::Display;
use std::ops::Range;

pub(crate) use self::file_bytes::FileBytes;
use super::bytes::{big_endian, has_magic, little_endian};
use super::damaged;
use crate::sys::{Scratch, Simd};
use crate::types::{Error, ErrorKind, Result, catch_panic};

/// The most that a WAV file can have.
pub(crate) const MAX_CHANNELS: usize = 65535;
/// How much of a file is read in search of the end of its header, before all of it is.
const HEAD_SIZES: [usize; 2] = [4 << 10, 256 << 10];
const INCOMPLETE_HEADER: &str = "its header is incomplete";

/// What a file holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AudioInfo {
    pub rate: u32,
    pub channels: usize,
    /// The samples in each channel. The file has been checked to be long enough for them.
    pub length: usize,
}

/// An opened file.
pub(crate) trait Recording {
    fn info(&self) -> AudioInfo;

    /// Fills `window`, which lies inside the recording. A sample has the same value in any window.
    fn decode(&self, window: &mut Window<'_>, scratch: &Scratch, simd: Simd) -> Result<()>;

    /// Reads the bytes that decoding these samples takes, where they are still in storage.
    fn read_ahead(&self, _samples: Range<usize>) -> Result<()> {
        Ok(())
    }
}

/// The output buffer for a range of each channel's samples.
pub(crate) struct Window<'w> {
    pub range: Range<usize>,
    pub values: &'w mut [f32],
    /// How far apart the channels begin in `values`.
    pub stride: usize,
}

impl Window<'_> {
    /// For a block of `len` samples that begins at `first`: those inside the window, and where they
    /// go.
    fn overlap(&mut self, channel: usize, first: i64, len: usize) -> (Range<usize>, &mut [f32]) {
        let (start, end) = (self.range.start as i64, self.range.end as i64);
        let (from, to) = (start.max(first), end.min(first + len as i64));
        if from >= to {
            return (0..0, &mut []);
        }
        let output = &mut self.values[channel * self.stride + (from - start) as usize..];
        ((from - first) as usize..(to - first) as usize, &mut output[..(to - from) as usize])
    }
}

/// Opens a file, and checks all of it as far as its format allows.
pub(crate) fn open<'a>(file: &'a [u8], scratch: &'a Scratch) -> Result<&'a dyn Recording> {
    let body = tags::skip_id3(file)?;
    if let Some(recording) = open_raw(body, FileBytes::Held(body), scratch) {
        return recording.and_then(checked);
    }
    let has = |at: usize, magic: &[u8]| has_magic(body, at, magic);
    let recording: &dyn Recording = match body {
        _ if file.is_empty() => return Err(Error::data("the file is empty")),
        _ if has(0, b"fLaC") => scratch.put(flac::Flac::open(body, scratch)?)?,
        _ if has(0, b"OggS") => ogg::open(body, scratch)?,
        _ if has(4, b"ftyp") => {
            scratch.put(catch_library_panic(mp4::NAME, || mp4::open(body, scratch))?)?
        }
        _ if has(0, b"\x1a\x45\xdf\xa3") => matroska::open(body, scratch)?,
        _ => {
            // MPEG audio may begin anywhere, so other formats that can hold it are ruled out first.
            signature::reject_known(body)?;
            let frames = mp3::find(body).ok_or_else(|| signature::unknown(body))?;
            scratch.put(mp3::open(frames, scratch)?)?
        }
    };
    checked(recording)
}

/// Opens a file of which only a part is wanted. Of FLAC and of raw samples, just the two ends are
/// read and checked. Other formats do not say where a sample lies, and are read whole.
pub(crate) fn open_partly<'a>(
    file: FileBytes<'a>,
    scratch: &'a Scratch,
) -> Result<&'a dyn Recording> {
    let tag = tags::id3v2_size(file.part(0..HEAD_SIZES[0]).read()?);
    let body = file.skip(tag.unwrap_or(0));
    for size in HEAD_SIZES {
        let head = body.part(0..size).read()?;
        if head.starts_with(b"fLaC") {
            let Some(flac) = flac::PartialFlac::open(head, body)? else { break };
            return checked(scratch.put(flac)?);
        }
        match open_raw(head, body, scratch) {
            Some(Err(error)) if error.cause().ends_with(INCOMPLETE_HEADER) => {}
            Some(recording) => return recording.and_then(checked),
            None => break,
        }
    }
    open(file.read()?, scratch)
}

/// Opens a format that is a header and then raw samples, if `file` is one. It begins with `head`.
fn open_raw<'a>(
    head: &'a [u8],
    file: FileBytes<'a>,
    scratch: &'a Scratch,
) -> Option<Result<&'a dyn Recording>> {
    let has = |at: usize, magic: &[u8]| has_magic(head, at, magic);
    let open = match head {
        _ if has(8, b"WAVE") || has(0, b"riff") => wav::open,
        _ if has(8, b"AIFF") || has(8, b"AIFC") => aiff::open,
        _ if has(0, b".snd") || has(0, b"dns.") => au::open,
        _ if has(0, b"caff") => caf::open,
        _ if has(0, b"NIST_1A") => sphere::open,
        _ => return None,
    };
    Some(open(head, file, scratch))
}

fn checked(recording: &dyn Recording) -> Result<&dyn Recording> {
    let AudioInfo { rate, channels, .. } = recording.info();
    check_format(rate, channels)?;
    Ok(recording)
}

fn check_format(rate: u32, channels: usize) -> Result<()> {
    if rate == 0 || !(1..=MAX_CHANNELS).contains(&channels) {
        return Err(Error::data(format!("the file claims {channels} channels at {rate} Hz")));
    }
    Ok(())
}

/// Runs `work`. A library that panics on a damaged file has found a bad record, not a bug.
fn catch_library_panic<T>(format: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(work).map_err(|error| match error.kind() {
        ErrorKind::Bug => damaged(format, "its data is invalid"),
        _ => error,
    })
}

fn unsupported(kind: impl Display) -> Error {
    super::unsupported(kind, "Convert it to FLAC, or pass on_error=\"skip\".")
}

/// The error for concatenated files, of which other readers would give only the first.
fn joined_files(format: &str) -> Error {
    Error::data(format!("the file is several {format} files joined end to end"))
        .remedy("Split it into those files, or pass on_error=\"skip\".")
}

fn without_audio(format: &str) -> Error {
    Error::data(format!("the file is {format} without an audio track"))
        .remedy("Leave it out of the dataset, or pass on_error=\"skip\".")
}

fn incomplete_header(format: &str) -> Error {
    damaged(format, INCOMPLETE_HEADER)
}
