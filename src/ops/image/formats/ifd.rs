//! Just enough of TIFF's structure, which EXIF shares, to find a 16-bit tag of the first image.

/// A tag's value, and where in the file it lies.
pub(super) struct Short {
    pub value: u16,
    pub at: usize,
    pub big_endian: bool,
}

pub(super) fn find(tiff: &[u8], tag: u16) -> Option<Short> {
    const SHORT: u64 = 3;
    const LONG: u64 = 4;
    let big_endian = tiff.starts_with(b"MM");
    let number = |at: usize, len: usize| {
        let (bytes, push) = (tiff.get(at..)?.get(..len)?.iter(), |n, &b| n << 8 | u64::from(b));
        Some(if big_endian { bytes.fold(0, push) } else { bytes.rev().fold(0, push) })
    };
    let (word, count_len) = if number(2, 2)? == 43 { (8, 8) } else { (4, 2) };
    let directory = usize::try_from(number(word, word)?).ok()?;
    let count = number(directory, count_len)?.min(u16::MAX.into()) as usize;
    let mut entries = (0..count).map(|index| directory + count_len + index * (4 + 2 * word));
    let entry = entries.find(|&entry| number(entry, 2) == Some(tag.into()))?;
    let at = match number(entry + 2, 2)? {
        SHORT => entry + 4 + word,
        LONG => entry + 4 + word + 2 * usize::from(big_endian),
        _ => return None,
    };
    Some(Short { value: number(at, 2)? as u16, at, big_endian })
}
