//! One block's coefficients in a scan, read a symbol at a time (T.81, annexes F and G).
//!
//! Each method returns `None` for data that the standard does not allow.

use super::Block;
use super::header::Scan;
use super::huffman::{Decoder, extend};
use super::unstuff::word_at;

/// A position in one restart interval.
pub struct Reader<'d> {
    /// The interval, and at least eight more bytes.
    bytes: &'d [u8],
    pub bit: usize,
    /// The end-of-band run: how many more blocks have nothing new in the scan's band.
    eob_run: u32,
}

impl<'d> Reader<'d> {
    pub fn new(bytes: &'d [u8]) -> Self {
        Self { bytes, bit: 0, eob_run: 0 }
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

    /// The number of blocks, this one included, that an end-of-band symbol stands for.
    #[inline(always)]
    fn read_eob_run(&mut self, word: u64, size: u32) -> u32 {
        self.bit += size as usize;
        (1 << size) + (word >> 1 >> (63 - size)) as u32
    }

    #[inline(always)]
    pub fn dc(
        &mut self,
        decoder: &Decoder<'_>,
        scan: &Scan,
        last: &mut i16,
        block: &mut Block,
    ) -> Option<()> {
        let (_, size, word) = self.symbol(decoder)?;
        *last = last.wrapping_add(self.value(word, size));
        block[0] = *last << scan.shift;
        Some(())
    }

    #[inline(always)]
    pub fn refine_dc(&mut self, scan: &Scan, block: &mut Block) {
        block[0] |= ((word_at(self.bytes, self.bit) >> 63) as i16) << scan.shift;
        self.bit += 1;
    }

    /// All the AC coefficients of a sequential scan.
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

    /// The first bits of a band. `nonzero` gains a bit for each coefficient that is set.
    #[inline(always)]
    pub fn band(
        &mut self,
        decoder: &Decoder<'_>,
        scan: &Scan,
        nonzero: &mut u64,
        block: &mut Block,
    ) -> Option<()> {
        let mut k = scan.first;
        while self.eob_run == 0 && k <= scan.last {
            let (run, size, word) = self.symbol(decoder)?;
            k += run as usize;
            if size != 0 {
                *block.get_mut(k)? = self.value(word, size) << scan.shift;
                *nonzero |= 1 << k;
            } else if run != 15 {
                self.eob_run = self.read_eob_run(word, run);
            }
            k += 1;
        }
        self.eob_run = self.eob_run.saturating_sub(1);
        Some(())
    }

    /// One more bit of a band. `nonzero` is enough to read past a block that is not wanted.
    #[inline(always)]
    pub fn refine_band(
        &mut self,
        decoder: &Decoder<'_>,
        scan: &Scan,
        nonzero: &mut u64,
        mut block: Option<&mut Block>,
    ) -> Option<()> {
        let mut ahead = (u64::MAX << scan.first) & (u64::MAX >> (63 - scan.last));
        while self.eob_run == 0 && ahead != 0 {
            let (run, size, word) = self.symbol(decoder)?;
            if size == 0 && run != 15 {
                self.eob_run = self.read_eob_run(word, run);
                break;
            }
            self.bit += size as usize;
            // The run counts only coefficients that are still zero.
            let zeros = (0..run).fold(ahead & !*nonzero, |zeros, _| zeros & zeros.wrapping_sub(1));
            let passed = ahead & (zeros ^ zeros.wrapping_sub(1));
            self.correct(passed & *nonzero, scan.shift, block.as_deref_mut());
            ahead &= !passed;
            if size > 1 || (size == 1 && zeros == 0) {
                return None;
            } else if size == 1 {
                let k = zeros.trailing_zeros() as usize;
                *nonzero |= 1 << k;
                if let Some(block) = &mut block {
                    block[k] = extend(word, 1) << scan.shift;
                }
            }
        }
        self.correct(ahead & *nonzero, scan.shift, block);
        self.eob_run = self.eob_run.saturating_sub(1);
        Some(())
    }

    /// Reads a bit for each coefficient of `set`, which adds to its magnitude.
    #[inline(always)]
    fn correct(&mut self, mut set: u64, shift: u32, block: Option<&mut Block>) {
        let Some(block) = block else { return self.bit += set.count_ones() as usize };
        while set != 0 {
            let value = &mut block[set.trailing_zeros() as usize];
            let more = (((word_at(self.bytes, self.bit) >> 63) as i16) << shift) & !*value;
            *value = value.wrapping_add(if *value < 0 { -more } else { more });
            self.bit += 1;
            set &= set - 1;
        }
    }
}
