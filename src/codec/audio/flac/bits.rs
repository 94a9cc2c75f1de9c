//! Bits, read from the most significant on. Past the end they are zeros.

use crate::sys::Simd;

/// How many bits of a loaded word are sure to be valid.
const VALID_BITS: u32 = 57;

pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
    simd: Simd,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8], first_byte: usize, simd: Simd) -> Self {
        Self { bytes, position: 8 * first_byte, simd }
    }

    /// The bytes that have been read, counting one that is partly read.
    pub fn bytes_read(&self) -> usize {
        self.position.div_ceil(8)
    }

    fn word(&self) -> u64 {
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let padded = || std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
        u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded))
            << (self.position % 8)
    }

    /// A number of up to [`VALID_BITS`] bits.
    pub fn unsigned(&mut self, bits: u32) -> u64 {
        let number = self.word() >> 1 >> (63 - bits);
        self.position += bits as usize;
        number
    }

    pub fn signed(&mut self, bits: u32) -> i64 {
        let sign = (1 << bits) >> 1;
        (self.unsigned(bits) as i64 ^ sign) - sign
    }

    /// The number of zeros before the next one, or before the end.
    pub fn unary(&mut self) -> u64 {
        let start = self.position;
        loop {
            let zeros = self.word().leading_zeros().min(VALID_BITS);
            self.position += zeros as usize;
            if zeros < VALID_BITS || self.bytes_read() > self.bytes.len() {
                self.position += 1;
                return (self.position - 1 - start) as u64;
            }
        }
    }

    /// Fills `values` from Rice codes with parameter `k`.
    pub fn rice(&mut self, k: u32, values: &mut [i64]) {
        let mut done = 0;
        while done < values.len() {
            let rest = &mut values[done..];
            done += match k {
                0..=6 => self.rice_groups::<6>(k, rest),
                7..=10 => self.rice_groups::<4>(k, rest),
                11..=14 => self.rice_groups::<3>(k, rest),
                15..=23 => self.rice_groups::<2>(k, rest),
                _ => 0,
            };
            if let Some(value) = values.get_mut(done) {
                *value = (self.unary() << k | self.unsigned(k)) as i64;
                done += 1;
            }
        }
        let unfold = |value: &mut i64| *value = (*value as u64 >> 1) as i64 ^ -(*value & 1);
        self.simd.vectorised(
            #[inline(always)]
            || values.iter_mut().for_each(unfold),
        );
    }

    /// Takes `N` codes from each loaded word for as long as they fit in it, and counts them.
    #[inline(never)]
    fn rice_groups<const N: usize>(&mut self, k: u32, values: &mut [i64]) -> usize {
        let Self { bytes, mut position, simd } = *self;
        let (position, done) = simd.vectorised(
            #[inline(always)]
            move || {
                let mut done = 0;
                for group in values.as_chunks_mut::<N>().0 {
                    let Some(next) = bytes.get(position / 8..position / 8 + 8) else { break };
                    let next = u64::from_be_bytes(next.try_into().expect("it has eight bytes"));
                    let (mut word, mut used) = (next << (position % 8), 0);
                    for value in group {
                        let zeros = word.leading_zeros();
                        let len = zeros + (k + 1);
                        // The stop bit is left above the remainder, where it adds one to the
                        // quotient.
                        let code = word.wrapping_shr(len.wrapping_neg());
                        *value = code.wrapping_add(u64::from(zeros).wrapping_sub(1) << k) as i64;
                        (word, used) = (word.wrapping_shl(len), used + len);
                    }
                    if used > VALID_BITS {
                        break;
                    }
                    (position, done) = (position + used as usize, done + N);
                }
                (position, done)
            },
        );
        self.position = position;
        done
    }
}
