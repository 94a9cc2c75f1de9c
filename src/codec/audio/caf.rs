//! Apple's Core Audio Format: PCM, µ-law, A-law, IMA ADPCM and ALAC.

use symphonia::core::codecs::audio::well_known::CODEC_ID_ALAC;

use super::codecs::packets::{Codec, PacketStream, PacketTable};
use super::codecs::{BlockCodec, Encoding, RawFormat, SampleType};
use super::data_size::{self, DataChunk};
use super::{FileBytes, Recording, big_endian, damaged, incomplete_header, mp4, unsupported};
use crate::sys::Scratch;
use crate::types::{Error, Result};

const NAME: &str = "CAF";
/// The bytes of ALAC's setup, without the boxes that may wrap it.
const ALAC_SETUP: usize = 24;

fn incomplete() -> Error {
    incomplete_header(NAME)
}

fn number(bytes: &[u8], at: usize, len: usize) -> Result<u64> {
    big_endian(bytes, at, len).ok_or_else(incomplete)
}

/// The stated size of the first chunk with this name, and the file from its content on.
fn find<'a>(file: &'a [u8], name: &[u8]) -> Option<(u64, &'a [u8])> {
    let mut rest = file.get(8..)?;
    loop {
        let (size, (head, content)) = (big_endian(rest, 4, 8)?, rest.split_at(12));
        if head.starts_with(name) {
            return Some((size, content));
        }
        rest = content.get(size as usize..)?;
    }
}

fn chunk<'a>(file: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    find(file, name).and_then(|(size, rest)| rest.get(..size as usize))
}

pub(super) fn open<'a>(
    head: &'a [u8],
    file: FileBytes<'a>,
    scratch: &'a Scratch,
) -> Result<&'a dyn Recording> {
    let description = chunk(head, b"desc").ok_or_else(incomplete)?;
    let (flags, packet_size) = (number(description, 12, 4)?, number(description, 16, 4)?);
    let (channels, bits) = (number(description, 24, 4)?, number(description, 28, 4)?);
    let rate = f64::from_bits(number(description, 0, 8)?).round() as u32;
    let (size, rest) = find(head, b"data").ok_or_else(incomplete)?;
    // A count of edits comes first.
    let (size, rest) = (size.saturating_sub(4), rest.get(4..).ok_or_else(incomplete)?);
    let is_chunk = |bytes: &[u8]| data_size::is_chunk(bytes, 8, big_endian);
    let data = DataChunk { format: NAME, file, head, rest, size, is_chunk };

    let pcm = |sample| Encoding::Pcm { sample, big_endian: flags & 2 == 0 };
    let encoding = match &description[8..12] {
        b"lpcm" => {
            let width = bits.div_ceil(8);
            let sample = if flags & 1 == 0 { SampleType::integer } else { SampleType::float };
            let sample = sample(width).filter(|_| packet_size == width * channels);
            pcm(sample.ok_or_else(|| {
                unsupported(format!("a CAF of {bits}-bit samples in frames of {packet_size} bytes"))
            })?)
        }
        b"ulaw" => pcm(SampleType::MuLaw),
        b"alaw" => pcm(SampleType::ALaw),
        b"ima4" => Encoding::Blocks(BlockCodec::AppleIma),
        b"alac" => {
            return Ok(scratch.put(alac(file.read()?, data.samples(1)?.read()?, scratch)?)?);
        }
        other => {
            let name = other.trim_ascii().escape_ascii();
            return Err(unsupported(format!("a CAF of codec \"{name}\"")));
        }
    };
    let raw = RawFormat { format: NAME, encoding, rate, channels: channels as usize };
    raw.open(data.samples(raw.frame_size())?, None, scratch)
}

fn alac<'a>(file: &'a [u8], mut data: &'a [u8], scratch: &'a Scratch) -> Result<PacketStream<'a>> {
    let mut setup = chunk(file, b"kuki").ok_or_else(incomplete)?;
    while matches!(setup.get(4..8), Some(b"frma" | b"alac")) {
        setup = setup.get(12..).unwrap_or_default();
    }
    let setup = setup.get(..ALAC_SETUP).ok_or_else(incomplete)?;
    let (full, channels, rate) = (number(setup, 0, 4)?, setup[9].into(), number(setup, 20, 4)?);

    let no_table = || damaged(NAME, "it has no whole table of packets");
    let listing = chunk(file, b"pakt").ok_or_else(no_table)?;
    let mut sizes = listing.get(24..).ok_or_else(no_table)?;
    let mut table = PacketTable::new(scratch);
    for _ in 0..number(listing, 0, 8)? {
        // A size has seven bits in each byte, and the top bit set in all but its last.
        let last = sizes.iter().take(5).position(|&byte| byte < 0x80).ok_or_else(no_table)?;
        let digits = sizes.split_off(..=last).unwrap_or_default().iter();
        let size = digits.fold(0, |size, &byte| size << 7 | usize::from(byte & 0x7f));
        let too_few = || damaged(NAME, "its table of packets claims more than it holds");
        let packet = data.split_off(..size).ok_or_else(too_few)?;
        // A packet that is not full says so in its 20th bit, and states its samples from its 24th.
        let start = big_endian(packet, 0, 7).ok_or_else(too_few)?;
        let samples = if start >> 36 & 1 == 1 { start >> 1 & 0xffff_ffff } else { full };
        if samples > mp4::LONGEST_PACKET {
            return Err(damaged(NAME, format!("it claims {samples} samples in one packet")));
        }
        table.push(packet, samples as u32)?;
    }
    if data.len() > 1 {
        return Err(no_table());
    }
    // libsndfile keeps the stored order of channels, which symphonia changes to WAV's.
    let order: &[usize] = match channels {
        3..=5 => &[2, 0, 1],
        6 => &[2, 0, 1, 4, 5, 3],
        7 => &[2, 0, 1, 5, 6, 4, 3],
        8 => &[2, 4, 5, 0, 1, 6, 7, 3],
        _ => &[],
    };
    let (codec, span) = (Codec::Symphonia(CODEC_ID_ALAC, setup), 0..table.samples());
    Ok(PacketStream::new(NAME, codec, table, (rate as u32, channels), span).with_order(order))
}
