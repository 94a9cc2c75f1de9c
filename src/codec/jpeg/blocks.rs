//! One block's coefficients in a sequential scan, read a symbol at a time (T.81, annex F).
//!
//! Each method returns `None` for data that the standard does not allow.

use super::Block;
use super::huffman::{Decoder, extend};
use super::unstuff::word_at;

/// A position in one restart interval.
pub struct Reader<'d> {
    /// The interval, and at least eight more bytes.
    bytes: &'d [u8],
    pub bit: usize,
}

impl<'d> Reader<'d> {
    pub fn new(bytes: &'d [u8]) -> Self {
        Self { bytes, bit: 0 }
    }

    /// The next symbol's two halves, and the bits that follow its code.
    #[inline(always)]
    fn symbol(&mut self, decoder: &Decoder<'_>) -> Option<(u32, u32, u64)> {
        let word = word_at(self.bytes, self.bit);
        let (length, symbol) = decoder.read(word)?;
        self.bit += length as usize;
        Some(((symbol >> 4).into(), (symbol & 15).into(), word << length))
    }

    #[inline(always)]
    fn value(&mut self, word: u64, size: u32) -> i16 {
        self.bit += size as usize;
        extend(word, size)
    }

    #[inline(always)]
    pub fn dc(&mut self, decoder: &Decoder<'_>, last: &mut i16, block: &mut Block) -> Option<()> {
        let (_, size, word) = self.symbol(decoder)?;
        *last = last.wrapping_add(self.value(word, size));
        block[0] = *last;
        Some(())
    }

    /// All the AC coefficients.
    #[inline(always)]
    pub fn ac(&mut self, decoder: &Decoder<'_>, block: &mut Block) -> Option<()> {
        let mut k = 1;
        while k < 64 {
            let (run, size, word) = self.symbol(decoder)?;
            if size == 0 && run != 15 {
                break;
            }
            // A run that passes the end of the block puts its value last, as in Pillow.
            k = (k + run as usize).min(63);
            block[k] = self.value(word, size);
            k += 1;
        }
        Some(())
    }
}
