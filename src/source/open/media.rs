//! Images and audio files, told by the endings of their names.

use serde::Deserialize;

/// A few of these cannot be decoded. They are listed so that they are refused, not lost in
/// silence. The folder index's version must change with these lists.
pub(crate) const IMAGES: [&str; 21] = [
    "jpg", "jpeg", "png", "webp", "bmp", "gif", "tif", "tiff", "ppm", "pgm", "pbm", "pnm", "jpe",
    "jfif", "mpo", "avif", "avifs", "heic", "heif", "jxl", "jp2",
];
pub(crate) const AUDIO: [&str; 27] = [
    "wav", "flac", "mp3", "ogg", "m4a", "opus", "aac", "oga", "aif", "aiff", "aifc", "au", "snd",
    "sph", "nist", "caf", "w64", "rf64", "wave", "bwf", "mp1", "mp2", "mka", "weba", "m4b", "wma",
    "amr",
];

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Media {
    Image,
    Audio,
}

impl Media {
    pub const ALL: [Self; 2] = [Self::Image, Self::Audio];

    /// What a file of this name holds.
    pub fn of(name: &[u8]) -> Option<Self> {
        Self::with_ending(&name[memchr::memrchr(b'.', name)? + 1..])
    }

    /// What a file holds whose name ends in a dot and `ending`.
    pub fn with_ending(ending: &[u8]) -> Option<Self> {
        let among = |known: &[&str]| {
            known.iter().any(|known| ending.eq_ignore_ascii_case(known.as_bytes()))
        };
        if among(&IMAGES) { Some(Self::Image) } else { among(&AUDIO).then_some(Self::Audio) }
    }

    pub fn other(self) -> Self {
        Self::ALL[1 - self as usize]
    }

    /// The field that has a file's bytes.
    pub fn field(self) -> &'static str {
        ["image", "audio"][self as usize]
    }

    /// What a message calls one file.
    pub fn noun(self) -> &'static str {
        ["image", "audio file"][self as usize]
    }
}

pub(crate) fn is_media(name: &[u8]) -> bool {
    Media::of(name).is_some()
}
