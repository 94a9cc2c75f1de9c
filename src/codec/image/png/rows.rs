//! The rows of a PNG that is not interlaced, inflated but still filtered.

use png::{Decoded, StreamingDecoder, UnfilterRegion};

use super::to_error;
use super::unfilter::PAETH;
use crate::codec::image::undecodable;
use crate::types::Result;

/// Deflate looks this far back.
const WINDOW: usize = 32 << 10;
/// What is inflated between two moves of the window to the buffer's start.
const STRETCH: usize = 64 << 10;

pub(super) struct Rows<'a> {
    decoder: StreamingDecoder,
    /// The file from where the decoder is.
    rest: &'a [u8],
    buffer: Vec<u8>,
    inflated: UnfilterRegion,
    /// Where in the buffer the next row begins, and where the last row would end.
    next: usize,
    end: usize,
    /// The bytes of a row, with that of its filter.
    row_len: usize,
    is_flushed: bool,
}

impl<'a> Rows<'a> {
    /// The heap that its buffer takes.
    pub fn buffer_len(row_len: usize) -> usize {
        WINDOW + STRETCH + row_len
    }

    pub fn new(file: &'a [u8], row_len: usize, height: usize) -> Self {
        let mut decoder = StreamingDecoder::new();
        decoder.set_ignore_text_chunk(true);
        decoder.set_ignore_iccp_chunk(true);
        let end = row_len * height;
        let (buffer, inflated) = (vec![0; Self::buffer_len(row_len).min(end)], Default::default());
        Self { decoder, rest: file, buffer, inflated, next: 0, end, row_len, is_flushed: false }
    }

    /// Leaves the chunks' checksums unchecked, for a file that has passed them before.
    pub fn trust(&mut self) {
        self.decoder.set_ignore_crc(true);
    }

    /// The next row's filter and bytes. The image must have one more.
    pub fn next(&mut self) -> Result<(u8, &[u8])> {
        while self.inflated.filled - self.next < self.row_len {
            if self.is_flushed {
                return Err(undecodable("PNG", true));
            } else if self.inflated.filled == self.buffer.len() {
                self.make_room();
            }
            self.advance(true)?;
        }
        let row = &self.buffer[self.next..][..self.row_len];
        self.next += self.row_len;
        if row[0] > PAETH {
            return Err(undecodable("PNG", false));
        }
        Ok((row[0], &row[1..]))
    }

    /// Checks the chunks that hold the rest of the image's data. Like Pillow, this ignores whatever
    /// that would inflate to.
    pub fn finish(mut self) -> Result<()> {
        while !self.is_flushed {
            self.advance(false)?;
        }
        Ok(())
    }

    fn make_room(&mut self) {
        let UnfilterRegion { available, filled } = self.inflated;
        let done = self.next.min(available);
        self.buffer.copy_within(done.., 0);
        self.inflated = UnfilterRegion { available: available - done, filled: filled - done };
        (self.next, self.end) = (self.next - done, self.end - done);
        self.buffer.truncate(self.end);
    }

    fn advance(&mut self, inflates: bool) -> Result<()> {
        if self.rest.is_empty() {
            return Err(undecodable("PNG", true));
        }
        let mut to = inflates.then(|| self.inflated.as_buf(&mut self.buffer));
        let (taken, event) = self.decoder.update(self.rest, to.as_mut()).map_err(to_error)?;
        self.rest = &self.rest[taken..];
        self.is_flushed = matches!(event, Decoded::ImageDataFlushed);
        Ok(())
    }
}
