//! The buffers of one leaf of a record batch, read whole and unpacked.

use std::io::Read;

use super::layout::{Level, Span, codec};
use crate::source::formats::shared::columnar::input::Input;
use crate::storage::Codec;
use crate::sys::HeapReservation;
use crate::types::{ByteSize, Error, Result};

const MAX_BUFFER_BYTES: u64 = 4 << 30;
/// The most that a codec needs besides its output: lz4's blocks, or zstd's window.
const MAX_WINDOW_BYTES: u64 = 16 << 20;

/// In the order of the file. The claims are dropped after the memory that they stand for.
pub(super) struct Buffers(Vec<(Span, Vec<u8>, HeapReservation)>);

/// The buffers of `levels` that are not empty, in the order of the file, each with its codec.
pub(super) fn spans(levels: &[Level]) -> Vec<(Span, u32)> {
    let all = levels.iter().flat_map(|level| level.buffers.map(|span| (span, level.codec)));
    let mut spans: Vec<_> = all.filter(|(span, _)| span.len > 0).collect();
    spans.sort_unstable();
    spans.dedup();
    spans
}

impl Buffers {
    pub fn read(input: &mut Input<'_>, levels: &[Level]) -> Result<Self> {
        let read = |(span, codec): (Span, u32)| {
            input.begin(span.start..span.start + span.len)?;
            let (bytes, claim) = read_one(input, codec)
                .map_err(|error| error.at(format_args!("the buffer at byte {}", span.start)))?;
            Ok((span, bytes, claim))
        };
        spans(levels).into_iter().map(read).collect::<Result<_>>().map(Self)
    }

    pub fn get(&self, span: Span) -> &[u8] {
        self.0.binary_search_by_key(&span, |&(own, ..)| own).map_or(&[], |at| &self.0[at].1)
    }
}

fn read_one(input: &mut Input<'_>, codec: u32) -> Result<(Vec<u8>, HeapReservation)> {
    // A compressed buffer begins with its size, which is -1 if it was not worth compressing.
    let claimed = match codec {
        codec::NONE => -1,
        _ => bytemuck::pod_read_unaligned::<i64>(&input.read_bytes(8)?),
    };
    let (stored, size) = (input.left(), if claimed == -1 { input.left() } else { claimed as u64 });
    if size.max(stored) > MAX_BUFFER_BYTES {
        let (size, limit) = (ByteSize(size.max(stored)), ByteSize(MAX_BUFFER_BYTES));
        return Err(Error::data(format!("it claims {size}, over the limit of {limit}"))
            .remedy("Write the file again, with smaller record batches."));
    }
    let passing = if claimed == -1 { 0 } else { stored + (3 * size).min(MAX_WINDOW_BYTES) };
    let mut claim = HeapReservation::claim((size + passing) as usize)?;
    let mut bytes = input.read_bytes(stored)?;
    if claimed != -1 {
        bytes = decompress(codec, &bytes, size).ok_or_else(|| {
            Error::data(format!("it does not unpack to the {size} bytes that it claims"))
        })?;
    }
    claim.shrink(bytes.len());
    Ok((bytes, claim))
}

fn decompress(codec: u32, compressed: &[u8], size: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    if size > 0 {
        let reader = match codec {
            codec::LZ4 => Box::new(lz4_flex::frame::FrameDecoder::new(compressed)),
            _ => Codec::Zstd.reader(compressed).ok()?,
        };
        bytes.try_reserve_exact(size as usize + 1).ok()?;
        reader.take(size + 1).read_to_end(&mut bytes).ok()?;
    }
    (bytes.len() as u64 == size).then_some(bytes)
}
