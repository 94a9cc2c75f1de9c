//! Sun's AU, in either byte order: six numbers, then the samples.

use super::codecs::{BlockCodec, Encoding, RawFormat, SampleType};
use super::data_size::DataChunk;
use super::{FileBytes, Recording, big_endian, incomplete_header, little_endian, unsupported};
use crate::sys::Scratch;
use crate::types::Result;

const NAME: &str = "Sun AU";
const HEADER: usize = 24;

pub(super) fn open<'a>(
    head: &'a [u8],
    file: FileBytes<'a>,
    scratch: &'a Scratch,
) -> Result<&'a dyn Recording> {
    let incomplete = || incomplete_header(NAME);
    let is_big = head.starts_with(b".snd");
    let read = if is_big { big_endian } else { little_endian };
    let field = |number: usize| read(head, 4 * number, 4).ok_or_else(incomplete);
    let pcm = |sample| Encoding::Pcm { sample, big_endian: is_big };
    let encoding = match field(3)? {
        1 => pcm(SampleType::MuLaw),
        2 => pcm(SampleType::I8),
        3 => pcm(SampleType::I16),
        4 => pcm(SampleType::I24),
        5 => pcm(SampleType::I32),
        6 => pcm(SampleType::F32),
        7 => pcm(SampleType::F64),
        23 => Encoding::Blocks(BlockCodec::G72x(4)),
        24 => return Err(unsupported("a Sun AU of G.722")),
        25 => Encoding::Blocks(BlockCodec::G72x(3)),
        26 => Encoding::Blocks(BlockCodec::G72x(5)),
        27 => pcm(SampleType::ALaw),
        other => return Err(unsupported(format!("a Sun AU of encoding {other}"))),
    };
    let (rate, channels) = (field(4)? as u32, field(5)? as usize);
    let raw = RawFormat { format: NAME, encoding, rate, channels };
    let rest = head.get(HEADER.max(field(1)? as usize)..).ok_or_else(incomplete)?;
    let data = DataChunk { format: NAME, file, head, rest, size: field(2)?, is_chunk: |_| false };
    raw.open(data.samples(raw.frame_size())?, None, scratch)
}
