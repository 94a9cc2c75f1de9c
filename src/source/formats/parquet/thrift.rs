//! Thrift's compact protocol, in which footers and page headers are written.
//!
//! The `parquet` crate's reader is private, and its footer parser recurses as deep as a file says.
//! This one limits the depth, and allocates nothing for a count that a file claims.
//!
//! Its callers match on bare field ids, which are those of the format's `parquet.thrift`.

use std::io::{self, Read};

use crate::source::formats::shared::columnar::input::unreadable;
use crate::types::{Error, Result};

const MAX_DEPTH: u32 = 32;

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
const STRUCT: u8 = 12;
const UUID: u8 = 13;

/// Reads one struct. A value that its visitor leaves unread is skipped.
pub(super) struct Thrift<R> {
    input: R,
    /// The type of the value that comes next, until it has been read.
    next: Option<u8>,
    depth: u32,
}

fn malformed() -> Error {
    Error::data("it is not valid Thrift")
}

fn byte(input: &mut impl Read) -> Result<u8> {
    let mut byte = [0];
    input.read_exact(&mut byte).map_err(unreadable)?;
    Ok(byte[0])
}

/// An unsigned LEB128 number.
pub(super) fn varint(input: &mut impl Read) -> Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = byte(input)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Error::data("a number in it has over 64 bits"))
}

impl<R: Read> Thrift<R> {
    pub fn new(input: R) -> Self {
        Self { input, next: Some(STRUCT), depth: 0 }
    }

    /// Calls `visit` with the id of each field of a struct.
    pub fn fields(&mut self, mut visit: impl FnMut(&mut Self, i64) -> Result<()>) -> Result<()> {
        self.enter(STRUCT..=STRUCT)?;
        let mut id = 0i64;
        while let head @ 1.. = byte(&mut self.input)? {
            id = if head < 16 { self.signed()? } else { id.wrapping_add((head >> 4).into()) };
            self.next = Some(head & 15);
            visit(self, id)?;
            self.skip()?;
        }
        self.depth -= 1;
        Ok(())
    }

    /// Calls `visit` for each element of a list.
    pub fn list(&mut self, mut visit: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.enter(LIST..=SET)?;
        let head = byte(&mut self.input)?;
        let len = if head >> 4 == 15 { varint(&mut self.input)? } else { (head >> 4).into() };
        for _ in 0..len {
            self.expect_element(head & 15);
            visit(self)?;
            self.skip()?;
        }
        self.depth -= 1;
        Ok(())
    }

    pub fn int(&mut self) -> Result<i64> {
        match self.next.take() {
            Some(BYTE) => Ok((byte(&mut self.input)? as i8).into()),
            Some(I16..=I64) => self.signed(),
            _ => Err(malformed()),
        }
    }

    /// A size, a count or an offset.
    pub fn size(&mut self) -> Result<u64> {
        let value = self.int()?;
        value.try_into().map_err(|_| Error::data(format!("it gives {value} as a size or a count")))
    }

    pub fn bool(&mut self) -> Result<bool> {
        let kind = self.next.take().filter(|kind| [TRUE, FALSE].contains(kind));
        Ok(kind.ok_or_else(malformed)? == TRUE)
    }

    fn signed(&mut self) -> Result<i64> {
        varint(&mut self.input).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn enter(&mut self, kinds: std::ops::RangeInclusive<u8>) -> Result<()> {
        self.depth += 1;
        let fits = self.next.take().is_some_and(|kind| kinds.contains(&kind));
        if fits && self.depth <= MAX_DEPTH { Ok(()) } else { Err(malformed()) }
    }

    /// Outside a struct, a boolean takes a byte.
    fn expect_element(&mut self, kind: u8) {
        self.next = Some(if matches!(kind, TRUE | FALSE) { BYTE } else { kind });
    }

    fn skip(&mut self) -> Result<()> {
        let len = match self.next {
            None | Some(TRUE | FALSE) => 0,
            Some(BYTE..=I64) => return self.int().map(drop),
            Some(DOUBLE) => 8,
            Some(UUID) => 16,
            Some(BINARY) => varint(&mut self.input)?,
            Some(LIST | SET) => return self.list(|_| Ok(())),
            Some(STRUCT) => return self.fields(|_, _| Ok(())),
            Some(_) => return self.skip_map(),
        };
        self.next = None;
        let mut skipped = self.input.by_ref().take(len);
        if len > 0 && io::copy(&mut skipped, &mut io::sink()).map_err(unreadable)? < len {
            return Err(malformed());
        }
        Ok(())
    }

    fn skip_map(&mut self) -> Result<()> {
        self.enter(MAP..=MAP)?;
        let len = varint(&mut self.input)?;
        let kinds = if len > 0 { byte(&mut self.input)? } else { 0 };
        for kind in (0..len).flat_map(|_| [kinds >> 4, kinds & 15]) {
            self.expect_element(kind);
            self.skip()?;
        }
        self.depth -= 1;
        Ok(())
    }
}

impl<'b> Thrift<&'b [u8]> {
    pub fn binary(&mut self) -> Result<&'b [u8]> {
        self.next.take().filter(|&kind| kind == BINARY).ok_or_else(malformed)?;
        let len = varint(&mut self.input)? as usize;
        self.input.split_off(..len).ok_or_else(malformed)
    }
}
