//! The regular files of a tar, walked by reading only their headers.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::source::formats::shared::whole_records::Whole;
use crate::storage::timed;
use crate::types::{Error, Result};

const BLOCK: u64 = 512;
/// Room for a small member with its PAX records, and the next one's headers, in one read.
const WINDOW: usize = 4096;
/// A scan's reads grow to this size while members are small.
const WIDEST_WINDOW: u64 = 256 << 10;
const MAX_NAME_BYTES: usize = 4096;

/// Where a member lies.
#[derive(Clone, Copy)]
pub(super) struct Member {
    /// The first of its headers.
    pub start: u64,
    pub data: u64,
    pub size: u64,
}

enum Input<'f> {
    File(&'f File),
    /// The same, with a window on the heap that may grow.
    Scanned(&'f File, Vec<u8>),
    Memory(Whole<'f>),
}

pub(super) struct Members<'f> {
    input: Input<'f>,
    /// What has not been walked yet.
    left: Range<u64>,
    /// The starts and ends of the parts that are walked after that.
    later: &'f [[u64; 2]],
    window: [u8; WINDOW],
    window_range: Range<u64>,
    name: [u8; MAX_NAME_BYTES],
    name_len: usize,
    /// Whether the last block was one of the zero blocks that end an archive.
    pub ended: bool,
    /// The links so far that are named like members of records.
    pub links: u64,
    /// The zero blocks so far. It is the same for all members of one archive.
    pub zero_blocks: u64,
}

fn damaged(at: u64, why: impl std::fmt::Display) -> Error {
    Error::data(format!("the tar {why}, at byte {at}")).remedy("Copy or write it again.")
}

impl<'f> Members<'f> {
    /// Walks a part of a tar, without the heap.
    pub fn new(file: &'f File, part: Range<u64>) -> Self {
        Self::of(Input::File(file), part)
    }

    /// Walks a whole tar, in few reads.
    pub fn scanning(file: &'f File, len: u64) -> Self {
        Self::of(Input::Scanned(file, Vec::new()), 0..len)
    }

    pub fn in_memory(record: Whole<'f>) -> Self {
        Self::of(Input::Memory(record), record.place())
    }

    fn of(input: Input<'f>, part: Range<u64>) -> Self {
        Self {
            input,
            left: part,
            later: &[],
            window: [0; WINDOW],
            window_range: 0..0,
            name: [0; MAX_NAME_BYTES],
            name_len: 0,
            ended: false,
            links: 0,
            zero_blocks: 0,
        }
    }

    /// Walks several parts in turn, each of which ends with a regular file.
    pub fn of_runs(file: &'f File, runs: &'f [[u64; 2]]) -> Self {
        Self { later: runs, ..Self::new(file, 0..0) }
    }

    /// The name of the latest member.
    pub fn name(&self) -> &[u8] {
        &self.name[..self.name_len]
    }

    /// Where the latest member ends, with its padding.
    pub fn position(&self) -> u64 {
        self.left.start
    }

    /// The next regular file. It goes on past zero blocks, so tars that were joined lose nothing.
    pub fn next(&mut self) -> Result<Option<Member>> {
        if self.left.is_empty()
            && let Some(&[start, end]) = self.later.split_off_first()
        {
            self.left = start..end;
        }
        let (mut start, mut size, mut named) = (self.left.start, None, false);
        while !self.left.is_empty() {
            let at = self.left.start;
            let header: [u8; BLOCK as usize] = self.bytes(at, BLOCK)?.try_into().expect("a block");
            self.ended = header == [0; BLOCK as usize];
            self.zero_blocks += u64::from(self.ended);
            if !self.ended && !has_valid_checksum(&header) {
                let why =
                    if at == 0 { "is no tar: it has no header" } else { "has a damaged header" };
                return Err(damaged(at, why));
            }
            let (kind, data) = (header[156], at + BLOCK);
            let stated = number(&header[124..136]).ok_or_else(|| damaged(at, "has a bad size"))?;
            let len = match kind {
                b'1'..=b'6' => 0,
                b'x' | b'X' | b'g' | b'L' | b'K' => stated,
                _ => size.unwrap_or(stated),
            };
            if len > self.left.end - data {
                let why = format!("is cut short in a member of {len} bytes");
                return Err(damaged(self.left.end, why));
            }
            self.left.start = (data + len.next_multiple_of(BLOCK)).min(self.left.end);
            match kind {
                b'x' | b'X' => named |= self.extended(data..data + len, &mut size)?,
                b'L' => {
                    self.take_name(data..data + len)?;
                    (self.name_len, named) = (until_nul(self.name()).len(), true);
                }
                b'g' | b'K' => {}
                b'S' => return Err(sparse(at)),
                0 | b'0' | b'7' if !self.ended => {
                    if !named {
                        self.name_from(&header);
                    }
                    return Ok(Some(Member { start, data, size: len }));
                }
                _ => {
                    if let b'1' | b'2' = kind {
                        if !named {
                            self.name_from(&header);
                        }
                        self.links += u64::from(super::members::split(self.name()).is_some());
                    }
                    (start, size, named) = (self.left.start, None, false);
                }
            }
        }
        Ok(None)
    }

    fn name_from(&mut self, header: &[u8; BLOCK as usize]) {
        let prefix =
            if &header[257..263] == b"ustar\0" { until_nul(&header[345..500]) } else { b"" };
        let slash: &[u8] = if prefix.is_empty() { b"" } else { b"/" };
        self.name_len = 0;
        for part in [prefix, slash, until_nul(&header[..100])] {
            self.name[self.name_len..][..part.len()].copy_from_slice(part);
            self.name_len += part.len();
        }
    }

    /// Reads PAX records, each `LENGTH key=value\n`, and says whether one gave the name.
    fn extended(&mut self, mut records: Range<u64>, size: &mut Option<u64>) -> Result<bool> {
        let mut named = false;
        while !records.is_empty() {
            let at = records.start;
            let bad = || damaged(at, "has a damaged PAX record");
            let head = self.bytes(at, (records.end - at).min(64))?;
            if head[0] == 0 {
                break;
            }
            let space = head.iter().position(|&byte| byte == b' ').ok_or_else(bad)?;
            let len = decimal(&head[..space])
                .filter(|&len| len > space as u64 + 1 && len <= records.end - at);
            let len = len.ok_or_else(bad)?;
            let record = &head[space + 1..(len as usize - 1).min(head.len())];
            if let Some(value) = record.strip_prefix(b"size=") {
                *size = Some(decimal(value).ok_or_else(bad)?);
            } else if record.starts_with(b"GNU.sparse.") {
                return Err(sparse(at));
            } else if record.starts_with(b"path=") {
                self.take_name(at + space as u64 + 6..at + len - 1)?;
                named = true;
            }
            records.start += len;
        }
        Ok(named)
    }

    fn take_name(&mut self, range: Range<u64>) -> Result<()> {
        let len = range.end - range.start;
        if len > MAX_NAME_BYTES as u64 {
            return Err(damaged(range.start, format!("has a name of over {MAX_NAME_BYTES} bytes")));
        }
        let mut name = [0; MAX_NAME_BYTES];
        name[..len as usize].copy_from_slice(self.bytes(range.start, len)?);
        (self.name, self.name_len) = (name, len as usize);
        Ok(())
    }

    /// Reads `len` bytes, which must fit in the window.
    fn bytes(&mut self, at: u64, len: u64) -> Result<&[u8]> {
        if at + len > self.left.end {
            return Err(damaged(self.left.end, "is cut short in a header"));
        }
        let Range { start, end } = self.window_range;
        let is_outside = at < start || at + len > end;
        let (file, window) = match &mut self.input {
            Input::Memory(record) => return Ok(record.part(at, len)),
            Input::File(file) => (*file, &mut self.window[..]),
            Input::Scanned(file, window) => {
                if is_outside {
                    // Where little was skipped, the members are small, and reading them costs less.
                    let is_near = at < end + 4 * WINDOW as u64;
                    let size = if is_near { 4 * (end - start) } else { 0 };
                    window.resize(size.clamp(WINDOW as u64, WIDEST_WINDOW) as usize, 0);
                }
                (*file, &mut window[..])
            }
        };
        if is_outside {
            self.window_range = at..self.left.end.min(at + window.len() as u64);
            let window = &mut window[..(self.window_range.end - at) as usize];
            timed(|| file.read_exact_at(window, at)).map_err(unreadable)?;
        }
        Ok(&window[(at - self.window_range.start) as usize..][..len as usize])
    }
}

fn unreadable(why: std::io::Error) -> Error {
    Error::io("the tar cannot be read", &why).remedy("Check that it is whole, and its disk.")
}

fn sparse(at: u64) -> Error {
    damaged(at, "has a sparse member").remedy("Write it again without --sparse.")
}

fn until_nul(field: &[u8]) -> &[u8] {
    &field[..memchr::memchr(0, field).unwrap_or(field.len())]
}

fn decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// Octal, or big-endian binary after a set top bit.
fn number(field: &[u8]) -> Option<u64> {
    let push =
        |base: u64| move |sum: u64, digit: u8| sum.checked_mul(base)?.checked_add(digit.into());
    if field[0] == 0x80 {
        return field[1..].iter().copied().try_fold(0, push(256));
    }
    let mut digits = until_nul(field).trim_ascii().iter().map(|digit| digit.wrapping_sub(b'0'));
    digits.try_fold(0, |sum, digit| push(8)(sum, digit).filter(|_| digit < 8))
}

/// The checksum counts its own field as spaces. Some old writers summed signed bytes.
fn has_valid_checksum(header: &[u8; BLOCK as usize]) -> bool {
    let sum = |byte: fn(u8) -> i32| {
        let of = |bytes: &[u8]| bytes.iter().copied().map(byte).sum::<i32>();
        (of(header) - of(&header[148..156]) + 8 * i32::from(b' ')) as u64
    };
    number(&header[148..156])
        .is_some_and(|stated| stated == sum(i32::from) || stated == sum(|byte| (byte as i8).into()))
}
