//! The markers that divide a file into segments (T.81, annex B).

use super::Error;

pub const SOF_BASELINE: u8 = 0xC0;
pub const SOF_EXTENDED: u8 = 0xC1;
pub const SOF_PROGRESSIVE: u8 = 0xC2;
pub const DHT: u8 = 0xC4;
const RST0: u8 = 0xD0;
const RST7: u8 = 0xD7;
pub const SOI: u8 = 0xD8;
pub const EOI: u8 = 0xD9;
pub const SOS: u8 = 0xDA;
pub const DQT: u8 = 0xDB;
pub const DRI: u8 = 0xDD;
pub const APP0: u8 = 0xE0;
pub const APP1: u8 = 0xE1;
pub const APP14: u8 = 0xEE;
const TEM: u8 = 0x01;

/// The marker that must follow restart interval number `interval`.
pub fn restart_marker(interval: usize) -> u8 {
    RST0 + (interval % 8) as u8
}

/// Takes the next marker off `rest`, and any stray bytes before it.
pub fn next_marker(rest: &mut &[u8]) -> Option<u8> {
    let at = rest.windows(2).position(|pair| pair[0] == 0xFF && !matches!(pair[1], 0 | 0xFF))?;
    let marker = rest[at + 1];
    *rest = &rest[at + 2..];
    Some(marker)
}

/// Takes the next segment off `rest`: its marker and its body. `None` if the file ends first.
pub fn next_segment<'a>(rest: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let marker = next_marker(rest)?;
    if matches!(marker, TEM | RST0..=RST7 | SOI | EOI) {
        return Some((marker, &[]));
    }
    let (length, after) = rest.split_first_chunk()?;
    let length = usize::from(u16::from_be_bytes(*length)).saturating_sub(2);
    let (body, after) = after.split_at_checked(length)?;
    *rest = after;
    Some((marker, body))
}

/// Why a frame that begins with `marker` cannot be decoded, if it is one of those.
pub fn unsupported_frame(marker: u8) -> Option<Error> {
    Some(Error::Unsupported(match marker {
        0xC3 | 0xCB => "a lossless JPEG",
        0xC9 | 0xCA => "an arithmetic-coded JPEG",
        0xC5..=0xC7 | 0xCD..=0xCF | 0xDE => "a hierarchical JPEG",
        0xF7 => "a JPEG-LS file",
        _ => return None,
    }))
}
