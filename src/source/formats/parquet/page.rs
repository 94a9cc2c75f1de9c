//! One page, validated before it goes to the `parquet` crate's decoders, which allocate what a page
//! claims.

use std::io::Read;

use ::parquet::basic::Encoding;
use ::parquet::column::page::Page;

use super::codec;
use super::thrift::{Thrift, varint};
use crate::source::formats::shared::columnar::element::Physical;
use crate::source::formats::shared::columnar::input::{Input, unreadable};
use crate::source::formats::shared::columnar::schema::Leaf;
use crate::types::{ByteSize, Error, Result};

const MAX_PAGE_BYTES: u64 = 1 << 30;
const MAX_VALUES: u64 = 1 << 27;

// The kinds of page.
const DATA: u64 = 0;
const INDEX: u64 = 1;
const DICTIONARY: u64 = 2;
const DATA_V2: u64 = 3;

// The encodings.
const PLAIN: u64 = 0;
const PLAIN_DICTIONARY: u64 = 2;
const BIT_PACKED: u64 = 4;
const DELTA_LENGTH_BYTE_ARRAY: u64 = 6;
const DELTA_BYTE_ARRAY: u64 = 7;
const RLE_DICTIONARY: u64 = 8;

#[derive(Default)]
pub(super) struct Header {
    kind: u64,
    size: u64,
    stored_size: u64,
    checksum: Option<u32>,
    values: u64,
    nulls: u64,
    encoding: u64,
    /// Of repetition and definition levels: their encodings in version 1, and their sizes in 2.
    levels: [u64; 2],
    stored_plain: bool,
}

impl Header {
    pub fn read(input: &mut Input<'_>) -> Result<Self> {
        let mut header = Self::default();
        Thrift::new(&mut *input).fields(|thrift, part| {
            match part {
                1 => header.kind = thrift.size()?,
                2 => header.size = thrift.size()?,
                3 => header.stored_size = thrift.size()?,
                4 => header.checksum = Some(thrift.int()? as u32),
                5 | 7 | 8 => thrift.fields(|thrift, id| {
                    match (part, id) {
                        (_, 1) => header.values = thrift.size()?,
                        (5 | 7, 2) | (8, 4) => header.encoding = thrift.size()?,
                        (5, 3) | (8, 5) => header.levels[1] = thrift.size()?,
                        (5, 4) | (8, 6) => header.levels[0] = thrift.size()?,
                        (8, 2) => header.nulls = thrift.size()?,
                        (8, 7) => header.stored_plain = !thrift.bool()?,
                        _ => {}
                    }
                    Ok(())
                })?,
                _ => {}
            }
            Ok(())
        })?;
        let (size, left, values) = (header.stored_size, input.left(), header.values);
        if size > left {
            return Err(Error::data(format!("it claims {size} bytes, but its column has {left}")));
        } else if values > MAX_VALUES || header.nulls > values {
            return Err(Error::data(format!("it claims {values} values, of {MAX_VALUES} at most")));
        } else if header.plain_levels() > size.min(header.size) {
            return Err(Error::data("its levels claim more bytes than it has"));
        }
        Ok(header)
    }

    /// How many of its chunk's values it holds.
    pub fn values(&self) -> u64 {
        if matches!(self.kind, DATA | DATA_V2) { self.values } else { 0 }
    }

    /// How many rows may be decoded at once. Values that share prefixes can each be as large as
    /// their page.
    pub fn max_rows_per_read(&self) -> usize {
        let pages = MAX_PAGE_BYTES / 16 / self.size.max(self.stored_size).max(1);
        if self.encoding == DELTA_BYTE_ARRAY { pages as usize } else { usize::MAX }
    }

    /// The most memory that [`body`](Self::body) takes, and what its page then keeps.
    pub fn memory(&self, codec: u64) -> (usize, usize) {
        // The library keeps a dictionary's values apart, as numbers or as slices of 32 bytes.
        let entries = match self.kind {
            DICTIONARY => (32 * self.values).min(self.size.saturating_mul(8)),
            _ => 0,
        };
        let (passing, page) = match codec {
            _ if self.size.max(self.stored_size) > MAX_PAGE_BYTES => return (0, 0),
            codec::NONE => (0, self.stored_size),
            _ => (self.stored_size + codec::window(codec, self.size), self.size),
        };
        ((passing + page + entries) as usize, (page + entries) as usize)
    }

    /// The page's bytes, decompressed.
    pub fn body(&self, input: &mut Input<'_>, codec: u64) -> Result<Vec<u8>> {
        let (size, limit) = (ByteSize(self.size.max(self.stored_size)), ByteSize(MAX_PAGE_BYTES));
        if size.0 > limit.0 {
            return Err(Error::data(format!("it claims {size}, over the limit of {limit}"))
                .remedy("Write the file again, with smaller pages or row groups."));
        }
        let stored = input.read_bytes(self.stored_size)?;
        if let Some(checksum) = self.checksum {
            let mut found = flate2::Crc::new();
            found.update(&stored);
            if found.sum() != checksum {
                return Err(Error::data("its checksum is wrong"));
            }
        }
        if codec == codec::NONE || self.stored_plain {
            return Ok(stored);
        }
        let (levels, packed) = stored.split_at(self.plain_levels() as usize);
        let mut page = levels.to_vec();
        codec::decompress(codec, packed, self.size as usize - levels.len(), &mut page)?;
        Ok(page)
    }

    /// The bytes of an uncompressed page of byte arrays, with each replaced by its offset in the
    /// file and its length. Only the lengths are read, and the library still decodes the levels and
    /// looks up the dictionary.
    pub fn body_as_ranges(&self, input: &mut Input<'_>, leaf: &Leaf) -> Result<Vec<u8>> {
        match (self.kind, self.encoding) {
            (DICTIONARY, PLAIN | PLAIN_DICTIONARY) | (DATA | DATA_V2, PLAIN) => {}
            (DATA | DATA_V2, PLAIN_DICTIONARY | RLE_DICTIONARY) | (INDEX, _) => {
                return self.body(input, codec::NONE);
            }
            _ => return Err(Error::data("its encoding is not among those that the footer lists")),
        }
        let end = input.at() + self.stored_size;
        let mut page = self.read_levels(&mut input.take(self.stored_size), leaf)?;
        for _ in 0..self.values {
            if input.at() + 4 > end {
                break;
            }
            let mut len = [0; 4];
            input.read_exact(&mut len).map_err(unreadable)?;
            let (at, len) = (input.at(), u64::from(u32::from_le_bytes(len)));
            if at + len > end {
                return Err(Error::data(format!("the value at byte {at} runs past its end")));
            }
            page.extend(16u32.to_le_bytes());
            page.extend(bytemuck::bytes_of(&[at, len]));
            input.go_to(at + len)?;
        }
        input.go_to(end)?;
        Ok(page)
    }

    /// The page for the library, unless it is of a kind that holds no values.
    pub fn page(&self, body: Vec<u8>, leaf: &Leaf) -> Result<Option<Page>> {
        if self.kind != DICTIONARY && self.values() == 0 {
            return Ok(None);
        }
        self.check_counts(&body, leaf)?;
        let (buf, num_values, encoding) = (body.into(), self.values as u32, known(self.encoding)?);
        let [repetition, definition] = self.levels;
        Ok(Some(match self.kind {
            DICTIONARY => Page::DictionaryPage { buf, num_values, encoding, is_sorted: false },
            DATA => Page::DataPage {
                buf,
                num_values,
                encoding,
                def_level_encoding: known(definition)?,
                rep_level_encoding: known(repetition)?,
                statistics: None,
            },
            _ => Page::DataPageV2 {
                buf,
                num_values,
                encoding,
                num_nulls: self.nulls as u32,
                num_rows: 0,
                def_levels_byte_len: definition as u32,
                rep_levels_byte_len: repetition as u32,
                is_compressed: false,
                statistics: None,
            },
        }))
    }

    /// The bytes at the front that are never compressed.
    fn plain_levels(&self) -> u64 {
        if self.kind == DATA_V2 { self.levels[0] + self.levels[1] } else { 0 }
    }

    /// Reads the levels that come before the values.
    fn read_levels(&self, page: &mut impl Read, leaf: &Leaf) -> Result<Vec<u8>> {
        let mut levels = Vec::new();
        let mut take = |len: u64, levels: &mut Vec<u8>| {
            let read = page.by_ref().take(len).read_to_end(levels).map_err(unreadable)?;
            if read as u64 == len { Ok(()) } else { Err(Error::data("it ends within its levels")) }
        };
        take(self.plain_levels(), &mut levels)?;
        for (most, encoding) in [leaf.lists.len(), leaf.defined as usize].iter().zip(self.levels) {
            match most.checked_ilog2().filter(|_| self.kind == DATA) {
                None => {}
                Some(log) if encoding == BIT_PACKED => {
                    take((self.values * u64::from(log + 1)).div_ceil(8), &mut levels)?;
                }
                Some(_) => {
                    take(4, &mut levels)?;
                    let len: u32 = bytemuck::pod_read_unaligned(&levels[levels.len() - 4..]);
                    take(len.into(), &mut levels)?;
                }
            }
        }
        Ok(levels)
    }

    fn check_counts(&self, mut body: &[u8], leaf: &Leaf) -> Result<()> {
        let least_bits = match leaf.physical {
            Physical::Bool => 1,
            Physical::Fixed(_) => 8,
            _ => 32,
        };
        if self.kind == DICTIONARY && self.values * least_bits > 8 * body.len() as u64 {
            let (values, size) = (self.values, body.len());
            return Err(Error::data(format!("it claims {values} values in {size} bytes")));
        }
        if let DELTA_LENGTH_BYTE_ARRAY | DELTA_BYTE_ARRAY = self.encoding {
            self.read_levels(&mut body, leaf)?;
            for _ in DELTA_LENGTH_BYTE_ARRAY..=self.encoding {
                skip_deltas(&mut body, self.values)?;
            }
        }
        Ok(())
    }
}

/// Skips a run of delta-packed lengths, of which there may be at most `most`.
fn skip_deltas(body: &mut &[u8], most: u64) -> Result<()> {
    let damaged = || Error::data("the lengths of its values are damaged");
    if body.is_empty() {
        return Ok(());
    }
    let [block, parts, count, _first] =
        [varint(body)?, varint(body)?, varint(body)?, varint(body)?];
    let part = block.checked_div(parts).filter(|part| (1..=MAX_VALUES).contains(part));
    let (part, mut left) = (part.filter(|_| count <= most).ok_or_else(damaged)?, count.max(1) - 1);
    while left > 0 {
        varint(body)?;
        for &bits in body.split_off(..parts as usize).ok_or_else(damaged)? {
            if left > 0 {
                *body = body.get((part * u64::from(bits) / 8) as usize..).unwrap_or_default();
            }
            left = left.saturating_sub(part);
        }
    }
    Ok(())
}

fn known(encoding: u64) -> Result<Encoding> {
    let found = Encoding::VARIANTS.iter().find(|&&known| known as u64 == encoding);
    found.copied().ok_or_else(|| Error::data(format!("it has the unknown encoding {encoding}")))
}
