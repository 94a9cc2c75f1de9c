//! Unpacks a strip or a tile.

use std::io::Read;

use flate2::{Decompress, FlushDecompress};
use weezl::decode::Configuration;
use weezl::{BitOrder, LzwStatus};

use super::super::{Context, DEFLATE_RATIO, LZW_RATIO, unsupported, webp};
use super::page::{Chunk, Page};
use super::{damaged, fax, jpeg, samples};
use crate::codec::pixels::picture::Region;
use crate::storage::Codec;
use crate::sys::Scratch;
use crate::types::{DType, Error, Result};

/// More than the state of any of the libraries, apart from an LZMA dictionary.
pub(super) const STATE_BYTES: usize = 256 << 10;
/// The dictionary of xz's highest preset.
const LARGEST_DICTIONARY: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Compression {
    None,
    Fax(fax::Coding),
    Lzw,
    Jpeg,
    Deflate,
    PackBits,
    Lzma,
    Zstd,
    WebP,
}

impl Compression {
    pub fn from_code(code: u32) -> Result<Self> {
        let name = match code {
            1 => return Ok(Self::None),
            2 => return Ok(Self::Fax(fax::Coding::RunLengths)),
            3 => return Ok(Self::Fax(fax::Coding::Group3)),
            4 => return Ok(Self::Fax(fax::Coding::Group4)),
            5 => return Ok(Self::Lzw),
            7 => return Ok(Self::Jpeg),
            8 | 32946 => return Ok(Self::Deflate),
            32773 => return Ok(Self::PackBits),
            34925 => return Ok(Self::Lzma),
            34926 | 50000 => return Ok(Self::Zstd),
            34927 | 50001 => return Ok(Self::WebP),
            6 => "old-style JPEG",
            32766 => "NeXT",
            32771 => "word-aligned fax",
            32809 => "ThunderScan",
            32909 => "PixarLog",
            33003..=33005 | 34712 => "JPEG 2000",
            34661 => "JBIG",
            34676 | 34677 => "SGILog",
            34887 => "LERC",
            34933 => "PNG",
            22610 | 34934 => "JPEG XR",
            50002 | 52546 => "JPEG XL",
            _ => return Err(unsupported(format_args!("a TIFF with compression number {code}"))),
        };
        Err(unsupported(format_args!("a TIFF with {name} compression")))
    }

    /// Whether each chunk is an image file of its own.
    pub fn is_image_format(self) -> bool {
        matches!(self, Self::Jpeg | Self::WebP)
    }

    /// Fails unless this compression supports the page's sample type and bands.
    pub fn check(self, page: &Page<'_>) -> Result<()> {
        let (bits, bands) = (page.bits, page.chunk_bands);
        let is_bytes = bits == 8 && page.dtype == DType::U8;
        let name = match self {
            Self::Fax(_) if (bits, bands) != (1, 1) => "fax",
            Self::Jpeg if !is_bytes || !matches!(bands, 1 | 3 | 4) => "JPEG",
            Self::WebP if !is_bytes || !matches!(bands, 3 | 4) => "WebP",
            _ => return Ok(()),
        };
        Err(unsupported(format_args!("a {name}-compressed TIFF with {bands} bands of {bits} bits")))
    }

    /// The most bytes that one compressed byte can give.
    pub fn max_ratio(self) -> usize {
        match self {
            Self::None => 1,
            Self::PackBits => 64,
            Self::Deflate => DEFLATE_RATIO,
            Self::Lzw => LZW_RATIO,
            Self::Jpeg => 4096,
            Self::Lzma => 8192,
            Self::Zstd => 32768,
            Self::Fax(_) | Self::WebP => usize::MAX,
        }
    }
}

/// The buffers and the libraries' states, which the chunks of pages with one layout share.
#[derive(Default)]
pub(super) struct Decompressor<'a> {
    unpacked: &'a mut [u8],
    /// A row for the floating-point predictor.
    row: &'a mut [u8],
    /// The compressed data, when the bits of each byte must first be reversed.
    ordered: &'a mut [u8],
    deflate: Option<Decompress>,
    lzw: Option<weezl::decode::Decoder>,
    zstd: Option<zstd::bulk::Decompressor<'static>>,
    fax: Option<fax::Decoder<'a>>,
    jpeg_scratch: Option<Scratch>,
}

impl<'a> Decompressor<'a> {
    /// The rows of `chunk` that lie in the image, in native byte order and with no predictor.
    pub fn run<'s>(
        &'s mut self,
        page: &Page<'_>,
        chunk: &Chunk<'_>,
        mut data: &'s [u8],
        context: &Context<'a>,
    ) -> Result<&'s [u8]> {
        let (scratch, needed) = (context.scratch, page.bytes_in(chunk.height));
        if page.reversed {
            let ordered = grown_to(&mut self.ordered, data.len(), scratch)?;
            ordered.iter_mut().zip(data).for_each(|(to, byte)| *to = byte.reverse_bits());
            data = ordered;
        }
        if page.compression == Compression::None && !samples::needs_swapping(page) {
            return Ok(data);
        }
        let whole = grown_to(&mut self.unpacked, page.bytes_in(page.chunk_height), scratch)?;
        let out = &mut whole[..needed];
        let unpacked = match page.compression {
            Compression::None => data.get(..needed).map(|data| out.copy_from_slice(data)),
            Compression::PackBits => unpack_bits(data, out),
            Compression::Lzw => unpack_lzw(&mut self.lzw, data, out),
            // These reach their checksum only if the buffer can take the whole chunk.
            Compression::Deflate => {
                let state = self.deflate.get_or_insert_with(|| Decompress::new(true));
                state.reset(true);
                let status = state.decompress(data, whole, FlushDecompress::Finish);
                (status.is_ok() && state.total_out() >= needed as u64).then_some(())
            }
            Compression::Zstd => {
                let state = self.zstd.get_or_insert_default();
                state.decompress_to_buffer(data, whole).is_ok_and(|len| len >= needed).then_some(())
            }
            Compression::Lzma => unpack_lzma(data, out, scratch)?,
            Compression::Fax(coding) => {
                let decoder = match &mut self.fax {
                    Some(decoder) => decoder,
                    none => none.insert(fax::Decoder::new(page, coding, scratch)?),
                };
                decoder.decode(data, out)
            }
            Compression::Jpeg => {
                let chunk_scratch = self.jpeg_scratch.get_or_insert_default();
                Some(jpeg::decode(page, chunk, data, out, chunk_scratch, context)?)
            }
            Compression::WebP => unpack_webp(page, chunk, data, out, scratch)?,
        };
        unpacked.ok_or_else(|| undecodable(chunk))?;
        let row = grown_to(&mut self.row, page.stride(), scratch)?;
        samples::undo_prediction(page, &mut whole[..needed], row);
        Ok(&whole[..needed])
    }
}

pub(super) fn undecodable(chunk: &Chunk<'_>) -> Error {
    damaged(format_args!("the pixels from row {}, column {} cannot be decoded", chunk.y, chunk.x))
}

/// The first `len` bytes of `buffer`, which is replaced if it is too short.
fn grown_to<'b, 'a>(
    buffer: &'b mut &'a mut [u8],
    len: usize,
    scratch: &'a Scratch,
) -> Result<&'b mut [u8]> {
    if buffer.len() < len {
        *buffer = scratch.zeroed(len.max(2 * buffer.len()))?;
    }
    Ok(&mut buffer[..len])
}

fn unpack_bits(mut data: &[u8], mut out: &mut [u8]) -> Option<()> {
    while !out.is_empty() {
        let header = *data.split_off_first()?;
        let len = (usize::from((header as i8).unsigned_abs()) + 1).min(out.len());
        match header {
            ..128 => out.split_off_mut(..len)?.copy_from_slice(data.split_off(..len)?),
            128 => {}
            _ => out.split_off_mut(..len)?.fill(*data.split_off_first()?),
        }
    }
    Some(())
}

fn unpack_lzw(
    state: &mut Option<weezl::decode::Decoder>,
    mut data: &[u8],
    mut out: &mut [u8],
) -> Option<()> {
    // Like libtiff, it stops at the last byte that it needs, since many writers omit the end code.
    let decoder = state.get_or_insert_with(|| {
        let configuration = match data {
            // Before TIFF 6, codes were packed as in a GIF.
            [0, second, ..] if second & 1 == 1 => Configuration::new(BitOrder::Lsb, 8),
            _ => Configuration::with_tiff_size_switch(BitOrder::Msb, 8),
        };
        configuration.with_yield_on_full_buffer(true).build()
    });
    decoder.reset();
    let mut stalled = false;
    loop {
        let step = decoder.decode_bytes(data, out);
        (data, out) = (&data[step.consumed_in..], &mut out[step.consumed_out..]);
        let is_idle = step.consumed_in + step.consumed_out == 0;
        match step.status {
            _ if out.is_empty() => return Some(()),
            // A call may do no more than move a long string into the library's own buffer.
            Ok(LzwStatus::Ok | LzwStatus::NoProgress) if !(is_idle && stalled) => stalled = is_idle,
            _ => return None,
        }
    }
}

fn unpack_lzma(data: &[u8], out: &mut [u8], scratch: &Scratch) -> Result<Option<()>> {
    let dictionary = Codec::Xz.window(data).map(|size| size as usize);
    let Some(dictionary) = dictionary.filter(|&size| size <= LARGEST_DICTIONARY) else {
        return Ok(None);
    };
    let _dictionary = scratch.reserve(dictionary)?;
    let most_kib = ((dictionary + STATE_BYTES) / 1024) as u32;
    let mut reader = lzma_rust2::XzReader::new_mem_limit(data, false, most_kib);
    // One more read reaches the checksum.
    Ok(reader.read_exact(out).and_then(|()| reader.read(&mut [0])).ok().map(drop))
}

fn unpack_webp(
    page: &Page<'_>,
    chunk: &Chunk<'_>,
    data: &[u8],
    out: &mut [u8],
    scratch: &Scratch,
) -> Result<Option<()>> {
    let Ok(frame) = webp::Frame::first_of(data) else { return Ok(None) };
    let (width, height) = (frame.place.width, frame.place.height);
    if width != page.chunk_width || !(chunk.height..=page.chunk_height).contains(&height) {
        return Ok(None);
    }
    let mut loan = scratch.lend(width * height * 4)?;
    let decoded = frame.decode(Region::of(0..height, 0..width), loan.bytes(), scratch)?.ok();
    for (to, from) in out.chunks_exact_mut(page.chunk_bands).zip(loan.bytes().chunks_exact(4)) {
        to.copy_from_slice(&from[..page.chunk_bands]);
    }
    Ok(decoded)
}
