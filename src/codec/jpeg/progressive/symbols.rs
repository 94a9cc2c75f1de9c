//! A position in a scan's data, and a table that tells all about the symbol there.

use super::super::huffman::{Code, CodeTable, Decoder};

/// Codes of up to this many bits take one look-up.
const SHORT_BITS: u32 = 10;

/// A position in one restart interval.
pub struct Reader<'d> {
    /// The interval, and at least eight more bytes.
    pub bytes: &'d [u8],
    pub bit: usize,
    /// The end-of-band run: how many more blocks have no new coefficient in the scan's band.
    pub eob_run: u32,
}

impl Reader<'_> {
    /// The next 57 bits or more, at the top of a word.
    #[inline(always)]
    pub fn word(&self) -> u64 {
        self.word_at(self.bit)
    }

    #[inline(always)]
    fn word_at(&self, bit: usize) -> u64 {
        let Some(eight) = self.bytes.get(bit / 8..bit / 8 + 8) else {
            crate::sys::cold_path();
            return 0;
        };
        u64::from_be_bytes(eight.try_into().expect("eight bytes")) << (bit % 8)
    }

    /// Takes up to 63 bits.
    #[inline(always)]
    pub fn take(&mut self, count: u32) -> u64 {
        let word = self.word() | self.word_at(self.bit + 32) >> 32;
        self.bit += count as usize;
        top_bits(word, count)
    }
}

/// The number in the highest `count` bits of `word`, which may be none, but not all.
#[inline(always)]
pub fn top_bits(word: u64, count: u32) -> u64 {
    word >> 1 >> (63 - count)
}

/// A code and the bits that belong to it, a byte for each field. In a table, 0 stands for a long code.
#[derive(Clone, Copy)]
pub struct Symbol(u32);

impl Symbol {
    const END_OF_BAND: u8 = u8::MAX;

    #[inline(always)]
    fn new(length: u32, symbol: u8) -> Self {
        let (run, size) = match (symbol >> 4, symbol & 15) {
            (run @ ..15, 0) => (Self::END_OF_BAND, run),
            halves => halves,
        };
        Self(u32::from_le_bytes([length as u8 + size, size, length as u8, run]))
    }

    /// The bits of the code and of the number after it.
    #[inline(always)]
    pub fn total(self) -> u32 {
        self.0 & 63
    }

    /// The bits of that number: a value, or the length of an end-of-band run.
    #[inline(always)]
    pub fn size(self) -> u32 {
        self.0 >> 8 & 255
    }

    /// The zeros before the value. For an end of band, more than a block has.
    #[inline(always)]
    pub fn run(self) -> usize {
        (self.0 >> 24) as usize
    }

    /// Moves the number to the top of `word`, where the code is.
    #[inline(always)]
    pub fn number(self, word: u64) -> u64 {
        word << (self.0 >> 16 & 63)
    }

    /// The blocks that it ends, this one included, if it is an end of band.
    #[inline(always)]
    pub fn eob_run(self, word: u64) -> Option<u32> {
        let more = || top_bits(self.number(word), self.size()) as u32;
        (self.run() == usize::from(Self::END_OF_BAND)).then(|| (1 << self.size()) + more())
    }
}

pub struct SymbolTable<'a> {
    short: [Symbol; 1 << SHORT_BITS],
    long: Decoder<'a>,
}

impl<'a> SymbolTable<'a> {
    /// `table` must be a prefix code.
    pub fn new(table: CodeTable<'a>) -> Self {
        let mut short = [Symbol(0); 1 << SHORT_BITS];
        table.for_each_code(SHORT_BITS, |Code { bits, length, symbol }| {
            let free = SHORT_BITS - length;
            short[(bits << free) as usize..][..1 << free].fill(Symbol::new(length, symbol));
        });
        Self { short, long: Decoder::new(table) }
    }

    /// The symbol whose code is within the top 16 bits of `word`.
    #[inline(always)]
    pub fn read(&self, word: u64) -> Option<Symbol> {
        let symbol = self.short[(word >> (64 - SHORT_BITS)) as usize];
        if symbol.0 == 0 {
            crate::sys::cold_path();
            let (length, symbol) = self.long.read_long(word)?;
            return Some(Symbol::new(length, symbol));
        }
        Some(symbol)
    }
}
