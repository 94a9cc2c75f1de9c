//! A frame: its header, and one block of samples for each channel.

use symphonia::core::checksum::Crc8Ccitt;
use symphonia::core::io::Monitor;

use super::bits::Bits;
use super::{big_endian, checksum, subframe};
use crate::sys::Simd;

const LEFT_SIDE: usize = 8;
const SIDE_RIGHT: usize = 9;
const MID_SIDE: usize = 10;

/// What all of a file's frames share.
#[derive(Clone, Copy)]
pub(super) struct StreamInfo {
    pub rate: u32,
    pub channels: usize,
    pub bits: u32,
    pub smallest_block: usize,
    pub largest_block: usize,
}

impl StreamInfo {
    /// Reads the first metadata block, and gives the length that it claims too, or 0 for none.
    pub fn parse(block: &[u8]) -> Option<(Self, u64)> {
        let packed = big_endian(block, 14, 8).filter(|_| block[0] & 0x7f == 0)?;
        let stream = Self {
            rate: (packed >> 44) as u32,
            channels: (packed >> 41 & 7) as usize + 1,
            bits: (packed >> 36 & 31) as u32 + 1,
            smallest_block: big_endian(block, 4, 2)? as usize,
            largest_block: big_endian(block, 6, 2)? as usize,
        };
        Some((stream, packed & ((1 << 36) - 1)))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Header {
    /// The position of the first sample.
    pub first: u64,
    pub len: usize,
    /// The channel assignment: the number of channels less one, or a kind of stereo coding.
    pub assignment: usize,
    pub size: usize,
}

impl Header {
    /// The header at the start of `bytes`, if there is one and it agrees with the stream.
    pub fn parse(bytes: &[u8], stream: &StreamInfo) -> Option<Self> {
        let [0xff, sync @ (0xf8 | 0xf9), sizes, kind, lead, ..] = *bytes else { return None };
        // The number is coded as UTF-8 would code it.
        let ones = lead.leading_ones() as usize;
        let mut size = 4 + ones.max(1);
        let more = bytes.get(5..size).filter(|_| ones != 1 && ones != 8)?.iter();
        let number = more.fold(u64::from(lead) & 0x7f >> ones, |n, &b| n << 6 | u64::from(b & 63));
        let mut take = |len| {
            size += len;
            big_endian(bytes, size - len, len)
        };
        let len = match sizes >> 4 {
            0 => return None,
            1 => 192,
            code @ 2..=5 => 144 << code,
            code @ 6..=7 => take(usize::from(code) - 5)? as usize + 1,
            code => 1 << code,
        };
        const RATES: [u64; 11] =
            [88200, 176400, 192000, 8000, 16000, 22050, 24000, 32000, 44100, 48000, 96000];
        let rate = match sizes & 15 {
            0 => stream.rate.into(),
            12 => take(1)? * 1000,
            13 => take(2)?,
            14 => take(2)? * 10,
            code => *RATES.get(usize::from(code) - 1)?,
        };
        take(1)?;
        let mut crc = Crc8Ccitt::new(0);
        crc.process_buf_bytes(&bytes[..size]);

        let assignment = usize::from(kind >> 4);
        let channels = if assignment < LEFT_SIDE { assignment + 1 } else { 2 };
        let bits = [stream.bits, 8, 12, 0, 16, 20, 24, 32][usize::from(kind >> 1 & 7)];
        // Early encoders counted samples in blocks of varying size without setting the flag.
        let counts_frames = sync == 0xf8 && stream.smallest_block == stream.largest_block;
        let first = if counts_frames { number * stream.largest_block as u64 } else { number };
        let agrees = (rate, channels, bits) == (stream.rate.into(), stream.channels, stream.bits);
        (crc.crc() == 0 && agrees && assignment <= MID_SIDE && len <= stream.largest_block)
            .then_some(Self { first, len, assignment, size })
    }

    /// Puts each channel's block in `blocks`, end to end. Gives the frame's size, unless it is
    /// damaged.
    pub fn decode(
        &self,
        bytes: &[u8],
        stream: &StreamInfo,
        blocks: &mut [i64],
        simd: Simd,
    ) -> Option<usize> {
        let mut bits = Bits::new(bytes, self.size, simd);
        for (channel, block) in blocks.chunks_exact_mut(self.len).take(stream.channels).enumerate()
        {
            let side =
                matches!((self.assignment, channel), (LEFT_SIDE | MID_SIDE, 1) | (SIDE_RIGHT, 0));
            subframe::decode(&mut bits, stream.bits + u32::from(side), block)?;
        }
        let (first, second) = blocks.split_at_mut(self.len);
        let pairs = first.iter_mut().zip(second);
        simd.vectorised(
            #[inline(always)]
            || match self.assignment {
                LEFT_SIDE => pairs.for_each(|(left, side)| *side = left.wrapping_sub(*side)),
                SIDE_RIGHT => pairs.for_each(|(side, right)| *side = side.wrapping_add(*right)),
                MID_SIDE => pairs.for_each(|(mid, side)| {
                    let right = mid.wrapping_sub(*side >> 1);
                    (*mid, *side) = (right.wrapping_add(*side), right);
                }),
                _ => {}
            },
        );
        let size = bits.bytes_read() + 2;
        checksum::is_zero(bytes.get(..size)?).then_some(size)
    }
}
