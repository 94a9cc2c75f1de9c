//! Kaldi's filters: triangles that are linear in mels. Their corners are rounded as torchaudio's are.

use super::filters::Filters;
use crate::ops::arguments::require;
use crate::types::Result;

pub(super) struct KaldiBands {
    pub rate: f64,
    pub bands: usize,
    /// Where the first band begins and the last ends, in Hz.
    pub range: [f64; 2],
    /// What frequencies between the `knees` are divided by. The ends of `range` stay where they are.
    pub warp: f64,
    pub knees: [f64; 2],
}

fn mel(hz: f32) -> f32 {
    1127.0 * libm::log((1.0 + hz / 700.0).into()) as f32
}

fn hz(mel: f32) -> f32 {
    700.0 * (libm::exp((mel / 1127.0).into()) as f32 - 1.0)
}

impl KaldiBands {
    pub fn check(&self) -> Result<()> {
        let ([low, high], nyquist) = (self.range, self.rate / 2.0);
        require(0.0 <= low && low < high && high <= nyquist, || {
            format!(
                "low_freq and high_freq must be a range within 0 to {nyquist}, not ({low}, {high})"
            )
        })?;
        let [first, second] = self.warped_knees();
        require(
            self.warp == 1.0 || (low < self.knees[0] && first < second && self.knees[1] < high),
            || {
                let (warp, [first, second]) = (self.warp, self.knees);
                format!(
                    "vtln_low and vtln_high must be a range inside ({low}, {high}) with room for a \
                 vtln_warp of {warp}, not ({first}, {second})"
                )
            },
        )
    }

    fn warped_knees(&self) -> [f64; 2] {
        [self.knees[0] * self.warp.max(1.0), self.knees[1] * self.warp.min(1.0)]
    }

    fn warped(&self, hz: f32) -> f32 {
        let ([low, high], [first, second]) = (self.range, self.warped_knees());
        let scale = 1.0 / self.warp;
        let from = |end: f64, knee: f64| {
            end as f32 + ((scale * knee - end) / (knee - end)) as f32 * (hz - end as f32)
        };
        match hz {
            _ if hz < low as f32 || hz > high as f32 => hz,
            _ if hz < first as f32 => from(low, first),
            _ if hz < second as f32 => scale as f32 * hz,
            _ => from(high, second),
        }
    }

    /// The last bin, at half of the rate, is in no band.
    pub fn filters(&self, fft_size: usize) -> Filters {
        let [low, high] = self.range.map(|hz| 1127.0 * libm::log(1.0 + hz / 700.0));
        let step = ((high - low) / (self.bands + 1) as f64) as f32;
        let corner = |number: usize| match low as f32 + number as f32 * step {
            even if self.warp == 1.0 => f64::from(even),
            even => mel(self.warped(hz(even))).into(),
        };
        let width = (self.rate / fft_size as f64) as f32;
        let bins: Vec<_> = (0..fft_size / 2).map(|bin| mel(width * bin as f32).into()).collect();
        let corners = (0..self.bands).map(|band| [band, band + 1, band + 2].map(corner));
        Filters::triangles(&bins, corners.map(|corners| (corners, 1.0)))
    }
}
