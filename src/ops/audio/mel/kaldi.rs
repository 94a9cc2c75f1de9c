//! `kaldi_fbank`.

use serde::Deserialize;

use super::kaldi_bands::KaldiBands;
use super::signal::{Signal, SignalPadding};
use super::transform::{HAMMING, HANN, MelTransform, cosine_window};
use super::{MAX_BANDS, MAX_FRAME, check_within, too_short};
use crate::ops::arguments::{require, wrong_input};
use crate::ops::audio::lanes::{LANES, Lanes, floats};
use crate::ops::audio::prepared::Prepared;
use crate::ops::audio::sums::at_least;
use crate::ops::audio::{clip_shape, uncleared_floats};
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Array, DType, Error, Normals, Result, ValueType, ln};
use crate::{Op, Sample, Value};

/// One of Kaldi's windows, which are all symmetric.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum KaldiWindow {
    /// Hann's, to the power 0.85.
    #[default]
    Povey,
    /// Hamming's.
    Hamming,
    /// Hann's.
    Hanning,
    /// All ones.
    Rectangular,
    /// Blackman's, with `blackman_coeff`.
    Blackman,
}

/// torchaudio's `compliance.kaldi.fbank`. It turns one channel into `[frames, num_mel_bins]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KaldiFbank {
    blackman_coeff: f64,
    channel: i32,
    dither: f64,
    energy_floor: f64,
    frame_length: f64,
    frame_shift: f64,
    high_freq: f64,
    htk_compat: bool,
    low_freq: f64,
    min_duration: f64,
    num_mel_bins: usize,
    preemphasis_coefficient: f64,
    raw_energy: bool,
    remove_dc_offset: bool,
    round_to_power_of_two: bool,
    sample_frequency: f64,
    snip_edges: bool,
    subtract_mean: bool,
    use_energy: bool,
    use_log_fbank: bool,
    use_power: bool,
    vtln_high: f64,
    vtln_low: f64,
    vtln_warp: f64,
    window_type: KaldiWindow,
    scale: f64,
    #[serde(skip)]
    transform: Prepared<MelTransform>,
}

impl KaldiFbank {
    /// 23 bands of sound at 16 kHz, in frames of 25 ms that begin every 10 ms.
    pub fn new() -> Self {
        Self {
            blackman_coeff: 0.42,
            channel: -1,
            dither: 0.0,
            energy_floor: 1.0,
            frame_length: 25.0,
            frame_shift: 10.0,
            high_freq: 0.0,
            htk_compat: false,
            low_freq: 20.0,
            min_duration: 0.0,
            num_mel_bins: 23,
            preemphasis_coefficient: 0.97,
            raw_energy: true,
            remove_dc_offset: true,
            round_to_power_of_two: true,
            sample_frequency: 16_000.0,
            snip_edges: true,
            subtract_mean: false,
            use_energy: false,
            use_log_fbank: true,
            use_power: true,
            vtln_high: -500.0,
            vtln_low: 100.0,
            vtln_warp: 1.0,
            window_type: KaldiWindow::Povey,
            scale: 1.0,
            transform: Prepared::default(),
        }
    }

    setters! {
        /// The constant term of Blackman's window.
        blackman_coeff: f64,
        /// The channel that is used. A negative one is the first.
        channel: i32,
        /// The standard deviation of the normal noise that is added to each frame.
        dither: f64,
        /// The least energy of a frame, for `use_energy`.
        energy_floor: f64,
        /// The milliseconds in a frame.
        frame_length: f64,
        /// The milliseconds from one frame to the next.
        frame_shift: f64,
        /// Where the last band ends, in Hz. 0 or less counts back from half of the rate.
        high_freq: f64,
        /// Whether the energy comes last, and not first.
        htk_compat: bool,
        /// Where the first band begins, in Hz.
        low_freq: f64,
        /// The seconds below which a clip gives no frames.
        min_duration: f64,
        /// The bands.
        num_mel_bins: usize,
        /// The share of the sample before that is subtracted from each.
        preemphasis_coefficient: f64,
        /// Whether the energy is taken before the pre-emphasis and the window.
        raw_energy: bool,
        /// Whether each frame's mean is subtracted.
        remove_dc_offset: bool,
        /// Whether frames are padded with zeros to a power of two.
        round_to_power_of_two: bool,
        /// The clip's rate, in Hz.
        sample_frequency: f64,
        /// Whether only frames that lie wholly inside the clip are made. If not, it is mirrored.
        snip_edges: bool,
        /// Whether each column's mean is subtracted.
        subtract_mean: bool,
        /// Whether there is one more column, with the logarithm of each frame's energy.
        use_energy: bool,
        /// Whether the bands' logarithm is taken.
        use_log_fbank: bool,
        /// Whether magnitudes are squared.
        use_power: bool,
        /// The upper knee of the warp, in Hz. A negative one counts back from half of the rate.
        vtln_high: f64,
        /// The lower knee of the warp.
        vtln_low: f64,
        /// The factor by which frequencies are warped for a speaker's vocal tract.
        vtln_warp: f64,
        /// The shape of the window.
        window_type: KaldiWindow,
        /// What samples are multiplied by first. Kaldi itself reads them as 32768 times as large.
        scale: f64,
    }

    /// The samples in a frame, and from one to the next.
    fn framing(&self) -> [usize; 2] {
        [self.frame_length, self.frame_shift]
            .map(|ms| (self.sample_frequency * ms * 0.001) as usize)
    }

    fn fft_size(&self) -> usize {
        let [size, _] = self.framing();
        if self.round_to_power_of_two { size.next_power_of_two() } else { size }
    }

    fn columns(&self) -> usize {
        self.num_mel_bins + usize::from(self.use_energy)
    }

    /// The frames of a clip of `length`, or else why it is too short.
    fn frames(&self, length: usize) -> Result<usize, String> {
        match self.framing() {
            [size, _] if length < size => {
                Err(format!("it has {length} samples, and one frame takes {size}"))
            }
            _ if (length as f64) < self.min_duration * self.sample_frequency => Ok(0),
            [size, shift] if self.snip_edges => Ok(1 + (length - size) / shift),
            [_, shift] => Ok((length + shift / 2) / shift),
        }
    }

    fn bands(&self) -> KaldiBands {
        let nyquist = self.sample_frequency / 2.0;
        let high = self.high_freq + if self.high_freq <= 0.0 { nyquist } else { 0.0 };
        let knee = self.vtln_high + if self.vtln_high < 0.0 { nyquist } else { 0.0 };
        KaldiBands {
            rate: self.sample_frequency,
            bands: self.num_mel_bins,
            range: [self.low_freq, high],
            warp: self.vtln_warp,
            knees: [self.vtln_low, knee],
        }
    }

    fn transform(&self) -> MelTransform {
        let ([size, _], a) = (self.framing(), self.blackman_coeff);
        let cosine = |terms| cosine_window(terms, size, size - 1);
        let window = match self.window_type {
            KaldiWindow::Povey => cosine(HANN).iter().map(|&x| libm::powf(x, 0.85)).collect(),
            KaldiWindow::Hamming => cosine(HAMMING),
            KaldiWindow::Hanning => cosine(HANN),
            KaldiWindow::Rectangular => vec![1.0; size],
            KaldiWindow::Blackman => cosine([a, 0.5, 0.5 - a]),
        };
        let (fft_size, power) = (self.fft_size(), if self.use_power { 2.0 } else { 1.0 });
        MelTransform::new(window, fft_size, power, self.bands().filters(fft_size))
    }

    /// Does all that comes before the window, and gives the raw energy if that is wanted.
    #[inline(always)]
    fn prepare(&self, frames: &mut [Lanes], dither: Option<&mut Normals>) -> Lanes {
        if self.scale != 1.0 {
            for sample in floats(frames) {
                *sample *= self.scale as f32;
            }
        }
        if let Some(normals) = dither {
            normals.add(self.dither as f32, floats(frames));
        }
        if self.remove_dc_offset {
            let mut mean = sum(frames, false);
            for lane in &mut mean.0 {
                *lane /= frames.len() as f32;
            }
            for sample in &mut *frames {
                *sample = *sample - mean;
            }
        }
        let energy =
            if self.use_energy && self.raw_energy { sum(frames, true) } else { Lanes::ZERO };
        let (mut before, share) = (frames[0], self.preemphasis_coefficient as f32);
        for sample in frames {
            (*sample, before) = (*sample - before * share, *sample);
        }
        energy
    }

    /// Fills the rows of a group of frames.
    #[inline(always)]
    fn store(&self, bands: &mut [Lanes], energy: Lanes, rows: &mut [f32]) {
        if self.use_log_fbank {
            for band in floats(bands) {
                *band = ln(at_least(*band, f32::EPSILON));
            }
        }
        let is_energy_first = self.use_energy && !self.htk_compat;
        for (row, lane) in rows.chunks_exact_mut(self.columns()).zip(0..LANES) {
            for (to, band) in row[usize::from(is_energy_first)..].iter_mut().zip(&*bands) {
                *to = band.0[lane];
            }
            if self.use_energy {
                let floor = f32::EPSILON.max(self.energy_floor as f32);
                row[if is_energy_first { 0 } else { bands.len() }] =
                    ln(at_least(energy.0[lane], floor));
            }
        }
    }
}

default_is_new!(KaldiFbank);

/// The sum of each frame's samples, or of their squares.
#[inline(always)]
fn sum(frames: &[Lanes], of_squares: bool) -> Lanes {
    // Short runs are summed first, which loses less to rounding.
    let mut total = Lanes::ZERO;
    for run in frames.chunks(16) {
        let mut sum = Lanes::ZERO;
        for &sample in run {
            sum = sum + if of_squares { sample * sample } else { sample };
        }
        total = total + sum;
    }
    total
}

/// Subtracts each column's mean. `sums` has a zero for each.
#[inline(always)]
fn subtract_means(features: &mut [f32], sums: &mut [f64]) {
    let frames = (features.len() / sums.len()) as f64;
    for row in features.chunks_exact(sums.len()) {
        sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += f64::from(value));
    }
    sums.iter_mut().for_each(|sum| *sum /= frames);
    for row in features.chunks_exact_mut(sums.len()) {
        row.iter_mut().zip(&*sums).for_each(|(value, &mean)| *value -= mean as f32);
    }
}

impl Op for KaldiFbank {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let [size, shift] = self.framing();
        check_within("the samples in frame_length", size, 2, MAX_FRAME)?;
        check_within("the samples in frame_shift", shift, 1, u32::MAX as usize)?;
        check_within("num_mel_bins", self.num_mel_bins, 4, MAX_BANDS)?;
        require(self.fft_size().is_multiple_of(2), || {
            format!("a frame of {size} samples, an odd number, needs round_to_power_of_two")
        })?;
        let share = self.preemphasis_coefficient;
        require((0.0..=1.0).contains(&share), || {
            format!("preemphasis_coefficient must be from 0 to 1, not {share}")
        })?;
        let amounts =
            [("dither", self.dither), ("energy_floor", self.energy_floor), ("scale", self.scale)];
        for (name, amount) in amounts {
            let holds = amount >= 0.0 && (amount as f32).is_finite();
            require(holds, || format!("{name} must be 0 or more, not {amount}"))?;
        }
        self.bands().check()?;
        let length = match *clip_shape(input)? {
            [length] if self.channel <= 0 => length,
            [channels, length] if channels.is_none_or(|all| self.channel.max(0) < all as i32) => {
                length
            }
            [_] | [_, _] => return Err(wrong_input(&format!("channel {}", self.channel), input)),
            _ => return Err(wrong_input("[channels, samples]", input)),
        };
        let frames = length.map(|length| self.frames(length)).transpose().map_err(Error::spec)?;
        Ok(ValueType::Array { dtype: DType::F32, shape: vec![frames, Some(self.columns())] })
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (array, scratch, channel) = (value.as_array()?, sample.scratch, self.channel.max(0));
        let length = *array.shape().last().expect("it has an axis");
        let (frames, columns) = (self.frames(length).map_err(too_short)?, self.columns());
        let samples = array.values::<f32>()?.chunks_exact(length).nth(channel as usize);
        let samples = samples.ok_or_else(|| Error::data(format!("it has no channel {channel}")))?;
        let signal = Signal { samples, zeros_before: 0, length, padding: SignalPadding::Symmetric };
        let [size, shift] = self.framing();
        let start = if self.snip_edges { 0 } else { (shift / 2) as isize - (size / 2) as isize };
        let mut group = self.transform.get(|| self.transform()).group(scratch)?;
        let mut dither = self.is_random().then(|| Normals::new(sample.rng()));
        let (features, sums) =
            (uncleared_floats(frames * columns, scratch)?, scratch.zeroed(columns)?);
        sample.simd.vectorised(
            #[inline(always)]
            || {
                for (number, rows) in features.chunks_mut(LANES * columns).enumerate() {
                    let loaded =
                        group.load(&signal, start + (number * LANES * shift) as isize, shift);
                    let raw_energy = self.prepare(loaded, dither.as_mut());
                    let tapered = group.taper();
                    let is_tapered = self.use_energy && !self.raw_energy;
                    let energy = if is_tapered { sum(tapered, true) } else { raw_energy };
                    self.store(group.bands(), energy, rows);
                }
                if self.subtract_mean {
                    subtract_means(features, sums);
                }
            },
        );
        Ok(Array::new(scratch.copy(&[frames, columns])?, features)?.into())
    }

    fn is_random(&self) -> bool {
        self.dither != 0.0
    }
}

impl BuiltIn for KaldiFbank {
    fn roles(&self) -> Roles<'_> {
        let mut roles = super::roles(self.sample_frequency.round() as u32);
        roles.audio.time_first = true;
        roles
    }
}
