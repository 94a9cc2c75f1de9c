//! Many growing streams of bytes in one temporary file, so that a wide table needs neither a file
//! for each column nor memory for each row.
//!
//! A stream is a chain of chunks. Each begins with the offset and the length of the next.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::types::{Error, Result};

/// The total size of all streams' write buffers.
const BUFFERED: usize = 2 << 20;
const MIN_CHUNK_BYTES: usize = 1 << 10;
const MAX_CHUNK_BYTES: usize = 128 << 10;

/// The offset and the length of a chunk. A length of 0 ends the chain.
type Link = [u64; 2];
const LINK: usize = size_of::<Link>();

pub(super) struct Spool {
    file: File,
    end: u64,
    streams: Vec<Stream>,
    chunk: usize,
}

#[derive(Clone)]
struct Stream {
    first: Link,
    last: Option<u64>,
    /// The next chunk, with room for its link.
    buffer: Vec<u8>,
}

impl Spool {
    pub fn new(file: File) -> Self {
        Self { file, end: 0, streams: Vec::new(), chunk: MAX_CHUNK_BYTES }
    }

    /// Lets `write` append to a stream. What one call writes stays in one chunk.
    #[inline]
    pub fn append(&mut self, stream: usize, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        if stream >= self.streams.len() {
            self.streams
                .resize(stream + 1, Stream { first: [0; 2], last: None, buffer: vec![0; LINK] });
            self.chunk = (BUFFERED / self.streams.len()).clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES);
        }
        let buffer = &mut self.streams[stream].buffer;
        write(buffer);
        if buffer.len() < self.chunk { Ok(()) } else { self.flush(stream).map_err(failed) }
    }

    fn flush(&mut self, stream: usize) -> io::Result<()> {
        let Stream { first, last, buffer } = &mut self.streams[stream];
        let link = [self.end, buffer.len() as u64];
        self.file.write_all_at(buffer, self.end)?;
        match last.replace(self.end) {
            Some(before) => self.file.write_all_at(bytemuck::bytes_of(&link), before)?,
            None => *first = link,
        }
        self.end += link[1];
        buffer.truncate(LINK);
        buffer.shrink_to(2 * self.chunk);
        Ok(())
    }

    /// Calls `visit` with each chunk of a stream, which can be read only once.
    pub fn drain(
        &mut self,
        stream: usize,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let Some(Stream { first, buffer, .. }) = self.streams.get_mut(stream) else {
            return Ok(());
        };
        let (mut next, mut chunk) = (*first, Vec::new());
        while let [offset, len @ (1..)] = next {
            chunk.resize(len as usize, 0);
            self.file.read_exact_at(&mut chunk, offset).map_err(failed)?;
            next = bytemuck::pod_read_unaligned(&chunk[..LINK]);
            visit(&chunk[LINK..])?;
        }
        std::mem::take(buffer).get(LINK..).map_or(Ok(()), visit)
    }
}

pub(super) fn failed(why: io::Error) -> Error {
    Error::io("cannot write the dataset's index", &why)
        .remedy("Free some space, or name another cache_dir or FLATBATCH_CACHE.")
}
