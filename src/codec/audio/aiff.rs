//! AIFF, and AIFF-C, which adds a codec's name.

use super::codecs::{BlockCodec, Encoding, RawFormat, SampleType};
use super::data_size::{self, DataChunk};
use super::{FileBytes, Recording, big_endian, incomplete_header, unsupported};
use crate::sys::Scratch;
use crate::types::Result;

const NAME: &str = "AIFF";

fn number(bytes: &[u8], at: usize, len: usize) -> Result<u64> {
    big_endian(bytes, at, len).ok_or_else(|| incomplete_header(NAME))
}

pub(super) fn open<'a>(
    head: &'a [u8],
    file: FileBytes<'a>,
    scratch: &'a Scratch,
) -> Result<&'a dyn Recording> {
    let (mut rest, mut common, mut sound) = (&head[12..], None, None);
    let (common, (size, rest)) = loop {
        let (size, name) = (number(rest, 4, 4)?, &rest[..4]);
        rest = &rest[8..];
        if name == b"SSND" {
            sound = Some((size, rest));
        }
        let content = data_size::take_padded(&mut rest, size);
        if name == b"COMM" {
            common = content;
        }
        if let Some(both) = common.zip(sound) {
            break both;
        }
        content.ok_or_else(|| incomplete_header(NAME))?;
    };

    let (channels, frames) = (number(common, 0, 2)? as usize, number(common, 2, 4)? as usize);
    // The rate is a float of 80 bits.
    let (exponent, mantissa) = (number(common, 8, 2)? as i32, number(common, 10, 8)?);
    let rate = libm::ldexp(mantissa as f64, exponent - 16383 - 63) as u32;
    let codec = common.get(18..22).filter(|_| &head[8..12] == b"AIFC").unwrap_or(b"NONE");
    let encoding = encoding(codec, number(common, 6, 2)?)?;
    let raw = RawFormat { format: NAME, encoding, rate, channels };

    let start = 8 + number(rest, 0, 4)?;
    let rest = rest.get(start as usize..).ok_or_else(|| incomplete_header(NAME))?;
    let is_chunk = |bytes: &[u8]| data_size::is_chunk(bytes, 4, big_endian);
    let data =
        DataChunk { format: NAME, file, head, rest, size: size.saturating_sub(start), is_chunk };
    // Only for GSM does libsndfile heed the stated number of frames.
    let limit = (encoding == Encoding::Blocks(BlockCodec::Gsm) && frames > 0).then_some(frames);
    raw.open(data.samples(raw.frame_size())?, limit, scratch)
}

fn encoding(codec: &[u8], bits: u64) -> Result<Encoding> {
    let integer = || {
        let sample = SampleType::integer(bits.div_ceil(8));
        sample.ok_or_else(|| unsupported(format!("an AIFF of {bits}-bit integers")))
    };
    let (sample, big_endian) = match codec {
        b"NONE" | b"twos" => (integer()?, true),
        b"sowt" => (integer()?, false),
        b"in24" => (SampleType::I24, true),
        b"in32" => (SampleType::I32, true),
        b"42n1" | b"42ni" => (SampleType::I24, false),
        b"23ni" => (SampleType::I32, false),
        b"raw " => (SampleType::U8, true),
        b"fl32" | b"FL32" => (SampleType::F32, true),
        b"fl64" | b"FL64" => (SampleType::F64, true),
        b"ulaw" | b"ULAW" => (SampleType::MuLaw, true),
        b"alaw" | b"ALAW" => (SampleType::ALaw, true),
        b"ima4" => return Ok(Encoding::Blocks(BlockCodec::AppleIma)),
        b"GSM " => return Ok(Encoding::Blocks(BlockCodec::Gsm)),
        _ => return Err(unsupported(format!("an AIFF of codec \"{}\"", codec.escape_ascii()))),
    };
    Ok(Encoding::Pcm { sample, big_endian })
}
