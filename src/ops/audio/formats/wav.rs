//! WAV, with its big-endian (RIFX) and 64-bit (RF64) forms, which symphonia lacks.
//!
//! Samples are whole numbers of 1 to 4 bytes, floats of 4 or 8, µ-law or A-law.

use super::{Extent, Recording, Window, big_endian, damaged, little_endian, refused};
use crate::sys::{Scratch, Simd};
use crate::types::{Error, Result};

const PCM: u64 = 1;
const FLOAT: u64 = 3;
const A_LAW: u64 = 6;
const MU_LAW: u64 = 7;
const EXTENSIBLE: u64 = 0xfffe;
/// The sizes that FFmpeg and SoX write to a pipe, where they cannot go back. SoX rounds its down.
const UNKNOWN_SIZE: u64 = 0xffff_ffff;
const SOX_UNKNOWN_SIZE: u64 = 0x7fff_f000;

pub(super) struct Wav<'a> {
    extent: Extent,
    codec: u64,
    /// The bytes in a sample.
    width: usize,
    big: bool,
    data: &'a [u8],
}

fn broken(why: impl std::fmt::Display) -> Error {
    damaged("WAV", why)
}

impl<'a> Wav<'a> {
    pub fn open(file: &'a [u8]) -> Result<Self> {
        let big = file.starts_with(b"RIFX");
        let number = |bytes: &[u8], at, len| {
            let read = if big { big_endian } else { little_endian };
            read(bytes, at, len).ok_or_else(|| broken("its header is incomplete"))
        };
        let (mut rest, mut format, mut long_size) = (&file[12..], None, None);
        let size = loop {
            let (size, name) = (number(rest, 4, 4)?, &rest[..4]);
            rest = &rest[8..];
            match name {
                b"data" => break size,
                b"fmt " => format = rest.get(..size as usize),
                b"ds64" => long_size = Some(number(rest, 8, 8)?).filter(|&size| size > 0),
                _ => {}
            }
            // Some writers leave out the zero that should follow a chunk of odd size.
            let padding =
                size % 2 == 1 && !rest.get(size as usize).is_some_and(u8::is_ascii_alphabetic);
            rest = rest.get(size as usize + usize::from(padding)..).unwrap_or_default();
        };

        let format = format.ok_or_else(|| broken("no format comes before its samples"))?;
        let codec = match number(format, 0, 2)? {
            EXTENSIBLE => number(format, 24, 4)?,
            codec => codec,
        };
        let (channels, rate) = (number(format, 2, 2)?, number(format, 4, 4)? as u32);
        let (align, bits) = (number(format, 12, 2)?, number(format, 14, 2)?);
        let width = bits.div_ceil(8);
        match (codec, width) {
            (PCM, 3) if align == 4 * channels => {
                return Err(refused("a WAV of 24 bits kept in 32"));
            }
            (PCM, 1..=4) | (FLOAT, 4 | 8) | (A_LAW | MU_LAW, 1) => {}
            (PCM | FLOAT, _) => return Err(refused(format!("a WAV of {bits}-bit samples"))),
            (0x02 | 0x11, _) => return Err(refused("a WAV of ADPCM")),
            (0x31, _) => return Err(refused("a WAV of GSM 6.10")),
            (0x50 | 0x55, _) => return Err(refused("a WAV of MPEG audio")),
            _ => return Err(refused(format!("a WAV of codec {codec:#06x}"))),
        }

        let (step, held) = ((channels * width).max(1), rest.len() as u64);
        let unfinished = size == 0 && number(file, 4, 4)? <= (file.len() - rest.len()) as u64;
        let size = match size {
            UNKNOWN_SIZE => long_size.unwrap_or(held),
            _ if unfinished => held,
            _ if size / step == SOX_UNKNOWN_SIZE / step => size.min(held),
            _ => size,
        };
        if size / step > held / step {
            return Err(broken(format!("it claims {size} bytes of samples, but holds {held}")));
        }
        let extent = Extent { rate, channels: channels as usize, length: (size / step) as usize };
        Ok(Self { extent, codec, width: width as usize, big, data: rest })
    }

    /// Fills the window through `value`, which gets a sample's bytes with the least first.
    #[inline(always)]
    fn convert<const N: usize>(&self, window: &mut Window<'_>, value: impl Fn([u8; N]) -> f32) {
        let Extent { channels, length, .. } = self.extent;
        for channel in 0..channels {
            let (wanted, room) = window.share(channel, 0, length);
            let samples = &self.data.as_chunks().0[wanted.start * channels..wanted.end * channels];
            match (channels, self.big) {
                (1, false) => room.iter_mut().zip(samples).for_each(|(to, &x)| *to = value(x)),
                (2, false) => {
                    let pairs = room.iter_mut().zip(samples.as_chunks().0);
                    pairs.for_each(|(to, &[x, y])| *to = value(if channel == 0 { x } else { y }));
                }
                _ => {
                    for (to, all) in room.iter_mut().zip(samples.chunks_exact(channels)) {
                        let mut bytes = all[channel];
                        if self.big {
                            bytes.reverse();
                        }
                        *to = value(bytes);
                    }
                }
            }
        }
    }
}

impl Recording for Wav<'_> {
    fn extent(&self) -> Extent {
        self.extent
    }

    fn decode(&self, window: &mut Window<'_>, _: &Scratch, simd: Simd) -> Result<()> {
        let short = |x: i16| f32::from(x) / 32768.0;
        let long = |bytes| i32::from_le_bytes(bytes) as f32 / 2_147_483_648.0;
        simd.vectorised(
            #[inline(always)]
            || match (self.codec, self.width) {
                (A_LAW, _) => self.convert(window, |[x]| short(a_law(x))),
                (MU_LAW, _) => self.convert(window, |[x]| short(mu_law(x))),
                (FLOAT, 4) => self.convert(window, f32::from_le_bytes),
                (FLOAT, _) => self.convert(window, |bytes| f64::from_le_bytes(bytes) as f32),
                (_, 1) => self.convert(window, |[x]| (f32::from(x) - 128.0) / 128.0),
                (_, 2) => self.convert(window, |bytes| short(i16::from_le_bytes(bytes))),
                (_, 3) => self.convert(window, |[a, b, c]| long([0, a, b, c])),
                _ => self.convert(window, long),
            },
        );
        Ok(())
    }
}

/// The two expansions of G.711.
fn mu_law(code: u8) -> i16 {
    let size = ((i16::from(!code & 15) * 8 + 132) << (!code >> 4 & 7)) - 132;
    if code & 0x80 == 0 { -size } else { size }
}

fn a_law(code: u8) -> i16 {
    let (step, segment) = (i16::from((code ^ 0x55) & 15) * 16 + 8, (code ^ 0x55) >> 4 & 7);
    let size = if segment == 0 { step } else { (step + 256) << (segment - 1) };
    if code & 0x80 == 0 { -size } else { size }
}
