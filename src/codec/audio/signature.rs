//! Recognises the kinds of file that cannot be decoded, to name them in errors.

use super::unsupported;
use crate::codec::bytes::{Signature, big_endian, has_magic, identify};
use crate::types::{Error, Result};

const UNSUPPORTED: &[Signature] = &[
    (0, b"#!AMR", "AMR audio"),
    (0, b"wvpk", "WavPack audio"),
    (0, b"MAC ", "Monkey's Audio"),
    (0, b"TTA1", "True Audio"),
    (0, b"MPCK", "Musepack audio"),
    (0, b"MP+", "Musepack audio"),
    (0, b"ajkg", "Shorten audio"),
    (0, b"DSD ", "DSD audio"),
    (0, b"FRM8", "DSD audio"),
    (0, b"ADIF", "a raw AAC (ADIF) stream"),
    (0, b"\x30\x26\xb2\x75", "WMA audio"),
    (0, b".RMF", "RealMedia"),
    (0, b"FLV\x01", "a Flash video"),
    (0, b"\0\0\x01\xba", "an MPEG program stream"),
    (8, b"AVI ", "an AVI video"),
    (8, b"8SVX", "Amiga SVX audio"),
    (8, b"16SV", "Amiga SVX audio"),
    (0, b"2BIT", "AVR audio"),
    (0, b"Creative Voice File", "Creative VOC audio"),
    (0, b"MATLAB 5.0", "a MATLAB MAT5 file"),
    (20, b"samplerate\0", "a MATLAB MAT4 file"),
    (0, b" paf", "Ensoniq PAF audio"),
    (0, b"fap ", "Ensoniq PAF audio"),
    (0, b"PVF1", "PVF audio"),
    (0, b"ALawSoundFile", "Psion WVE audio"),
    (0, b"Extended Instrument", "a FastTracker XI instrument"),
];

/// Fails if the file is of a known kind, other than MPEG audio.
pub(super) fn reject_known(file: &[u8]) -> Result<()> {
    let has = |at: usize, magic: &[u8]| has_magic(file, at, magic);
    if let Some(kind) = identify(file, UNSUPPORTED) {
        return Err(unsupported(kind));
    }
    let not_audio =
        |kind: &str, remedy: &str| Err(Error::data(format!("the file is {kind}")).remedy(remedy));
    if has(0, b"version https://git-lfs") {
        return not_audio("a Git LFS pointer, not the audio itself", "Run `git lfs pull`.");
    }
    if has(0, b"\x93NUMPY") {
        return not_audio("a NumPy array, not encoded audio", "Read it with decode_npy().");
    }
    if has(0, b"MThd") {
        return not_audio("MIDI, which holds notes and no sound", "Render it to FLAC or WAV.");
    }
    if has(0, b"\x89PNG") || has(0, b"\xff\xd8\xff") || has(0, b"GIF8") || has(8, b"WEBP") {
        return not_audio("an image, not audio", "Read it with decode_image().");
    }
    if has(0, b"PK\x03\x04") || has(0, b"\x1f\x8b\x08") || has(257, b"ustar") {
        return not_audio("an archive, not audio", "Unpack it first.");
    }
    if (0..4).all(|packet| has(188 * packet, b"G")) {
        return Err(unsupported("an MPEG transport stream"));
    }
    Ok(())
}

/// The error for any other file. These signatures are so short that a piece of an MPEG stream
/// could begin with one.
pub(super) fn unknown(file: &[u8]) -> Error {
    let htk_size = big_endian(file, 0, 4).map(|samples| 12 + 2 * samples);
    unsupported(match file {
        [0xff, 0xf0 | 0xf1 | 0xf8 | 0xf9, ..] => "a raw AAC (ADTS) stream",
        [0xff, 0xe2 | 0xe3 | 0xf2..=0xf5 | 0xfa..=0xfd, 0..=0x0b, ..] => "free-format MPEG audio",
        [0x0b, 0x77, ..] => "AC-3 audio",
        [0x64, 0xa3, 0..=7, 0, ..] | [0, 0..=7, 0xa3, 0x64, ..] => "IRCAM audio",
        [0xf0, 0x7e, _, 1, ..] => "a MIDI sample dump (SDS)",
        [1, 4, b' '..=b'~', b' '..=b'~', ..] => "Akai MPC2K audio",
        [_, _, _, _, _, _, _, _, 0, 2, 0, 0, ..] if htk_size == Some(file.len() as u64) => {
            "HTK audio"
        }
        _ => {
            let start = file[..file.len().min(16)].escape_ascii();
            return Error::data(format!(
                "the file is in no audio format that flatbatch knows: it begins with \"{start}\""
            ))
            .remedy("If it is raw samples, convert it to WAV. Otherwise pass on_error=\"skip\".");
        }
    })
}
