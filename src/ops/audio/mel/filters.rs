//! Triangular filters, which sum a spectrum's bins into bands.

use serde::Deserialize;

use crate::ops::audio::lanes::Lanes;

/// How frequencies are turned into mels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum MelScale {
    /// 2595 log10(1 + f / 700).
    #[default]
    Htk,
    /// Linear up to 1 kHz and logarithmic above, as librosa has it by default.
    Slaney,
}

/// How each filter is scaled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum MelNorm {
    /// To an area of 1, in Hz.
    Slaney,
}

/// Rounds the result of each step as the reference does. A weight is the small difference of two
/// frequencies, so their rounding shows in the features.
#[derive(Clone, Copy)]
pub(super) enum Precision {
    Single,
    Double,
}

impl Precision {
    fn round(self, value: f64) -> f64 {
        if let Self::Single = self { f64::from(value as f32) } else { value }
    }

    /// As torch's `linspace`, which counts the second half back from the end.
    fn evenly_spaced(self, first: f64, last: f64, count: usize) -> impl Iterator<Item = f64> {
        let (first, last) = (self.round(first), self.round(last));
        let step = self.round(self.round(last - first) / (count - 1) as f64);
        (0..count).map(move |at| match at < count / 2 {
            true => self.round(first + step * at as f64),
            false => self.round(last - step * (count - 1 - at) as f64),
        })
    }
}

impl MelScale {
    const HZ_PER_MEL: f64 = 200.0 / 3.0;
    const KNEE: f64 = 1000.0 / Self::HZ_PER_MEL;

    fn log_step() -> f64 {
        libm::log(6.4) / 27.0
    }

    fn mel(self, hz: f64) -> f64 {
        match self {
            Self::Htk => 2595.0 * libm::log10(1.0 + hz / 700.0),
            Self::Slaney if hz < 1000.0 => hz / Self::HZ_PER_MEL,
            Self::Slaney => Self::KNEE + libm::log(hz / 1000.0) / Self::log_step(),
        }
    }

    fn hz(self, mel: f64, precision: Precision) -> f64 {
        let round = |value| precision.round(value);
        round(match self {
            Self::Htk => 700.0 * round(round(libm::exp10(round(mel / 2595.0))) - 1.0),
            Self::Slaney if mel < round(Self::KNEE) => round(Self::HZ_PER_MEL) * mel,
            Self::Slaney => {
                let above = round(mel - round(Self::KNEE));
                1000.0 * round(libm::exp(round(round(Self::log_step()) * above)))
            }
        })
    }
}

/// The arguments of torchaudio's `melscale_fbanks`.
pub(super) struct MelBands {
    pub bins: usize,
    pub bands: usize,
    pub rate: u32,
    pub range: [f64; 2],
    pub scale: MelScale,
    pub norm: Option<MelNorm>,
    pub precision: Precision,
}

pub(super) struct Filters {
    /// The first bin of each band, and its weights from there on.
    bands: Vec<(usize, Vec<f32>)>,
}

impl Filters {
    /// Triangles that are linear in Hz.
    pub fn mel(MelBands { bins, bands, rate, range, scale, norm, precision }: MelBands) -> Self {
        let bins: Vec<_> = precision.evenly_spaced(0.0, f64::from(rate / 2), bins).collect();
        let mels = precision.evenly_spaced(scale.mel(range[0]), scale.mel(range[1]), bands + 2);
        let edges: Vec<_> = mels.map(|mel| scale.hz(mel, precision)).collect();
        let height = |[left, _, right]: [f64; 3]| norm.map_or(1.0, |_| 2.0 / (right - left));
        Self::triangles(&bins, edges.array_windows().map(|&corners| (corners, height(corners))))
    }

    /// Each triangle has its left, top and right corner among the rising `bins`, and its height.
    pub fn triangles(bins: &[f64], triangles: impl Iterator<Item = ([f64; 3], f64)>) -> Self {
        let band = |([left, top, right], height): ([f64; 3], f64)| {
            let first = bins.partition_point(|&bin| bin <= left);
            let inside = bins[first..].iter().take_while(|&&bin| bin < right);
            let weight =
                |&bin: &f64| ((bin - left) / (top - left)).min((right - bin) / (right - top));
            (first, inside.map(|bin| (height * weight(bin)) as f32).collect())
        };
        Self { bands: triangles.map(band).collect() }
    }

    pub fn len(&self) -> usize {
        self.bands.len()
    }

    #[inline(always)]
    pub fn run(&self, spectrum: &[Lanes], bands: &mut [Lanes]) {
        for (to, (first, weights)) in bands.iter_mut().zip(&self.bands) {
            let mut sum = Lanes::ZERO;
            for (&bin, &weight) in spectrum[*first..].iter().zip(weights) {
                sum = sum + bin * weight;
            }
            *to = sum;
        }
    }
}
