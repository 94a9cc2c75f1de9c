//! NIST SPHERE, as TIMIT and other speech corpora have it: a header of text, then the samples.

use super::codecs::{Encoding, RawFormat, SampleType};
use super::data_size::DataChunk;
use super::{FileBytes, Recording, damaged, incomplete_header, unsupported};
use crate::sys::Scratch;
use crate::types::Result;

const NAME: &str = "NIST SPHERE";

fn integer(text: &[u8]) -> Option<u64> {
    std::str::from_utf8(text).ok()?.trim().parse().ok()
}

/// The value on the line `name -type value`.
fn field<'a>(header: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let lines = header.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    lines.take_while(|&line| line != b"end_head").find_map(|line| {
        let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        (words.next()? == name.as_bytes()).then(|| words.nth(1))?
    })
}

pub(super) fn open<'a>(
    head: &'a [u8],
    file: FileBytes<'a>,
    scratch: &'a Scratch,
) -> Result<&'a dyn Recording> {
    let size = head.split(|&byte| byte == b'\n').nth(1).and_then(integer);
    let parts = size.and_then(|size| head.split_at_checked(size as usize));
    let (header, rest) = parts.ok_or_else(|| incomplete_header(NAME))?;
    let number = |name| {
        let stated = field(header, name).and_then(integer).and_then(|n| u32::try_from(n).ok());
        stated.ok_or_else(|| damaged(NAME, format!("its header lacks a valid {name}")))
    };
    let (coding, order) = (field(header, "sample_coding"), field(header, "sample_byte_format"));
    let unsupported_as =
        |kind: &[u8]| unsupported(format!("NIST SPHERE coded as {}", kind.escape_ascii()));
    let sample = match coding.unwrap_or(b"pcm") {
        b"pcm" => {
            let width = number("sample_n_bytes")?;
            let odd_width = || unsupported(format!("NIST SPHERE of {width}-byte integers"));
            SampleType::integer(width.into()).ok_or_else(odd_width)?
        }
        b"ulaw" | b"mu-law" => SampleType::MuLaw,
        b"alaw" => SampleType::ALaw,
        other => {
            let remedy = "Unpack it with sph2pipe or FFmpeg, or pass on_error=\"skip\".";
            return Err(unsupported_as(other).remedy(remedy));
        }
    };
    let big_endian = match order.unwrap_or(b"01") {
        b"01" | b"012" | b"0123" | b"1" => false,
        b"10" | b"210" | b"3210" => true,
        other => return Err(unsupported_as(other)),
    };
    let (rate, channels) = (number("sample_rate")?, number("channel_count")? as usize);
    let encoding = Encoding::Pcm { sample, big_endian };
    let raw = RawFormat { format: NAME, encoding, rate, channels };
    let count = field(header, "sample_count").and_then(integer).unwrap_or(0);
    let size = count.saturating_mul(raw.frame_size() as u64);
    let data = DataChunk { format: NAME, file, head, rest, size, is_chunk: |_| false };
    raw.open(data.samples(raw.frame_size())?, None, scratch)
}
