//! The bytes of one row group, read forwards from a disk or from one request to a store.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;

use crate::storage::{Location, Stat};
use crate::types::{Error, Result};

/// A gap that is larger than this is worth another request.
const MAX_GAP_BYTES: u64 = 1 << 20;
/// The read buffer. It is small because values that are read in place are skipped over.
const BUFFER: usize = 4096;

/// Reads up to the end of the current chunk.
pub(crate) struct Input<'i> {
    file: &'i Location,
    stat: Stat,
    /// The chunks that will be read, in the order of the file.
    chunks: Vec<Range<u64>>,
    stream: Stream<'i>,
    at: u64,
    end: u64,
}

enum Stream<'i> {
    Local(BufReader<File>),
    /// With the end of the range that was asked for.
    Remote(Box<dyn Read + 'i>, u64),
}

impl<'i> Input<'i> {
    pub fn new(file: &'i Location, stat: Stat, chunks: Vec<Range<u64>>) -> Result<Self> {
        let stream = if file.local().is_some() {
            let opened = file.open()?;
            if Stat::of(&opened.metadata().map_err(unreadable)?) != stat {
                return Err(file.changed());
            }
            Stream::Local(BufReader::with_capacity(BUFFER, opened))
        } else {
            Stream::Remote(Box::new(io::empty()), 0)
        };
        Ok(Self { file, stat, chunks, stream, at: 0, end: 0 })
    }

    /// The offset in the file of the next byte.
    pub fn at(&self) -> u64 {
        self.at
    }

    /// The bytes that the chunk has left.
    pub fn left(&self) -> u64 {
        self.end - self.at
    }

    /// Goes to the start of a chunk.
    pub fn begin(&mut self, chunk: Range<u64>) -> Result<()> {
        self.end = chunk.end;
        if let Stream::Remote(_, asked) = self.stream
            && (chunk.start < self.at || self.end > asked)
        {
            let later = self.chunks.iter().filter(|later| later.start >= chunk.start);
            let end = later.fold(self.end, |end, later| match later.start <= end + MAX_GAP_BYTES {
                true => end.max(later.end),
                false => end,
            });
            // Closes the previous response before making the next request.
            self.stream = Stream::Remote(Box::new(io::empty()), 0);
            self.stream = Stream::Remote(self.file.read_range(self.stat, chunk.start..end)?, end);
            self.at = chunk.start;
        }
        self.go_to(chunk.start)
    }

    /// Within a chunk, it only goes forwards.
    pub fn go_to(&mut self, to: u64) -> Result<()> {
        let moved = match &mut self.stream {
            Stream::Local(file) => file.seek_relative(to as i64 - self.at as i64),
            Stream::Remote(body, _) => {
                io::copy(&mut body.take(to - self.at), &mut io::sink()).map(drop)
            }
        };
        self.at = to;
        moved.map_err(unreadable)
    }

    /// Reads the next `len` bytes.
    pub fn read_bytes(&mut self, len: u64) -> Result<Vec<u8>> {
        if len > self.left() {
            return Err(unreadable(io::ErrorKind::UnexpectedEof.into()));
        }
        let mut bytes = vec![0; len as usize];
        self.read_exact(&mut bytes).map_err(unreadable)?;
        Ok(bytes)
    }
}

impl Read for Input<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let wanted = bytes.len().min(self.left() as usize);
        let read = match &mut self.stream {
            _ if wanted == 0 => 0,
            Stream::Local(file) => file.read(&mut bytes[..wanted])?,
            Stream::Remote(body, _) => body.read(&mut bytes[..wanted])?,
        };
        self.at += read as u64;
        Ok(read)
    }
}

pub(crate) fn unreadable(why: io::Error) -> Error {
    match why.kind() {
        io::ErrorKind::UnexpectedEof => Error::data("it ends too early"),
        _ => Error::io("it cannot be read", &why),
    }
}
