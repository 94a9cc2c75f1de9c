//! G.721 and G.723 ADPCM of 3, 4 or 5 bits, which symphonia lacks. G.726 has the arithmetic.

use symphonia::core::io::{BitReaderRtl, ReadBitsRtl};

/// For 3, 4 and 5 bits, three tables by a code's magnitude: the logarithm of its difference, its
/// scale multiplier, and its energy.
const LEVELS: [[&[i32]; 3]; 3] = [
    [&[-2048, 135, 273, 373], &[-4, 30, 137, 582], &[0, 1, 2, 7]],
    [
        &[-2048, 4, 135, 213, 273, 323, 373, 425],
        &[-12, 18, 41, 64, 112, 198, 355, 1122],
        &[0, 0, 0, 1, 1, 1, 3, 7],
    ],
    [
        &[-2048, -66, 28, 104, 169, 224, 274, 318, 358, 395, 429, 459, 488, 514, 539, 566],
        &[14, 14, 24, 39, 40, 41, 58, 100, 141, 179, 219, 280, 358, 440, 529, 696],
        &[0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 2, 3, 4, 5, 6, 6],
    ],
];

/// The standard's floating-point number, with a mantissa of six bits.
#[derive(Clone, Copy)]
struct Float {
    negative: bool,
    exponent: i32,
    mantissa: i32,
}

impl Float {
    fn new(negative: bool, size: i32) -> Self {
        let exponent = 32 - size.leading_zeros() as i32;
        Self { negative, exponent, mantissa: if size == 0 { 32 } else { (size << 6) >> exponent } }
    }

    /// The product with a predictor's weight. Like libsndfile, it truncates where G.726 rounds.
    fn times(self, weight: i16) -> i32 {
        let weight = Self::new(weight < 0, i32::from(weight >> 2).abs() & 0x1fff);
        let (mantissa, shift) =
            ((self.mantissa * weight.mantissa) >> 4, self.exponent + weight.exponent - 19);
        let size = if shift < 0 { mantissa >> -shift } else { (mantissa << shift) & 0x7fff };
        if self.negative == weight.negative { size } else { -size }
    }
}

pub(super) struct Decoder {
    fast_scale: i32,
    slow_scale: i32,
    /// How much of the fast scale is used.
    speed: i32,
    short_energy: i32,
    long_energy: i32,
    /// The predictor's weights for the latest samples, and for the latest differences.
    poles: [i16; 2],
    zeros: [i16; 6],
    samples: [Float; 2],
    differences: [Float; 6],
    /// Whether the latest samples, less the poles' part, were negative.
    signs: [bool; 2],
    tone: bool,
}

impl Default for Decoder {
    fn default() -> Self {
        Self {
            fast_scale: 544,
            slow_scale: 544 << 6,
            speed: 0,
            short_energy: 0,
            long_energy: 0,
            poles: [0; _],
            zeros: [0; _],
            samples: [Float::new(false, 0); _],
            differences: [Float::new(false, 0); _],
            signs: [false; _],
            tone: false,
        }
    }
}

fn signed(negative: bool, size: i32) -> i32 {
    if negative { -size } else { size }
}

impl Decoder {
    pub fn block(&mut self, block: &[u8], bits: usize, out: &mut [i16]) -> Option<()> {
        let mut codes = BitReaderRtl::new(block);
        for sample in out {
            *sample = self.sample(codes.read_bits_leq32(bits as u32).ok()? as usize, bits) << 2;
        }
        Some(())
    }

    fn sample(&mut self, code: usize, bits: usize) -> i16 {
        let predict = |past: &[Float], weights: &[i16]| {
            past.iter().zip(weights).map(|(value, &weight)| value.times(weight)).sum::<i32>()
        };
        let of_zeros = predict(&self.differences, &self.zeros);
        let estimate = (of_zeros + predict(&self.samples, &self.poles)) as i16 >> 1;

        let slow = self.slow_scale >> 6;
        let scale = slow + (self.fast_scale - slow) * (self.speed >> 2).min(64) / 64;
        let negative = code >> (bits - 1) == 1;
        let magnitude = if negative { (1 << bits) - 1 - code } else { code };
        let [log, multiplier, energy] = LEVELS[bits - 3].map(|table| table[magnitude]);
        let log = log + (scale >> 2);
        let size = if log < 0 { 0 } else { ((128 + (log & 127)) << (log >> 7)) >> 7 };
        let sample = estimate.wrapping_add(signed(negative, size) as i16);
        let partial = (of_zeros as i16 >> 1).wrapping_add(signed(negative, size) as i16);

        let transition = self.tone && size > self.transition_threshold();
        if transition {
            (self.poles, self.zeros) = ([0; _], [0; _]);
        } else {
            self.adapt_poles(partial);
            for (weight, past) in self.zeros.iter_mut().zip(self.differences) {
                let push = signed(negative != past.negative, 128 * size.signum()) as i16;
                *weight = (*weight - (*weight >> if bits == 5 { 9 } else { 8 })).wrapping_add(push);
            }
        }
        self.tone = self.poles[1] < -11776;
        self.differences.rotate_right(1);
        self.differences[0] = Float::new(negative, size);
        self.samples = [Float::new(sample < 0, i32::from(sample).abs() & 0x7fff), self.samples[0]];
        self.signs = [partial < 0, self.signs[0]];
        self.adapt_scale(scale, multiplier, energy, transition);
        sample
    }

    /// The difference that ends a steady tone.
    fn transition_threshold(&self) -> i32 {
        let (whole, fraction) = (self.slow_scale >> 15, self.slow_scale >> 10 & 31);
        let limit = if whole > 9 { 31 << 10 } else { (32 + fraction) << whole };
        (limit + (limit >> 1)) >> 1
    }

    fn adapt_poles(&mut self, partial: i16) {
        let [old_first, old_second] = self.poles.map(i32::from);
        let (mut first, mut second) =
            (old_first - (old_first >> 8), old_second - (old_second >> 7));
        if partial != 0 {
            let [changed, changed_before] = self.signs.map(|sign| sign != (partial < 0));
            second += signed(!changed, old_first).clamp(-8192, 8191) >> 5;
            second = (second + signed(changed_before, 128)).clamp(-12288, 12288);
            first += signed(changed, 192);
        }
        self.poles = [first.clamp(second - 15360, 15360 - second) as i16, second as i16];
    }

    fn adapt_scale(&mut self, scale: i32, multiplier: i32, energy: i32, transition: bool) {
        self.fast_scale = (scale + (((multiplier << 5) - scale) >> 5)).clamp(544, 5120);
        self.slow_scale += self.fast_scale + (-self.slow_scale >> 6);
        self.short_energy += ((energy << 9) - self.short_energy) >> 5;
        self.long_energy += ((energy << 11) - self.long_energy) >> 7;
        let unsteady = (4 * self.short_energy - self.long_energy).abs() >= self.long_energy >> 3;
        let target = if scale < 1536 || self.tone || unsteady { 512 } else { 0 };
        self.speed = if transition { 256 } else { self.speed + ((target - self.speed) >> 4) };
    }
}
