//! Uncompressed, interleaved samples: integers, floats, µ-law and A-law.

use std::ops::Range;

use crate::codec::audio::{AudioInfo, FileBytes, Recording, Window};
use crate::sys::{Scratch, Simd};
use crate::types::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SampleType {
    U8,
    I8,
    I16,
    I24,
    I32,
    F32,
    F64,
    MuLaw,
    ALaw,
}

impl SampleType {
    /// The signed integer of `width` bytes.
    pub fn integer(width: u64) -> Option<Self> {
        [Self::I8, Self::I16, Self::I24, Self::I32].get(width.checked_sub(1)? as usize).copied()
    }

    /// The float of `width` bytes.
    pub fn float(width: u64) -> Option<Self> {
        [Self::F32, Self::F64].into_iter().find(|float| float.width() as u64 == width)
    }

    pub fn width(self) -> usize {
        match self {
            Self::U8 | Self::I8 | Self::MuLaw | Self::ALaw => 1,
            Self::I16 => 2,
            Self::I24 => 3,
            Self::I32 | Self::F32 => 4,
            Self::F64 => 8,
        }
    }
}

pub(super) struct Pcm<'a> {
    pub info: AudioInfo,
    pub sample: SampleType,
    pub big_endian: bool,
    pub data: FileBytes<'a>,
}

impl Pcm<'_> {
    fn read(&self, samples: &Range<usize>) -> Result<&[u8]> {
        let frame_size = self.sample.width() * self.info.channels;
        self.data.part(samples.start * frame_size..samples.end * frame_size).read()
    }

    /// Fills the window from its own `bytes`. `value` converts one sample's little-endian bytes.
    #[inline(always)]
    fn convert<const N: usize>(
        &self,
        bytes: &[u8],
        window: &mut Window<'_>,
        value: impl Fn([u8; N]) -> f32,
    ) {
        let AudioInfo { channels, length, .. } = self.info;
        for channel in 0..channels {
            let (_, output) = window.overlap(channel, 0, length);
            let samples = bytes.as_chunks().0;
            match (channels, self.big_endian) {
                (1, false) => output.iter_mut().zip(samples).for_each(|(to, &x)| *to = value(x)),
                (2, false) => {
                    let pairs = output.iter_mut().zip(samples.as_chunks().0);
                    pairs.for_each(|(to, &[x, y])| *to = value(if channel == 0 { x } else { y }));
                }
                _ => {
                    for (to, all) in output.iter_mut().zip(samples.chunks_exact(channels)) {
                        let mut bytes = all[channel];
                        if self.big_endian {
                            bytes.reverse();
                        }
                        *to = value(bytes);
                    }
                }
            }
        }
    }
}

impl Recording for Pcm<'_> {
    fn info(&self) -> AudioInfo {
        self.info
    }

    fn decode(&self, window: &mut Window<'_>, _: &Scratch, simd: Simd) -> Result<()> {
        let bytes = self.read(&window.range)?;
        let short = |x: i16| f32::from(x) / 32768.0;
        let long = |x| i32::from_le_bytes(x) as f32 / 2_147_483_648.0;
        simd.vectorised(
            #[inline(always)]
            || match self.sample {
                SampleType::U8 => self.convert(bytes, window, |[x]| (f32::from(x) - 128.0) / 128.0),
                SampleType::I8 => self.convert(bytes, window, |[x]| f32::from(x as i8) / 128.0),
                SampleType::I16 => self.convert(bytes, window, |x| short(i16::from_le_bytes(x))),
                SampleType::I24 => self.convert(bytes, window, |[a, b, c]| long([0, a, b, c])),
                SampleType::I32 => self.convert(bytes, window, long),
                SampleType::F32 => self.convert(bytes, window, f32::from_le_bytes),
                SampleType::F64 => self.convert(bytes, window, |x| f64::from_le_bytes(x) as f32),
                SampleType::MuLaw => self.convert(bytes, window, |[x]| short(mu_law(x))),
                SampleType::ALaw => self.convert(bytes, window, |[x]| short(a_law(x))),
            },
        );
        Ok(())
    }

    fn read_ahead(&self, samples: Range<usize>) -> Result<()> {
        self.read(&samples).map(drop)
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
