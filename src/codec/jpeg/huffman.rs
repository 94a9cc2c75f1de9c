//! Huffman codes as a file defines them, and a table that reads one symbol (T.81, annex C).

/// Codes of up to this many bits take one look-up.
const SHORT_BITS: u32 = 9;

/// A table as stored: the number of codes of each length, and their symbols in order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CodeTable<'a> {
    counts: &'a [u8; 16],
    symbols: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct Code {
    pub bits: u32,
    pub length: u32,
    pub symbol: u8,
}

impl<'a> CodeTable<'a> {
    pub const MAX_BYTES: usize = 16 + 256;

    /// The table that `bytes` begin with, and what follows it.
    pub fn split(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (counts, rest) = bytes.split_first_chunk::<16>()?;
        let (symbols, rest) =
            rest.split_at_checked(counts.iter().map(|&n| usize::from(n)).sum())?;
        (symbols.len() <= 256).then_some((Self { counts, symbols }, rest))
    }

    /// The table as stored, and then zeros.
    pub fn to_bytes(self) -> [u8; CodeTable::MAX_BYTES] {
        let mut bytes = [0; CodeTable::MAX_BYTES];
        bytes[..16].copy_from_slice(self.counts);
        bytes[16..][..self.symbols.len()].copy_from_slice(self.symbols);
        bytes
    }

    /// The tables of annex K: DC then AC, each for luma then chroma.
    pub fn examples() -> [[Option<Self>; 2]; 2] {
        [[DC_LUMA, DC_CHROMA], [AC_LUMA, AC_CHROMA]]
            .map(|class| class.map(|bytes| Some(Self::split(bytes)?.0)))
    }

    /// Whether the codes fit their lengths, and leave the one of all ones free as they must.
    pub fn is_prefix_code(&self) -> bool {
        self.counts.iter().fold(0, |used, &count| 2 * used + u32::from(count)) < 1 << 16
    }

    /// Whether every symbol is a size, as in a DC table.
    pub fn has_only_sizes(&self) -> bool {
        self.symbols.iter().all(|&symbol| symbol < 16)
    }

    /// Calls `visit` with the codes of up to `longest` bits, shortest first.
    #[inline(always)]
    pub fn for_each_code(&self, longest: u32, mut visit: impl FnMut(Code)) {
        let (mut bits, mut symbols) = (0, self.symbols.iter());
        for (length, &count) in (1..=longest).zip(self.counts) {
            for &symbol in symbols.by_ref().take(count.into()) {
                visit(Code { bits, length, symbol });
                bits += 1;
            }
            bits *= 2;
        }
    }
}

pub struct Decoder<'a> {
    /// The length and symbol of the code that these bits begin with, or zeros if it is longer.
    short: [[u8; 2]; 1 << SHORT_BITS],
    /// For each length, the first 16-bit pattern whose code is longer.
    ends: [u32; 16],
    /// For each length, what is added to a code to give the index of its symbol.
    offsets: [u32; 16],
    symbols: &'a [u8],
}

impl<'a> Decoder<'a> {
    /// `table` must be a prefix code.
    pub fn new(table: CodeTable<'a>) -> Self {
        let mut short = [[0; 2]; 1 << SHORT_BITS];
        table.for_each_code(SHORT_BITS, |Code { bits, length, symbol }| {
            let free = SHORT_BITS - length;
            short[(bits << free) as usize..][..1 << free].fill([length as u8, symbol]);
        });
        let (mut ends, mut offsets) = ([0; 16], [0; 16]);
        let (mut bits, mut index) = (0u32, 0u32);
        for (i, &count) in table.counts.iter().enumerate() {
            offsets[i] = index.wrapping_sub(bits);
            (bits, index) = (bits + u32::from(count), index + u32::from(count));
            ends[i] = bits << (15 - i);
            bits *= 2;
        }
        Self { short, ends, offsets, symbols: table.symbols }
    }

    /// The length and symbol of the code at the top of `word`.
    #[inline(always)]
    pub fn read(&self, word: u64) -> Option<(u32, u8)> {
        match self.short[(word >> (64 - SHORT_BITS)) as usize] {
            [0, _] => self.read_long(word),
            [length, symbol] => Some((length.into(), symbol)),
        }
    }

    /// As [`read`](Self::read), for a code of any length, with no branch that depends on it.
    #[inline(always)]
    pub fn read_long(&self, word: u64) -> Option<(u32, u8)> {
        let top = (word >> 48) as u32;
        let shorter = self.ends.iter().map(|&end| u32::from(end <= top)).sum::<u32>();
        let offset = self.offsets.get(shorter as usize)?;
        let index = (top >> (15 - shorter)).wrapping_add(*offset);
        Some((shorter + 1, *self.symbols.get(index as usize)?))
    }
}

/// The number that the top `size` bits of `word` stand for: those that begin with 0 are negative.
#[inline(always)]
pub fn extend(word: u64, size: u32) -> i16 {
    let bits = (word >> 1 >> (63 - size)) as i32;
    let is_negative = !(word as i64 >> 63) as i32;
    (bits + (is_negative & (1 - (1 << size)))) as i16
}

const DC_LUMA: &[u8] =
    &[0, 1, 5, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11];
const AC_LUMA: &[u8] = &[
    0, 2, 1, 3, 3, 2, 4, 3, 5, 5, 4, 4, 0, 0, 1, 125, 1, 2, 3, 0, 4, 17, 5, 18, 33, 49, 65, 6, 19,
    81, 97, 7, 34, 113, 20, 50, 129, 145, 161, 8, 35, 66, 177, 193, 21, 82, 209, 240, 36, 51, 98,
    114, 130, 9, 10, 22, 23, 24, 25, 26, 37, 38, 39, 40, 41, 42, 52, 53, 54, 55, 56, 57, 58, 67,
    68, 69, 70, 71, 72, 73, 74, 83, 84, 85, 86, 87, 88, 89, 90, 99, 100, 101, 102, 103, 104, 105,
    106, 115, 116, 117, 118, 119, 120, 121, 122, 131, 132, 133, 134, 135, 136, 137, 138, 146, 147,
    148, 149, 150, 151, 152, 153, 154, 162, 163, 164, 165, 166, 167, 168, 169, 170, 178, 179, 180,
    181, 182, 183, 184, 185, 186, 194, 195, 196, 197, 198, 199, 200, 201, 202, 210, 211, 212, 213,
    214, 215, 216, 217, 218, 225, 226, 227, 228, 229, 230, 231, 232, 233, 234, 241, 242, 243, 244,
    245, 246, 247, 248, 249, 250,
];
const DC_CHROMA: &[u8] =
    &[0, 3, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11];
const AC_CHROMA: &[u8] = &[
    0, 2, 1, 2, 4, 4, 3, 4, 7, 5, 4, 4, 0, 1, 2, 119, 0, 1, 2, 3, 17, 4, 5, 33, 49, 6, 18, 65, 81,
    7, 97, 113, 19, 34, 50, 129, 8, 20, 66, 145, 161, 177, 193, 9, 35, 51, 82, 240, 21, 98, 114,
    209, 10, 22, 36, 52, 225, 37, 241, 23, 24, 25, 26, 38, 39, 40, 41, 42, 53, 54, 55, 56, 57, 58,
    67, 68, 69, 70, 71, 72, 73, 74, 83, 84, 85, 86, 87, 88, 89, 90, 99, 100, 101, 102, 103, 104,
    105, 106, 115, 116, 117, 118, 119, 120, 121, 122, 130, 131, 132, 133, 134, 135, 136, 137, 138,
    146, 147, 148, 149, 150, 151, 152, 153, 154, 162, 163, 164, 165, 166, 167, 168, 169, 170, 178,
    179, 180, 181, 182, 183, 184, 185, 186, 194, 195, 196, 197, 198, 199, 200, 201, 202, 210, 211,
    212, 213, 214, 215, 216, 217, 218, 226, 227, 228, 229, 230, 231, 232, 233, 234, 242, 243, 244,
    245, 246, 247, 248, 249, 250,
];
