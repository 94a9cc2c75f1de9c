//! The messages of a file or a stream, one after another. Their bodies are skipped.

use std::ops::Range;

use arrow_ipc::{Block, Message};
use arrow_schema::Schema;

use super::format::{FEATHER_1_MAGIC, FILE_MAGIC};
use crate::source::formats::shared::columnar::hints::{limits, mend_strings};
use crate::source::formats::shared::columnar::input::Input;
use crate::storage::{Codec, Location, Stat};
use crate::types::{ByteSize, Error, Result};

const MAX_HEADER_BYTES: u64 = 256 << 20;
/// How much is read at once. In a store, that may spare the requests for further small batches.
const LOCAL_READ: u64 = 4 << 10;
const REMOTE_READ: u64 = 256 << 10;
const CONTINUATION: [u8; 4] = [0xff; 4];

/// A file's bytes, of which the latest that were read are kept.
pub(super) struct Reader<'f> {
    input: Input<'f>,
    pub is_local: bool,
    size: u64,
    start: u64,
    bytes: Vec<u8>,
}

pub(super) struct Messages<'f> {
    pub reader: Reader<'f>,
    places: Places,
    /// The FlatBuffer of the latest message.
    header: Vec<u8>,
    /// What is odd about the way in which a stream ended.
    pub ending: Option<&'static str>,
}

enum Places {
    /// Where a stream's next message begins.
    Next(u64),
    /// Those that a file's footer lists, with the dictionaries first.
    Listed(std::vec::IntoIter<u64>),
}

impl Reader<'_> {
    pub fn read(&mut self, at: u64, len: u64) -> Result<&[u8]> {
        let end = self.check(at, len)?.end;
        if at < self.start || end > self.start + self.bytes.len() as u64 {
            let least = if self.is_local { LOCAL_READ } else { REMOTE_READ };
            self.input.begin(at..end.max(at + least).min(self.size))?;
            (self.start, self.bytes) = (at, self.input.read_bytes(self.input.left())?);
        }
        Ok(&self.bytes[(at - self.start) as usize..][..len as usize])
    }

    /// The range of `len` bytes from `at` on, if the file has them.
    fn check(&self, at: u64, len: u64) -> Result<Range<u64>> {
        let end = at.checked_add(len).filter(|&end| end <= self.size).ok_or_else(|| {
            let size = self.size;
            Error::data(format!("it claims {len} bytes at byte {at}, but ends at {size}, so it is cut short or is not Arrow"))
        })?;
        Ok(at..end)
    }

    fn length(&mut self, at: u64) -> Result<u64> {
        Ok(bytemuck::pod_read_unaligned::<u32>(self.read(at, 4)?).into())
    }

    fn header(&mut self, at: u64, len: u64) -> Result<Vec<u8>> {
        if self.check(at, len).map(|_| len > MAX_HEADER_BYTES)? {
            let limit = ByteSize(MAX_HEADER_BYTES);
            return Err(Error::data(format!(
                "the header at byte {at} claims {len} bytes (the limit is {limit})"
            )));
        }
        self.read(at, len).map(<[u8]>::to_vec)
    }
}

impl<'f> Messages<'f> {
    /// Also gives the schema.
    pub fn open(file: &'f Location, stat: Stat) -> Result<(Self, Schema)> {
        let (input, is_local) = (Input::new(file, stat, Vec::new())?, file.local().is_some());
        let mut reader = Reader { input, is_local, size: stat.size, start: 0, bytes: Vec::new() };
        let head = reader.read(0, stat.size.min(32))?;
        refuse_other_kinds(head)?;
        let is_file = head.starts_with(FILE_MAGIC);
        let mut messages =
            Self { reader, places: Places::Next(0), header: Vec::new(), ending: None };
        let schema = if is_file { messages.read_footer() } else { messages.read_first() }?;
        Ok((messages, schema))
    }

    fn read_footer(&mut self) -> Result<Schema> {
        let (size, reader) = (self.reader.size, &mut self.reader);
        if size < 18 || reader.read(size - 6, 6)? != FILE_MAGIC {
            return Err(Error::data(format!(
                "it ends at byte {size} without ARROW1, so it is cut short"
            )));
        }
        let len = reader.length(size - 10)?;
        let mut bytes = reader.header((size - 10).saturating_sub(len), len)?;
        mend_strings(&mut bytes, |bytes| {
            arrow_ipc::root_as_footer_with_opts(&limits(), bytes).err()
        });
        let footer = arrow_ipc::root_as_footer_with_opts(&limits(), &bytes)
            .map_err(|why| damaged("its footer", why))?;
        let blocks =
            [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten();
        self.places = Places::Listed(
            Vec::from_iter(blocks.map(|block: &Block| block.offset() as u64)).into_iter(),
        );
        convert(footer.schema())
    }

    fn read_first(&mut self) -> Result<Schema> {
        convert(self.next()?.and_then(|(message, _, _)| message.header_as_schema()))
    }

    /// The next message, the range of its body, and a way to read that.
    pub fn next(&mut self) -> Result<Option<(Message<'_>, Range<u64>, &mut Reader<'f>)>> {
        let Self { reader, places, header, ending } = self;
        let start = match places {
            Places::Next(at) if *at == reader.size => {
                *ending = Some("has no marker at its end, so it may be cut short");
                None
            }
            Places::Next(at) => Some(*at),
            Places::Listed(places) => places.next(),
        };
        let Some(start) = start else { return Ok(None) };
        // Streams before Arrow 0.15 have no marker before a length.
        let at = if reader.read(start, 4)? == CONTINUATION { start + 8 } else { start + 4 };
        let len = reader.length(at - 4)?;
        if len == 0 && matches!(places, Places::Next(_)) {
            *ending = (at < reader.size)
                .then_some("goes on after the end of its stream, and the rest is not read");
            return Ok(None);
        }
        *header = reader.header(at, len)?;
        if start == 0 {
            mend_strings(header, |bytes| {
                arrow_ipc::root_as_message_with_opts(&limits(), bytes).err()
            });
        }
        let message = arrow_ipc::root_as_message_with_opts(&limits(), header)
            .map_err(|why| damaged(format_args!("the message at byte {start}"), why))?;
        let body = reader.check(at + len, message.bodyLength() as u64)?;
        if let Places::Next(next) = places {
            *next = body.end;
        }
        Ok(Some((message, body, reader)))
    }
}

fn refuse_other_kinds(head: &[u8]) -> Result<()> {
    let (cause, remedy) = match head {
        _ if head.starts_with(FEATHER_1_MAGIC) => {
            ("it is a Feather file of version 1", "Write it again with version=2.")
        }
        _ if head.starts_with(b"version https://git-lfs") => {
            ("it is a Git LFS pointer", "Run `git lfs pull`.")
        }
        _ if head.starts_with(b"PAR1") => ("it is Parquet", "Pass format=\"parquet\"."),
        _ if Codec::of(head).is_some() => {
            ("it is compressed as a whole", "Unpack it, or write it with compression=\"zstd\".")
        }
        _ => return Ok(()),
    };
    Err(Error::data(cause).remedy(remedy))
}

fn convert(schema: Option<arrow_ipc::Schema<'_>>) -> Result<Schema> {
    let schema =
        schema.ok_or_else(|| Error::data("it has no schema, so it is empty or is not Arrow"))?;
    if !schema.endianness().equals_to_target_endianness() {
        return Err(
            Error::data("it is big-endian").remedy("Read it with pyarrow, and write it again.")
        );
    }
    arrow_ipc::convert::try_fb_to_schema(schema).map_err(|why| damaged("its schema", why))
}

fn damaged(what: impl std::fmt::Display, why: impl ToString) -> Error {
    let why = why.to_string();
    Error::data(format!(
        "{what} is damaged ({})",
        why.lines().next().unwrap_or_default().trim_end_matches('.')
    ))
}
