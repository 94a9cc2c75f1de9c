//! GSM 06.10 full-rate speech, which symphonia lacks, in the standard's 16-bit arithmetic.

use symphonia::core::io::{BitReaderLtr, BitReaderRtl, ReadBitsLtr, ReadBitsRtl};

/// The samples in a frame.
pub(super) const FRAME: usize = 160;
const SUBFRAME: usize = 40;
const LONGEST_LAG: usize = 120;
/// The bytes in one frame and its signature, and in Microsoft's pair of frames.
pub(super) const BLOCK: usize = 33;
pub(super) const MS_BLOCK: usize = 65;

/// For each log-area ratio: its bits, its offset, and the inverse of its scale.
const RATIOS: [(u32, i16, i16); 8] = [
    (6, 0, 13107),
    (6, 0, 13107),
    (5, 2048, 13107),
    (5, -2560, 13107),
    (4, 94, 19223),
    (4, -1792, 17476),
    (3, -341, 31454),
    (3, -1144, 29708),
];

pub(super) struct Decoder {
    /// The excitation: that of earlier frames, then this one's.
    excitation: [i16; LONGEST_LAG + FRAME],
    lag: usize,
    ratios: [i16; 8],
    lattice: [i16; 9],
    emphasis: i16,
}

impl Default for Decoder {
    fn default() -> Self {
        Self { excitation: [0; _], lag: SUBFRAME, ratios: [0; _], lattice: [0; _], emphasis: 0 }
    }
}

/// The rounded product of two fractions.
fn times(a: i16, b: i16) -> i16 {
    ((i32::from(a) * i32::from(b) + (1 << 14)) >> 15).min(i16::MAX.into()) as i16
}

/// The reflection coefficient of a log-area ratio.
fn reflection(ratio: i16) -> i16 {
    let size = match ratio.saturating_abs() {
        size @ ..11059 => 2 * size,
        size @ ..20070 => size + 11059,
        size => (size >> 2).saturating_add(26112),
    };
    size * ratio.signum()
}

/// The scale and the shift of a subframe's pulses, from its coded peak.
fn pulse_scale(peak: i16) -> (i16, i16) {
    let mut exponent = ((peak >> 3) - 1).max(0);
    let mut mantissa = peak - 8 * exponent;
    while mantissa < 8 {
        (mantissa, exponent) = (2 * mantissa + 1, exponent - 1);
    }
    (18431 + 2048 * (mantissa - 8), 6 - exponent)
}

impl Decoder {
    pub fn block(&mut self, block: &[u8], out: &mut [i16]) -> Option<()> {
        let mut bits = BitReaderLtr::new(block);
        bits.read_bits_leq32(4).ok().filter(|&signature| signature == 0xd)?;
        self.frame(|len| Some(bits.read_bits_leq32(len).ok()? as i16), out)
    }

    pub fn ms_block(&mut self, block: &[u8], out: &mut [i16]) -> Option<()> {
        let mut bits = BitReaderRtl::new(block);
        let mut read = |len| Some(bits.read_bits_leq32(len).ok()? as i16);
        out.chunks_exact_mut(FRAME).try_for_each(|out| self.frame(&mut read, out))
    }

    fn frame(&mut self, mut read: impl FnMut(u32) -> Option<i16>, out: &mut [i16]) -> Option<()> {
        let before = self.ratios;
        for (ratio, (bits, offset, scale)) in self.ratios.iter_mut().zip(RATIOS) {
            let centred = (read(bits)? - (1 << (bits - 1))) << 10;
            *ratio = times(scale, centred.saturating_sub(2 * offset)).saturating_mul(2);
        }
        for start in (LONGEST_LAG..LONGEST_LAG + FRAME).step_by(SUBFRAME) {
            self.subframe(&mut read, start)?;
        }
        // The filter moves from the last frame's to this one's in four stages.
        for (stage, span) in [0..13, 13..27, 27..40, 40..FRAME].into_iter().enumerate() {
            let coefficients = std::array::from_fn(|i| {
                let (old, new) = (before[i], self.ratios[i]);
                reflection(match stage {
                    0 => (old >> 2) + (new >> 2) + (old >> 1),
                    1 => (old >> 1) + (new >> 1),
                    2 => (old >> 2) + (new >> 2) + (new >> 1),
                    _ => new,
                })
            });
            for at in span {
                out[at] = self.synthesize(&coefficients, self.excitation[LONGEST_LAG + at]);
            }
        }
        self.excitation.copy_within(FRAME.., 0);
        Some(())
    }

    /// Makes the excitation from `start` on: an echo of the earlier one, and 13 pulses.
    fn subframe(&mut self, mut read: impl FnMut(u32) -> Option<i16>, start: usize) -> Option<()> {
        let lag = read(7)? as usize;
        if (SUBFRAME..=LONGEST_LAG).contains(&lag) {
            self.lag = lag;
        }
        let gain = [3277, 11469, 21299, 32767][read(2)? as usize];
        for at in start..start + SUBFRAME {
            self.excitation[at] = times(gain, self.excitation[at - self.lag]);
        }
        let (grid, (scale, shift)) = (read(2)? as usize, pulse_scale(read(6)?));
        for value in self.excitation[start + grid..].iter_mut().step_by(3).take(13) {
            let pulse = times(scale, (2 * read(3)? - 7) << 12);
            *value = value.saturating_add(pulse.saturating_add((1 << shift) >> 1) >> shift);
        }
        Some(())
    }

    fn synthesize(&mut self, coefficients: &[i16; 8], mut value: i16) -> i16 {
        for (i, &coefficient) in coefficients.iter().enumerate().rev() {
            value = value.saturating_sub(times(coefficient, self.lattice[i]));
            self.lattice[i + 1] = self.lattice[i].saturating_add(times(coefficient, value));
        }
        self.lattice[0] = value;
        self.emphasis = value.saturating_add(times(self.emphasis, 28180));
        self.emphasis.saturating_mul(2) & !7
    }
}
