//! The boolean entropy decoder (section 7).

use std::hint::select_unpredictable;

use crate::sys::cold_path;

/// A position in one partition. After its end come zeros.
#[derive(Clone, Copy)]
pub struct Bits<'a> {
    bytes: &'a [u8],
    /// How many have been loaded.
    loaded: usize,
    /// The byte that is compared is the highest, and `spare` more bits follow it.
    value: u64,
    spare: i32,
    /// From 128 to 255, in the second highest byte, so that a product's high byte is the highest.
    range: u64,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let mut bits = Self { bytes, loaded: 0, value: 0, spare: -8, range: 255 << 48 };
        bits.load();
        bits
    }

    /// Whether the last bit that was read surely needed bytes that are not there.
    pub fn is_overrun(&self) -> bool {
        8 * self.loaded - (self.spare + 8) as usize >= 8 * self.bytes.len()
    }

    #[inline(always)]
    fn load(&mut self) {
        let rest = self.bytes.get(self.loaded..).unwrap_or_default();
        let word = rest.first_chunk().map_or_else(|| last_word(rest), |&w| u64::from_be_bytes(w));
        self.value |= (word & !0xFF) >> (self.spare + 8);
        (self.loaded, self.spare) = (self.loaded + 7, self.spare + 56);
    }

    /// The highest value that stands for a 0.
    #[inline(always)]
    fn last_zero(&self, probability: u8) -> u64 {
        ((self.range - (1 << 48)) * u64::from(probability)) | u64::MAX >> 8
    }

    /// Takes a new `range`, which is in the highest byte, and scales it up.
    #[inline(always)]
    fn narrow(&mut self, range: u64, value: u64) {
        let shift = range.leading_zeros();
        (self.range, self.value) = (range >> 8 << shift, value << shift);
        self.spare -= shift as i32;
        if self.spare < 0 {
            cold_path();
            self.load();
        }
    }

    /// A bit that is 0 with this probability in 256, for a caller that branches on it.
    #[inline(always)]
    pub fn read(&mut self, probability: u8) -> bool {
        let split = self.last_zero(probability) + 1;
        if self.value >= split {
            self.narrow((self.range << 8) - split, self.value - split);
            return true;
        }
        self.narrow(split, self.value);
        false
    }

    /// Reads a bit without a branch, and gives that one of `options`.
    #[inline(always)]
    pub fn choose(&mut self, probability: u8, options: [u32; 2]) -> u32 {
        let last = self.last_zero(probability);
        let is_one = self.value > last;
        let range = select_unpredictable(is_one, (self.range << 8).wrapping_add(!last), last + 1);
        let value = select_unpredictable(is_one, self.value.wrapping_add(!last), self.value);
        let chosen = select_unpredictable(is_one, options[1], options[0]);
        self.narrow(range, value);
        chosen
    }

    pub fn flag(&mut self) -> bool {
        self.read(128)
    }

    pub fn unsigned(&mut self, width: u32) -> u8 {
        (0..width).fold(0, |number, _| number << 1 | u8::from(self.flag()))
    }

    /// A flag, and if that is set a magnitude and a sign.
    pub fn optional_signed(&mut self, width: u32) -> i32 {
        if !self.flag() {
            return 0;
        }
        let magnitude = i32::from(self.unsigned(width));
        if self.flag() { -magnitude } else { magnitude }
    }
}

#[cold]
fn last_word(rest: &[u8]) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|i| rest.get(i).copied().unwrap_or(0)))
}
