//! A FLAC file of which only the first frame, the last, and those that are wanted are read.
//!
//! Frames are found by interpolating between those that are known. That takes a few small reads, so
//! a seek table, which may be absent or wrong, is not needed.

use std::ops::Range;

use super::frame::{Header, StreamInfo};
use super::{AudioInfo, Flac, Recording, Window, big_endian, tags};
use crate::codec::audio::FileBytes;
use crate::sys::{Scratch, Simd};
use crate::types::Result;

/// A search ends within this many blocks of its goal, or with this many bytes left.
const NEAR_BLOCKS: u64 = 4;
const NEAR_BYTES: usize = 32 << 10;
/// After this many probes, every other one bisects, which bounds their number.
const FREE_PROBES: u32 = 3;
/// A file with more metadata blocks is read whole, and not a few bytes at a time.
const MAX_METADATA_BLOCKS: usize = 64;
const MAX_FRAME_HEADER: usize = 16;
const ID3V1_TAG: usize = 128;

pub(in crate::codec::audio) struct PartialFlac<'a> {
    /// It has no frames of its own.
    outline: Flac<'a>,
    frames: FileBytes<'a>,
}

/// Where a frame begins, or the last one ends.
#[derive(Clone, Copy)]
struct Boundary {
    byte: usize,
    sample: u64,
}

impl<'a> PartialFlac<'a> {
    /// `head` is the start of `file`. It gives `None` unless the file ends in a whole frame and has
    /// the length that it states. Only all of such a file can tell what is wrong with it.
    pub fn open(head: &'a [u8], file: FileBytes<'a>) -> Result<Option<Self>> {
        let bytes_at = |at: usize, len: usize| {
            head.get(at..at + len).map_or_else(|| file.part(at..at + len).read(), Ok)
        };
        let Some((stream, claimed)) = StreamInfo::parse(&head[4..]) else { return Ok(None) };
        let (mut start, mut blocks) = (4, 0);
        loop {
            let header = big_endian(bytes_at(start, 4)?, 0, 4);
            let Some(header) = header.filter(|_| blocks < MAX_METADATA_BLOCKS) else {
                return Ok(None);
            };
            (start, blocks) = (start + 4 + (header & 0xff_ffff) as usize, blocks + 1);
            if header >> 31 == 1 {
                break;
            }
        }
        let first = Header::parse(bytes_at(start, MAX_FRAME_HEADER)?, &stream);
        let Some(Header { first: origin, .. }) = first else { return Ok(None) };

        let frames = file.skip(start);
        let tail = frames.last(largest_frame(&stream) + ID3V1_TAG).read()?;
        let untagged = tags::strip_trailing(tail);
        let frames = frames.part(0..frames.len() - (tail.len() - untagged.len()));
        let outline = Flac { stream, frames: untagged, origin, length: claimed };
        let length = outline.length_by_last_frame(frames.len());
        let length = length.filter(|&length| claimed == 0 || claimed == length);
        Ok(length.map(|length| Self { outline: Flac { frames: &[], length, ..outline }, frames }))
    }

    /// The first frame from `byte` on. Samples can look like a header, so the next must agree.
    fn frame_from(&self, byte: usize) -> Result<Option<Boundary>> {
        let size = 2 * largest_frame(&self.outline.stream) + MAX_FRAME_HEADER;
        let view = Flac { frames: self.frames.part(byte..byte + size).read()?, ..self.outline };
        let mut headers = view.headers_from(0);
        let found = headers.by_ref().take(4).find(|&(at, header)| {
            let end = header.first + header.len as u64;
            end == view.length || view.headers_from(at + 1).any(|(_, next)| next.first == end)
        });
        Ok(found.map(|(at, header)| Boundary { byte: byte + at, sample: header.first }))
    }

    /// Narrows two boundaries, one at or before `sample` and one after it, until the one that is
    /// `wanted` (0 or 1) is near.
    fn narrow(&self, mut pair: [Boundary; 2], sample: u64, wanted: usize) -> Result<[Boundary; 2]> {
        let near = NEAR_BLOCKS * self.outline.stream.largest_block as u64;
        let goal = if wanted == 0 { sample.saturating_sub(near / 2) } else { sample + near / 4 };
        let (mut limit, mut probes) = (pair[1].byte, 0);
        while pair[wanted].sample.abs_diff(sample) > near && limit > pair[0].byte + NEAR_BYTES {
            let [low, high] = pair;
            let share = match probes < FREE_PROBES || probes % 2 == 0 {
                true => goal.saturating_sub(low.sample) as f64 / (high.sample - low.sample) as f64,
                false => 0.5,
            };
            let byte = low.byte + (share * (limit - low.byte) as f64) as usize;
            let byte = byte.clamp(low.byte + 1, limit - 1);
            let is_between = |found: &Boundary| {
                found.byte < high.byte && (low.sample + 1..high.sample).contains(&found.sample)
            };
            match self.frame_from(byte)?.filter(is_between) {
                Some(found) if found.sample <= sample => pair[0] = found,
                Some(found) => (pair[1], limit) = (found, byte),
                None => limit = byte,
            }
            probes += 1;
        }
        Ok(pair)
    }

    /// The frames that hold `samples`, with a few more, and the position of the first.
    fn read(&self, samples: &Range<usize>) -> Result<(Flac<'a>, u64)> {
        let end = Boundary { byte: self.frames.len(), sample: self.outline.length };
        let (first, last) = (samples.start as u64, samples.end.saturating_sub(1) as u64);
        let [start, after] = self.narrow([Boundary { byte: 0, sample: 0 }, end], first, 0)?;
        let pair = if after.sample <= last { [after, end] } else { [start, after] };
        let [_, end] = self.narrow(pair, last, 1)?;
        let frames = self.frames.part(start.byte..end.byte).read()?;
        Ok((Flac { frames, ..self.outline }, start.sample))
    }
}

/// The size of a frame that is stored verbatim. Encoders do that rather than make a larger one.
fn largest_frame(stream: &StreamInfo) -> usize {
    let channel = (stream.largest_block * (stream.bits as usize + 1)).div_ceil(8) + 8;
    MAX_FRAME_HEADER + stream.channels * channel + 2
}

impl Recording for PartialFlac<'_> {
    fn info(&self) -> AudioInfo {
        self.outline.info()
    }

    fn decode(&self, window: &mut Window<'_>, scratch: &Scratch, simd: Simd) -> Result<()> {
        let (frames, position) = self.read(&window.range)?;
        frames.decode_at(position, window, scratch, simd)
    }

    fn read_ahead(&self, samples: Range<usize>) -> Result<()> {
        self.read(&samples).map(drop)
    }
}
