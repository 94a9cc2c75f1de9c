//! From a signal to the bands of its frames, [`LANES`] frames at a time.

use super::fft::PowerSpectrum;
use super::filters::Filters;
use super::signal::Signal;
use crate::ops::audio::lanes::{LANES, Lanes, floats};
use crate::sys::Scratch;
use crate::types::Result;

pub(super) struct MelTransform {
    /// The samples of a frame. Zeros follow them up to `fft_size`.
    window: Vec<f32>,
    fft_size: usize,
    spectrum: PowerSpectrum,
    /// What each bin's magnitude is raised to.
    power: f32,
    filters: Filters,
}

impl MelTransform {
    pub fn new(window: Vec<f32>, fft_size: usize, power: f32, filters: Filters) -> Self {
        Self { window, fft_size, spectrum: PowerSpectrum::new(fft_size), power, filters }
    }

    /// Space for working on one group of frames after another.
    pub fn group<'g>(&'g self, scratch: &'g Scratch) -> Result<Group<'g>> {
        Ok(Group {
            transform: self,
            spare: scratch.zeroed(LANES * self.window.len())?,
            buffer: scratch.zeroed(self.spectrum.buffer_len())?,
            bands: scratch.zeroed(self.filters.len())?,
        })
    }
}

/// Call its methods in their order, in [`Simd::vectorised`](crate::sys::Simd::vectorised).
pub(super) struct Group<'g> {
    transform: &'g MelTransform,
    spare: &'g mut [f32],
    buffer: &'g mut [Lanes],
    bands: &'g mut [Lanes],
}

impl Group<'_> {
    /// Takes the frames that begin at `start`, and every `hop` samples after it.
    #[inline(always)]
    pub fn load(&mut self, signal: &Signal<'_>, start: isize, hop: usize) -> &mut [Lanes] {
        let size = self.transform.window.len();
        let mut rows: [&[f32]; LANES] = [&[]; LANES];
        for (lane, spare) in self.spare.chunks_exact_mut(size).enumerate() {
            rows[lane] = signal.frame(start + (lane * hop) as isize, spare);
        }
        let ([a, b, c, d], frames) = (rows, &mut self.buffer[..size]);
        for (to, (((&a, &b), &c), &d)) in frames.iter_mut().zip(a.iter().zip(b).zip(c).zip(d)) {
            *to = Lanes([a, b, c, d]);
        }
        frames
    }

    /// Multiplies the frames by the window.
    #[inline(always)]
    pub fn taper(&mut self) -> &[Lanes] {
        let window = &self.transform.window;
        let (frames, zeros) = self.buffer[..self.transform.fft_size].split_at_mut(window.len());
        for (sample, &weight) in frames.iter_mut().zip(window) {
            *sample = *sample * weight;
        }
        zeros.fill(Lanes::ZERO);
        frames
    }

    /// The energy in each band.
    #[inline(always)]
    pub fn bands(&mut self) -> &mut [Lanes] {
        let MelTransform { spectrum, power, filters, .. } = self.transform;
        let spectrum = spectrum.run(self.buffer);
        if *power == 1.0 {
            for bin in floats(spectrum) {
                *bin = bin.sqrt();
            }
        } else if *power != 2.0 {
            floats(spectrum).iter_mut().for_each(|bin| *bin = libm::powf(*bin, power / 2.0));
        }
        filters.run(spectrum, self.bands);
        self.bands
    }
}

/// `a - b cos(x) + c cos(2x)` at `len` angles, of which `period` make a turn. It is rounded as torch's
/// windows are.
pub(super) fn cosine_window([a, b, c]: [f64; 3], len: usize, period: usize) -> Vec<f32> {
    let step = (std::f64::consts::TAU / period as f64) as f32;
    let cos = |angle: f32| libm::cos(angle.into()) as f32;
    let weight = |angle| (c as f32 * cos(2.0 * angle) - b as f32 * cos(angle)) + a as f32;
    (0..len).map(|at| if len == 1 { 1.0 } else { weight(at as f32 * step) }).collect()
}

pub(super) const HANN: [f64; 3] = [0.5, 0.5, 0.0];
pub(super) const HAMMING: [f64; 3] = [0.54, 0.46, 0.0];
