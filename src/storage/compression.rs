//! Files that are compressed whole, read as streams.

use std::io::{self, BufRead, BufReader, Read};

use super::snappy::Snappy;
use crate::sys::HeapReservation;
use crate::types::{ByteSize, Error};

const BUFFER: usize = 128 << 10;
/// The most output that a codec may look back at. It is zstd's own default, and twice `xz -9`'s.
const LARGEST_WINDOW: u64 = 128 << 20;
/// What is assumed of a file that does not say, and is as much as the usual settings take.
const USUAL_WINDOW: u64 = 8 << 20;
/// Enough of a file to hold the size of its window.
const HEAD: u64 = 64;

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

    /// As [`reader`](Self::reader), with its window claimed from the loader's memory limit.
    pub fn stream<'r>(self, input: impl Read + 'r) -> io::Result<Box<dyn Read + 'r>> {
        let input = peeked(input)?;
        let window = self.window(input.get_ref().0.get_ref()).unwrap_or(USUAL_WINDOW);
        if window > LARGEST_WINDOW {
            let (window, limit) = (ByteSize(window), ByteSize(LARGEST_WINDOW));
            let cause = format!("its compression needs a window of {window}, of {limit} at most");
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        let _window = HeapReservation::claim(window as usize).map_err(Error::from)?;
        Ok(Box::new(Stream { reader: self.reader(input)?, _window }))
    }

    /// The memory that it takes to unpack a file that begins with `head`.
    pub fn window(self, head: &[u8]) -> Option<u64> {
        Some(match (self, head) {
            (Self::Gzip, _) => 64 << 10,
            (Self::Snappy, _) => 512 << 10,
            (Self::Bzip2, [_, _, _, level @ b'1'..=b'9', ..]) => u64::from(level - b'0') * 420_000,
            // The last filter of the first block is LZMA2, whose one property is that size.
            (Self::Xz, _) => {
                let filter = head.get(14..)?.windows(3).find(|at| at[..2] == [0x21, 1])?;
                (2 | u64::from(filter[2] & 1)) << (filter[2].min(40) / 2 + 11)
            }
            // A frame of one segment states its size instead.
            (Self::Zstd, [0x28, _, _, _, flags, ..]) if flags & 0x20 != 0 => {
                zstd::zstd_safe::get_frame_content_size(head).ok()??
            }
            (Self::Zstd, [0x28, _, _, _, _, size, ..]) => u64::from(8 + size % 8) << (7 + size / 8),
            (Self::Brotli, [0x11, bits, ..]) => 1 << (bits & 63),
            (Self::Brotli, [bits, ..]) => 1 << (17 + bits / 2 % 8 * (bits & 1)),
            _ => return None,
        })
    }

    pub fn reader<'r>(self, input: impl Read + 'r) -> io::Result<Box<dyn Read + 'r>> {
        let input = BufReader::with_capacity(BUFFER, input);
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Xz => {
                let most_kib = LARGEST_WINDOW as u32 / 1024 + 1024;
                Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, most_kib))
            }
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            Self::Brotli => Box::new(brotli_decompressor::Decompressor::new(input, BUFFER)),
            Self::Snappy => Box::new(Snappy::new(input)?),
        })
    }
}

struct Stream<'r> {
    reader: Box<dyn Read + 'r>,
    _window: HeapReservation,
}

impl Read for Stream<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.reader.read(bytes)
    }
}

/// All of `input`, with its head at hand.
fn peeked<R: Read>(mut input: R) -> io::Result<io::Chain<io::Cursor<Vec<u8>>, R>> {
    let mut head = Vec::new();
    input.by_ref().take(HEAD).read_to_end(&mut head)?;
    Ok(io::Cursor::new(head).chain(input))
}

/// What `input` holds, unpacked if its content says that it is compressed.
pub(crate) fn unpacked<'r>(input: impl Read + 'r) -> io::Result<impl BufRead + 'r> {
    let whole = peeked(input)?;
    let plain = match Codec::of(whole.get_ref().0.get_ref()) {
        Some(codec) => codec.stream(whole)?,
        None => Box::new(whole),
    };
    Ok(BufReader::with_capacity(BUFFER, plain))
}
