//! A file's footer: its columns, and where each row group keeps them.

use std::io::Read;

use super::thrift::Thrift;
use super::{codec, nodes};
use crate::source::formats::shared::columnar::encoding::{Chunk, Footer, Group, check_values};
use crate::source::formats::shared::columnar::hints::Hints;
use crate::source::formats::shared::columnar::input::unreadable;
use crate::source::formats::shared::columnar::schema::{self, Column};
use crate::storage::{Location, Stat};
use crate::types::{ByteSize, Error, Result};

const MAX_FOOTER_BYTES: u64 = 256 << 20;
/// The first request reads this much, which is enough for most footers.
const FIRST_READ: u64 = 64 << 10;

/// PLAIN, both dictionary encodings, and the two of levels, as bits.
const IN_PLACE_ENCODINGS: u64 = 0b1_0001_1101;

pub(super) fn read(file: &Location, stat: Stat) -> Result<Footer> {
    let bytes = bytes(file, stat)?;
    let start = stat.size - 8 - bytes.len() as u64;
    parse(&bytes, start).map_err(|error| error.at(format_args!("the footer at byte {start}")))
}

/// `start` is where the footer lies, and so where the pages end.
fn parse(bytes: &[u8], start: u64) -> Result<Footer> {
    let (mut nodes, mut groups, mut hints) = (Vec::new(), Vec::new(), Hints::default());
    Thrift::new(bytes).fields(|thrift, id| match id {
        2 => thrift.list(|thrift| {
            nodes.push(nodes::read(thrift)?);
            schema::check_count(nodes.len() / 4)
        }),
        4 => thrift.list(|thrift| {
            let group = group(thrift)?;
            // One that claims no rows but has values is damaged, and is refused below.
            if group.rows > 0 || group.chunks.iter().any(|(chunk, _)| chunk.values > 0) {
                groups.push(group);
            }
            Ok(())
        }),
        5 => thrift.list(|thrift| {
            let mut pair = [&[][..]; 2];
            thrift.fields(|thrift, id| {
                if let 1 | 2 = id {
                    pair[id as usize - 1] = thrift.binary()?;
                }
                Ok(())
            })?;
            hints.take(pair[0], pair[1]);
            Ok(())
        }),
        _ => Ok(()),
    })?;
    let leaves = schema::leaves(&nodes, &hints)?;
    let mut values = 0u64;
    for (number, Group { rows, chunks, .. }) in groups.iter().enumerate() {
        let refuse = |cause: String| Err(Error::data(format!("row group {number} {cause}")));
        if chunks.len() != leaves.len() {
            return refuse(format!("has {} of {} columns", chunks.len(), leaves.len()));
        }
        for ((chunk, _), (Column { name, .. }, leaf)) in chunks.iter().zip(&leaves) {
            let (from, to) = (chunk.start, chunk.start.saturating_add(chunk.len));
            if to > start {
                return refuse(format!("puts {name:?} at bytes {from} to {to}, past the data"));
            } else if *rows == 0
                || chunk.values < *rows
                || (leaf.lists.is_empty() && chunk.values > *rows)
            {
                return refuse(format!("has {rows} rows, but {} of {name:?}", chunk.values));
            }
            values = values.saturating_add(chunk.values);
        }
    }
    check_values(values, start)?;
    let groups = Box::new(groups.into_iter().map(Ok));
    Ok(Footer { leaves, groups, unreadable: Vec::new(), warning: None })
}

fn bytes(file: &Location, stat: Stat) -> Result<Vec<u8>> {
    let read = |from: u64, to: u64| -> Result<Vec<u8>> {
        let mut bytes = vec![0; (to - from) as usize];
        if from < to {
            file.read_range(stat, from..to)?.read_exact(&mut bytes).map_err(unreadable)?;
        }
        Ok(bytes)
    };
    let size = stat.size;
    let tail_start = size.saturating_sub(FIRST_READ);
    let tail = read(tail_start, size)?;
    let (tail, len) = match tail.split_last_chunk::<8>() {
        Some((tail, &[a, b, c, d, b'P', b'A', b'R', b'1'])) => {
            (tail, u64::from(u32::from_le_bytes([a, b, c, d])))
        }
        Some((_, [.., b'P', b'A', b'R', b'E'])) => {
            return Err(Error::data("it is encrypted").remedy("Write a copy that is not."));
        }
        _ if tail.starts_with(b"version https://git-lfs") => {
            return Err(Error::data("it is a Git LFS pointer").remedy("Run `git lfs pull`."));
        }
        _ => {
            return Err(Error::data(format!(
                "it ends at byte {size} without PAR1, so it is cut short or is not Parquet"
            )));
        }
    };
    if len > MAX_FOOTER_BYTES || len + 12 > size {
        let limit = ByteSize(MAX_FOOTER_BYTES);
        let cause =
            format!("its footer claims {len} bytes, in a file of {size} (the limit is {limit})");
        return Err(Error::data(cause));
    }
    let start = size - 8 - len;
    let mut bytes = read(start.min(tail_start), tail_start)?;
    bytes.extend_from_slice(&tail[start.saturating_sub(tail_start) as usize..]);
    Ok(bytes)
}

fn group(thrift: &mut Thrift<&[u8]>) -> Result<Group> {
    let mut group = Group::default();
    thrift.fields(|thrift, id| match id {
        1 => thrift.list(|thrift| {
            let mut found = Default::default();
            thrift.fields(|thrift, id| match id {
                1 if !thrift.binary()?.is_empty() => {
                    Err(Error::data("its columns lie in other files").remedy("Open those."))
                }
                3 => chunk(thrift).map(|chunk| found = chunk),
                _ => Ok(()),
            })?;
            if found.0.len == 0 && found.0.values > 0 {
                return Err(Error::data("a column has values but no bytes"));
            }
            found.0.leaf = group.chunks.len() as u64;
            group.chunks.push(found);
            schema::check_count(group.chunks.len())
        }),
        3 => thrift.size().map(|rows| group.rows = rows),
        _ => Ok(()),
    })?;
    Ok(group)
}

fn chunk(thrift: &mut Thrift<&[u8]>) -> Result<(Chunk, bool)> {
    let (mut chunk, mut encodings, mut starts) = (Chunk::default(), 0u64, [0; 2]);
    thrift.fields(|thrift, id| {
        match id {
            2 => thrift.list(|thrift| thrift.size().map(|one| encodings |= 1 << one.min(63)))?,
            4 => chunk.codec = thrift.size()?,
            5 => chunk.values = thrift.size()?,
            6 => chunk.bytes = chunk.bytes.max(thrift.size()?),
            7 => chunk.len = thrift.size()?,
            9 => starts[0] = thrift.size()?,
            11 => starts[1] = thrift.size()?,
            // The size of strings without their dictionary.
            16 => thrift.fields(|thrift, id| match id {
                1 => thrift.size().map(|bytes| chunk.bytes = chunk.bytes.max(bytes)),
                _ => Ok(()),
            })?,
            _ => {}
        }
        Ok(())
    })?;
    // Some writers give 0 for a dictionary or a first page that is not there.
    chunk.start = starts.into_iter().filter(|&start| start > 0).min().unwrap_or(0);
    Ok((chunk, chunk.codec == codec::NONE && encodings & !IN_PLACE_ENCODINGS == 0))
}
