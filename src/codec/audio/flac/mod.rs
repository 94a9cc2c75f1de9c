//! FLAC, as RFC 9639 has it: up to 8 channels of up to 32 bits.
//!
//! Frames are independent and state their position, so the first of a crop is found by bisection.
//! It is written here because symphonia's decoder is slower, allocates for each frame, and skips
//! damaged frames without an error.

mod bits;
mod checksum;
mod frame;
mod partial;
mod subframe;

use self::frame::{Header, StreamInfo};
pub(super) use self::partial::PartialFlac;
use super::{
    AudioInfo, Recording, Window, big_endian, damaged, incomplete_header, joined_files, tags,
};
use crate::sys::{Scratch, Simd};
use crate::types::Result;

const NAME: &str = "FLAC";

pub(super) struct Flac<'a> {
    stream: StreamInfo,
    frames: &'a [u8],
    /// The position that the first frame states, which is not 0 in a piece of a longer stream.
    origin: u64,
    length: u64,
}

impl<'a> Flac<'a> {
    pub fn open(file: &'a [u8], scratch: &Scratch) -> Result<Self> {
        let incomplete = || incomplete_header(NAME);
        let (mut rest, mut last) = (&file[4..], false);
        while !last {
            let size = big_endian(rest, 1, 3).ok_or_else(incomplete)? as usize;
            (last, rest) = (rest[0] & 0x80 != 0, rest.get(4 + size..).ok_or_else(incomplete)?);
        }
        Self::from_frames(&file[4..], tags::strip_trailing(rest), scratch)
    }

    /// `metadata` begins with the STREAMINFO block.
    pub fn from_frames(metadata: &[u8], frames: &'a [u8], scratch: &Scratch) -> Result<Self> {
        let (stream, claimed) =
            StreamInfo::parse(metadata).ok_or_else(|| incomplete_header(NAME))?;
        let origin = Header::parse(frames, &stream).map_or(0, |header| header.first);
        let mut flac = Self { stream, frames, origin, length: claimed };
        match flac.length_if_intact() {
            Some(length) if claimed == 0 || claimed == length => flac.length = length,
            _ => flac.length = flac.decoded_length(scratch)?,
        }
        Ok(flac)
    }

    /// The length according to the last frame, if no byte is damaged. The CRC of a frame, with its
    /// stored checksum, is zero, and so is that of any run of frames.
    fn length_if_intact(&self) -> Option<u64> {
        self.length_by_last_frame(self.frames.len()).filter(|_| checksum::is_zero(self.frames))
    }

    /// The length according to the last frame, if that is whole. All frames take `size` bytes.
    fn length_by_last_frame(&self, size: usize) -> Option<u64> {
        let starts = memchr::memrchr_iter(0xff, self.frames);
        let mut headers = starts.filter_map(|at| Some((at, self.header(at)?))).take(4);
        let (_, last) = headers.find(|&(at, _)| checksum::is_zero(&self.frames[at..]))?;
        // A frame takes at least 9 bytes.
        let possible = (size / 9 * self.stream.largest_block) as u64;
        Some(last.first + last.len as u64).filter(|&length| length <= possible)
    }

    /// Decodes all frames, to tell a damaged file from one with other bytes after its end.
    fn decoded_length(&self, scratch: &Scratch) -> Result<u64> {
        let (blocks, claimed) = (self.blocks(scratch)?, self.length);
        let (mut at, mut position, mut last_start) = (0, 0, 0);
        while position < claimed || self.has_audio_from(at)? {
            let (header, size) = self.frame(at, position, blocks, Simd::PLAIN)?;
            (at, position, last_start) = (at + size, position + header.len as u64, position);
        }
        // The stated length may end inside the last frame. If it leaves out whole frames, it is
        // wrong.
        Ok(if (last_start + 1..=position).contains(&claimed) { claimed } else { position })
    }

    /// Whether the bytes from `at` on, which no stated length covers, are frames and not junk.
    fn has_audio_from(&self, at: usize) -> Result<bool> {
        let rest = &self.frames[at..];
        if tags::skip_id3(rest).is_ok_and(|bare| bare.starts_with(b"fLaC")) {
            return Err(joined_files(NAME));
        }
        // Without a length, a header's first bytes are the only sign of a broken last frame.
        let rate_code = |frame: &[u8]| frame.get(2).map(|byte| byte & 15);
        let has_partial_header = self.length == 0
            && match rest {
                [0xff] | [_, 0xf8 | 0xf9, ..] => true,
                [0xff, ..] => rate_code(rest) == rate_code(self.frames),
                _ => false,
            };
        Ok(has_partial_header || self.headers_from(at).next().is_some())
    }

    /// What look like headers from byte `from` on, each with its offset.
    fn headers_from(&self, from: usize) -> impl Iterator<Item = (usize, Header)> {
        let starts = memchr::memchr_iter(0xff, &self.frames[from..]).map(move |at| from + at);
        starts.filter_map(|at| Some((at, self.header(at)?)))
    }

    fn blocks<'s>(&self, scratch: &'s Scratch) -> Result<&'s mut [i64]> {
        Ok(scratch.zeroed(self.stream.largest_block * self.stream.channels)?)
    }

    fn header(&self, at: usize) -> Option<Header> {
        let header = Header::parse(&self.frames[at..], &self.stream)?;
        Some(Header { first: header.first.checked_sub(self.origin)?, ..header })
    }

    /// Decodes the frame at byte `at`, which must begin at `position`, and gives its size too.
    fn frame(
        &self,
        at: usize,
        position: u64,
        blocks: &mut [i64],
        simd: Simd,
    ) -> Result<(Header, usize)> {
        let header = self.header(at).filter(|header| header.first == position);
        let decoded = header.and_then(|header| {
            Some((header, header.decode(&self.frames[at..], &self.stream, blocks, simd)?))
        });
        decoded.ok_or_else(|| match self.length {
            0 => damaged(NAME, format!("it breaks off at sample {position}")),
            length => damaged(NAME, format!("it breaks off at sample {position} of {length}")),
        })
    }

    /// The byte offset and the first sample of what looks like the frame that holds `sample`.
    /// The first frame is at `start`.
    fn seek(&self, start: u64, sample: u64) -> (usize, u64) {
        let (mut low, mut position, mut high) = (0, start, self.frames.len());
        while high - low > 1 && sample - position >= self.stream.smallest_block as u64 {
            let middle = low.midpoint(high);
            let mut starts = memchr::memchr_iter(0xff, &self.frames[middle..high]);
            match starts.find_map(|at| Some((middle + at, self.header(middle + at)?.first))) {
                Some((at, first)) if (position..=sample).contains(&first) => {
                    (low, position) = (at, first)
                }
                _ => high = middle,
            }
        }
        (low, position)
    }

    /// Fills `window`, where the first frame is at `start`.
    fn decode_at(
        &self,
        start: u64,
        window: &mut Window<'_>,
        scratch: &Scratch,
        simd: Simd,
    ) -> Result<()> {
        let (blocks, near) = (self.blocks(scratch)?, self.seek(start, window.range.start as u64));
        match self.decode_from(near, window, blocks, simd) {
            // Samples can look like a header.
            Err(_) if near.0 > 0 => self.decode_from((0, start), window, blocks, simd),
            result => result,
        }
    }

    fn decode_from(
        &self,
        (mut at, mut position): (usize, u64),
        window: &mut Window<'_>,
        blocks: &mut [i64],
        simd: Simd,
    ) -> Result<()> {
        let scale = 1.0 / (1u64 << (self.stream.bits - 1)) as f32;
        while position < window.range.end as u64 {
            let (header, size) = self.frame(at, position, blocks, simd)?;
            let blocks = blocks.chunks_exact(header.len).take(self.stream.channels);
            for (channel, block) in blocks.enumerate() {
                let (wanted, output) = window.overlap(channel, position as i64, header.len);
                let pairs = output.iter_mut().zip(&block[wanted]);
                simd.vectorised(
                    #[inline(always)]
                    || pairs.for_each(|(to, &value)| *to = value as i32 as f32 * scale),
                );
            }
            (at, position) = (at + size, position + header.len as u64);
        }
        Ok(())
    }
}

impl Recording for Flac<'_> {
    fn info(&self) -> AudioInfo {
        let StreamInfo { rate, channels, .. } = self.stream;
        AudioInfo { rate, channels, length: self.length as usize }
    }

    fn decode(&self, window: &mut Window<'_>, scratch: &Scratch, simd: Simd) -> Result<()> {
        self.decode_at(0, window, scratch, simd)
    }
}
