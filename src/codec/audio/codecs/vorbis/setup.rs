//! The parts of Vorbis's setup header, parsed only as far as it takes to skip them.

use symphonia::core::io::{BitReaderRtl, ReadBitsRtl};

pub(super) struct Bits<'a>(pub BitReaderRtl<'a>);

impl Bits<'_> {
    pub fn read(&mut self, bits: u32) -> Option<u32> {
        self.0.read_bits_leq32(bits).ok()
    }

    pub fn flag(&mut self) -> Option<bool> {
        self.0.read_bool().ok()
    }

    pub fn skip(&mut self, count: u32, bits: u32) -> Option<()> {
        self.0.ignore_bits(count.checked_mul(bits)?).ok()
    }
}

/// The bits that it takes to write `number`.
pub(super) fn width(number: u32) -> u32 {
    u32::BITS - number.leading_zeros()
}

/// Gives an upper bound on the heap that a decoder takes for the codebook.
pub(super) fn skip_codebook(bits: &mut Bits<'_>) -> Option<usize> {
    bits.read(24).filter(|&sync| sync == 0x56_4342)?;
    // These are symphonia's limits, far above any encoder's needs.
    let dimensions = bits.read(16).filter(|count| (1..=32).contains(count))?;
    let entries = bits.read(24).filter(|&count| count <= 1 << 17)?;
    let mut used = entries;
    if bits.flag()? {
        // The lengths are in order, from a first one up to at most 32.
        let (mut length, mut left) = (bits.read(5)?, entries);
        while left > 0 {
            left = left.checked_sub(bits.read(width(left)).filter(|_| length < 32)?)?;
            length += 1;
        }
    } else if bits.flag()? {
        for _ in 0..entries {
            if bits.flag()? { bits.skip(1, 5)? } else { used -= 1 }
        }
    } else {
        bits.skip(entries, 5)?;
    }
    let lookup = bits.read(4)?;
    if lookup > 0 {
        bits.skip(2, 32)?;
        let value_bits = bits.read(4)? + 1;
        let fits = |base: &u32| base.checked_pow(dimensions).is_some_and(|all| all <= entries);
        let values = match lookup {
            1 if dimensions > 1 => (1..).take_while(fits).last()?,
            _ => entries.checked_mul(dimensions)?,
        };
        bits.flag()?;
        bits.skip(values, value_bits)?;
    }
    let vectors = if lookup > 0 { 4 * dimensions as usize } else { 0 };
    Some(4096 + entries as usize * (8 + vectors) + used as usize * 256)
}

pub(super) fn skip_floor(bits: &mut Bits<'_>) -> Option<()> {
    if bits.read(16)? == 0 {
        bits.skip(1, 54)?;
        let books = bits.read(4)? + 1;
        return bits.skip(books, 8);
    }
    // How many partitions each class has.
    let mut partitions = [0; 16];
    for _ in 0..bits.read(5)? {
        partitions[bits.read(4)? as usize] += 1;
    }
    let classes = partitions.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
    let mut points = 0;
    for count in &partitions[..classes] {
        points += count * (bits.read(3)? + 1);
        let subclasses = bits.read(2)?;
        bits.skip(u32::from(subclasses > 0) + (1 << subclasses), 8)?;
    }
    bits.skip(1, 2)?;
    let point_bits = bits.read(4)?;
    bits.skip(points, point_bits)
}

pub(super) fn skip_residue(bits: &mut Bits<'_>) -> Option<()> {
    bits.skip(3, 24)?;
    let (classes, mut books) = (bits.read(6)? + 1, 0);
    bits.skip(1, 8)?;
    for _ in 0..classes {
        books += bits.read(3)?.count_ones();
        books += if bits.flag()? { bits.read(5)?.count_ones() } else { 0 };
    }
    bits.skip(books, 8)
}

/// Gives the number of couplings.
pub(super) fn skip_mapping(bits: &mut Bits<'_>, channels: u32) -> Option<u32> {
    bits.skip(1, 16)?;
    let submaps = if bits.flag()? { bits.read(4)? + 1 } else { 1 };
    let couplings = if bits.flag()? { bits.read(8)? + 1 } else { 0 };
    bits.skip(couplings, 2 * width(channels.checked_sub(1)?))?;
    bits.skip(1, 2 + if submaps > 1 { 4 * channels } else { 0 })?;
    bits.skip(submaps, 24)?;
    Some(couplings)
}
