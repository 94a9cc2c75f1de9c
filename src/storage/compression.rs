//! Files that are compressed whole, read as streams.

use std::io::{self, BufRead, BufReader, Read};

use super::snappy::Snappy;

const BUFFER: usize = 128 << 10;

/// How a file is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Codec {
    Gzip,
    Bzip2,
    Xz,
    Zstd,
    Brotli,
    /// One raw block, without framing.
    Snappy,
}

impl Codec {
    /// The endings of compressed files' names.
    pub const ENDINGS: [&str; 5] = [".gz", ".bz2", ".xz", ".zst", ".zstd"];

    /// The codec of a file that begins with `head`. Brotli and Snappy cannot be told.
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, 0x26, ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn reader<'r>(self, input: impl Read + 'r) -> io::Result<Box<dyn Read + 'r>> {
        let input = BufReader::with_capacity(BUFFER, input);
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Xz => Box::new(lzma_rust2::XzReader::new(input, true)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            Self::Brotli => Box::new(brotli_decompressor::Decompressor::new(input, BUFFER)),
            Self::Snappy => Box::new(Snappy::new(input)?),
        })
    }
}

/// What `input` holds, unpacked if its content says that it is compressed.
pub(crate) fn unpacked<'r>(mut input: impl Read + 'r) -> io::Result<impl BufRead + 'r> {
    let mut head = Vec::new();
    input.by_ref().take(8).read_to_end(&mut head)?;
    let (codec, whole) = (Codec::of(&head), io::Cursor::new(head).chain(input));
    let plain = match codec {
        Some(codec) => codec.reader(whole)?,
        None => Box::new(whole),
    };
    Ok(BufReader::with_capacity(BUFFER, plain))
}
