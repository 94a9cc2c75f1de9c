//! The power spectrum of real frames.
//!
//! A frame of even length is transformed as half as many complex numbers, and its spectrum is then
//! taken apart. Two frames could share one transform instead, but a loud one's rounding errors
//! would show in a quiet one.

use std::f64::consts::TAU;
use std::sync::Arc;

use rustfft::{Fft, FftPlannerScalar};

use super::fft_number::as_complex;
use crate::ops::audio::lanes::Lanes;

pub(super) struct PowerSpectrum {
    size: usize,
    fft: Arc<dyn Fft<Lanes>>,
    /// The cosine and the sine of each bin's angle, for the lower half of the bins.
    turns: Vec<[f32; 2]>,
}

impl PowerSpectrum {
    pub fn new(size: usize) -> Self {
        let complex = if size.is_multiple_of(2) { size / 2 } else { size };
        let angles = (0..=size / 4).map(|bin| libm::sincos(TAU * bin as f64 / size as f64));
        let turns = angles.map(|(sin, cos)| [cos as f32, sin as f32]).collect();
        Self { size, fft: FftPlannerScalar::new().plan_fft_forward(complex), turns }
    }

    /// The length of the `buffer` that [`run`](Self::run) takes.
    pub fn buffer_len(&self) -> usize {
        2 * (2 * self.fft.len() + self.fft.get_outofplace_scratch_len())
    }

    /// Takes the frames at the start of `buffer`, and gives the squared magnitude of each bin.
    #[inline(always)]
    pub fn run<'b>(&self, buffer: &'b mut [Lanes]) -> &'b mut [Lanes] {
        let (len, is_halved) = (self.fft.len(), self.size.is_multiple_of(2));
        let (frames, rest) = buffer.split_at_mut(2 * len);
        let (spectrum, scratch) = rest.split_at_mut(2 * len);
        if !is_halved {
            for at in (0..len).rev() {
                (frames[2 * at], frames[2 * at + 1]) = (frames[at], Lanes::ZERO);
            }
        }
        let [input, output, scratch] = [&mut *frames, &mut *spectrum, scratch].map(as_complex);
        self.fft.process_outofplace_with_scratch(input, output, scratch);

        let (spectrum, power) = (spectrum.as_chunks::<2>().0, &mut frames[..=self.size / 2]);
        if !is_halved {
            for (to, &[re, im]) in power.iter_mut().zip(spectrum) {
                *to = re * re + im * im;
            }
            return power;
        }
        for (bin, &[cos, sin]) in self.turns.iter().enumerate() {
            let ([a, b], [c, d]) = (spectrum[bin], spectrum[if bin == 0 { 0 } else { len - bin }]);
            // Twice the spectra of the even and of the odd samples. The second is then delayed.
            let (even, odd) = ([a + c, b - d], [b + d, c - a]);
            let odd = [odd[0] * cos + odd[1] * sin, odd[1] * cos - odd[0] * sin];
            let (re, im) = (even[0] + odd[0], even[1] + odd[1]);
            power[bin] = (re * re + im * im) * 0.25;
            let (re, im) = (even[0] - odd[0], even[1] - odd[1]);
            power[len - bin] = (re * re + im * im) * 0.25;
        }
        power
    }
}
