//! WAV, with its big-endian (RIFX) and 64-bit (RF64 and Wave64) forms, which symphonia lacks.

use super::codecs::{BlockCodec, Encoding, RawFormat, SampleType};
use super::data_size::{self, DataChunk};
use super::list::concatenated;
use super::{
    FileBytes, Recording, big_endian, damaged, incomplete_header, little_endian, mp3, unsupported,
};
use crate::sys::Scratch;
use crate::types::Result;

const PCM: u64 = 1;
const MS_ADPCM: u64 = 2;
const FLOAT: u64 = 3;
const A_LAW: u64 = 6;
const MU_LAW: u64 = 7;
const IMA_ADPCM: u64 = 0x11;
const GSM: u64 = 0x31;
const G721: u64 = 0x40;
const MPEG: u64 = 0x50;
const MP3: u64 = 0x55;
const EXTENSIBLE: u64 = 0xfffe;
/// The bytes before a Wave64 chunk's content: a GUID that begins with its name, and a size.
const W64_HEAD: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
enum RiffKind {
    Riff,
    Rifx,
    Wave64,
}

impl RiffKind {
    fn name(self) -> &'static str {
        if self == Self::Wave64 { "Wave64" } else { "WAV" }
    }

    fn number(self, bytes: &[u8], at: usize, len: usize) -> Result<u64> {
        let read = if self == Self::Rifx { big_endian } else { little_endian };
        read(bytes, at, len).ok_or_else(|| incomplete_header(self.name()))
    }

    /// Takes a chunk's name and the size of its content.
    fn take_header<'a>(self, rest: &mut &'a [u8]) -> Result<(&'a [u8], u64)> {
        let (size, len) = match self {
            Self::Wave64 => (self.number(rest, 16, 8)?.saturating_sub(W64_HEAD as u64), W64_HEAD),
            _ => (self.number(rest, 4, 4)?, 8),
        };
        let name = &rest[..4];
        *rest = &rest[len..];
        Ok((name, size))
    }

    fn take_content<'a>(self, rest: &mut &'a [u8], size: u64) -> Result<&'a [u8]> {
        let content = match self {
            Self::Wave64 => rest.split_off(..size.next_multiple_of(8) as usize),
            _ => data_size::take_padded(rest, size),
        };
        content.ok_or_else(|| incomplete_header(self.name()))
    }

    fn is_chunk(self) -> fn(&[u8]) -> bool {
        match self {
            Self::Riff => |bytes| data_size::is_chunk(bytes, 4, little_endian),
            Self::Rifx => |bytes| data_size::is_chunk(bytes, 4, big_endian),
            Self::Wave64 => |bytes| {
                let sizes = W64_HEAD as u64..=bytes.len() as u64;
                little_endian(bytes, 16, 8).is_some_and(|size| sizes.contains(&size))
                    && data_size::is_name(&bytes[..4])
            },
        }
    }
}

pub(super) fn open<'a>(
    head: &'a [u8],
    file: FileBytes<'a>,
    scratch: &'a Scratch,
) -> Result<&'a dyn Recording> {
    let (riff, first_chunk) = match &head[..4] {
        b"riff" => (RiffKind::Wave64, W64_HEAD + 16),
        b"RIFX" => (RiffKind::Rifx, 12),
        _ => (RiffKind::Riff, 12),
    };
    let mut rest = head.get(first_chunk..).unwrap_or_default();
    let (mut format, mut data, mut long_size) = (None, None, None);
    let (format, (size, rest)) = loop {
        let (name, size) = riff.take_header(&mut rest)?;
        match name {
            b"data" if format.is_some() => data = Some((size, rest)),
            b"data" => {
                data = Some((size, rest));
                riff.take_content(&mut rest, size)?;
            }
            b"fmt " => format = Some(riff.take_content(&mut rest, size)?),
            b"ds64" => long_size = Some(riff.number(riff.take_content(&mut rest, size)?, 8, 8)?),
            _ => _ = riff.take_content(&mut rest, size)?,
        }
        if let Some(both) = format.zip(data) {
            break both;
        }
    };
    let mut size = long_size.filter(|_| size == u64::from(u32::MAX)).unwrap_or(size);
    // Some writers count the header among the samples. The RIFF size shows that none is missing.
    let riff_size = riff.number(head, 4, 4)? + 8;
    if riff_size == file.len() as u64 && size <= riff_size {
        size = size.min((file.len() - (head.len() - rest.len())) as u64);
    }

    let codec = match riff.number(format, 0, 2)? {
        // In RIFX, writers differ on which half of the field has the number.
        EXTENSIBLE => riff.number(format, 24, 2)? | riff.number(format, 26, 2)?,
        codec => codec,
    };
    let (channels, rate) = (riff.number(format, 2, 2)?, riff.number(format, 4, 4)? as u32);
    let data = DataChunk { format: riff.name(), file, head, rest, size, is_chunk: riff.is_chunk() };
    if matches!(codec, MPEG | MP3) {
        let frames = mp3::find(data.samples(1)?.read()?);
        let frames = frames.ok_or_else(|| damaged(riff.name(), "its MPEG audio has no frames"))?;
        return Ok(scratch.put(mp3::open(frames, scratch)?)?);
    }
    let encoding = encoding(riff, format, codec, channels)?;
    let raw = RawFormat { format: riff.name(), encoding, rate, channels: channels as usize };
    let mut samples = data.samples(raw.frame_size())?;
    if encoding == Encoding::Blocks(BlockCodec::MsGsm) && riff != RiffKind::Wave64 {
        samples = FileBytes::Held(with_padding_block(samples.read()?, scratch)?);
    }
    raw.open(samples, None, scratch)
}

fn encoding(riff: RiffKind, format: &[u8], codec: u64, channels: u64) -> Result<Encoding> {
    let (align, bits) = (riff.number(format, 12, 2)?, riff.number(format, 14, 2)?);
    let pcm = |sample| Encoding::Pcm { sample, big_endian: riff == RiffKind::Rifx };
    let (width, name) = (bits.div_ceil(8), riff.name());
    let encoding = match codec {
        // The header does not say which three of the four bytes hold the sample.
        PCM if width == 3 && align == 4 * channels => {
            return Err(unsupported(format!("a {name} of 24 bits kept in 32")));
        }
        PCM if width == 1 => Some(pcm(SampleType::U8)),
        PCM => SampleType::integer(width).map(pcm),
        FLOAT => SampleType::float(width).map(pcm),
        A_LAW => Some(pcm(SampleType::ALaw)),
        MU_LAW => Some(pcm(SampleType::MuLaw)),
        IMA_ADPCM => (bits == 4).then_some(Encoding::Blocks(BlockCodec::Ima(align as usize))),
        MS_ADPCM => (bits == 4).then_some(Encoding::Blocks(BlockCodec::MsAdpcm(align as usize))),
        G721 => (bits == 4).then_some(Encoding::Blocks(BlockCodec::G72x(4))),
        GSM => Some(Encoding::Blocks(BlockCodec::MsGsm)),
        _ => return Err(unsupported(format!("a {name} of {}", codec_name(codec)))),
    };
    encoding.ok_or_else(|| unsupported(format!("a {name} of {bits}-bit {}", codec_name(codec))))
}

fn codec_name(codec: u64) -> String {
    let name = match codec {
        PCM => "integers",
        FLOAT => "floats",
        MS_ADPCM | IMA_ADPCM | G721 => "ADPCM",
        0x10 | 0x17 => "OKI ADPCM",
        0x14 | 0x45 | 0x64 => "G.726 ADPCM",
        0x20 => "Yamaha ADPCM",
        0x22 => "TrueSpeech",
        0x38 => "NMS ADPCM",
        0x65 | 0x28f => "G.722",
        0x92 | 0x2000 => "AC-3",
        0xff | 0x1610 | 0x706d => "AAC",
        0x160..=0x163 => "WMA",
        0x566f | 0x674f..=0x6771 => "Vorbis",
        _ => return format!("codec {codec:#06x}"),
    };
    name.to_owned()
}

/// libsndfile takes the zero that pads an odd number of GSM blocks for the start of one more, and
/// completes it from the block before. This does the same, so that lengths and values agree.
fn with_padding_block<'a>(samples: &'a [u8], scratch: &'a Scratch) -> Result<&'a [u8]> {
    match samples.as_chunks::<65>() {
        (blocks @ [.., last], [] | [0]) if blocks.len() % 2 == 1 => {
            concatenated([blocks.as_flattened(), &[0], &last[1..]].into_iter(), scratch)
        }
        _ => Ok(samples),
    }
}
