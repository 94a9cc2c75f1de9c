//! The image file directories of a TIFF or a BigTIFF. EXIF has the same structure.

use crate::codec::bytes::{from_be, from_le, slice_at};

/// The tags of one page. Their values are read in place.
#[derive(Clone, Copy)]
pub(super) struct Directory<'a> {
    file: &'a [u8],
    entries: &'a [u8],
    /// Where the next directory is, or 0.
    next: u64,
    /// The bytes in an offset: 4, or 8 in a BigTIFF.
    word: usize,
    pub big_endian: bool,
}

/// The values of one tag.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    /// `None` if they lie beyond the end of the file.
    pub bytes: Option<&'a [u8]>,
    size: usize,
    big_endian: bool,
}

fn number(bytes: &[u8], big_endian: bool) -> u64 {
    if big_endian { from_be(bytes) } else { from_le(bytes) }
}

impl<'a> Directory<'a> {
    pub fn first(file: &'a [u8]) -> Option<Self> {
        let big_endian = file.starts_with(b"MM");
        let word = if number(file.get(2..4)?, big_endian) == 43 { 8 } else { 4 };
        let next = number(file.get(word..2 * word)?, big_endian);
        Self { file, entries: &[], next, word, big_endian }.next()
    }

    pub fn has_next(&self) -> bool {
        self.next != 0
    }

    /// The next page, if there is one and the file holds its directory.
    pub fn next(&self) -> Option<Self> {
        let rest = self.file.get(self.next.try_into().ok()?..).filter(|_| self.has_next())?;
        let (count, rest) = rest.split_at_checked(if self.word == 8 { 8 } else { 2 })?;
        let count = u16::try_from(number(count, self.big_endian)).ok()?;
        let (entries, rest) = rest.split_at_checked(usize::from(count) * (4 + 2 * self.word))?;
        let next = rest.get(..self.word).map_or(0, |next| number(next, self.big_endian));
        Some(Self { entries, next, ..*self })
    }

    /// The bytes that its entries take in the file.
    pub fn size(&self) -> usize {
        self.entries.len()
    }

    pub fn field(&self, tag: u16) -> Option<Field<'a>> {
        let Self { file, word, big_endian, .. } = *self;
        let mut entries = self.entries.chunks_exact(4 + 2 * word);
        let entry = entries.find(|entry| number(&entry[..2], big_endian) == u64::from(tag))?;
        let size = match number(&entry[2..4], big_endian) {
            1 | 2 | 6 | 7 => 1,
            3 | 8 => 2,
            4 | 9 | 11 | 13 => 4,
            5 | 10 | 12 | 16..=18 => 8,
            _ => return None,
        };
        let (count, value) = entry[4..].split_at(word);
        let len = number(count, big_endian).saturating_mul(size as u64);
        let bytes =
            slice_at(value, 0, len).or_else(|| slice_at(file, number(value, big_endian), len));
        Some(Field { bytes, size, big_endian })
    }
}

impl Field<'_> {
    pub fn count(&self) -> usize {
        self.bytes.map_or(0, |bytes| bytes.len() / self.size)
    }

    /// The integer at `index`.
    pub fn get(&self, index: usize) -> Option<u64> {
        Some(number(self.bytes?.chunks_exact(self.size).nth(index)?, self.big_endian))
    }

    /// The rational at `index`.
    pub fn rational(&self, index: usize) -> Option<f32> {
        let halves = Self { size: 4, ..*self };
        let (numerator, denominator) =
            (halves.get(2 * index)? as i32, halves.get(2 * index + 1)? as i32);
        (denominator != 0).then(|| (f64::from(numerator) / f64::from(denominator)) as f32)
    }
}
