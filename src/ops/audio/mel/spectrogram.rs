//! `mel_spectrogram`.

use serde::{Deserialize, Deserializer, de};

use super::filters::{Filters, MelBands, MelNorm, MelScale, Precision};
use super::signal::{Signal, SignalPadding};
use super::transform::{HAMMING, HANN, MelTransform, cosine_window};
use super::{MAX_BANDS, MAX_FRAME, check_within, too_short};
use crate::ops::arguments::require;
use crate::ops::audio::lanes::LANES;
use crate::ops::audio::prepared::Prepared;
use crate::ops::audio::{clip_shape, uncleared_floats};
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Array, DType, Error, Result, ValueType};
use crate::{Op, Sample, Value};

/// The most for `pad` and `hop_length`.
const MAX_SAMPLES: usize = 1 << 30;

/// One of torch's window functions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub enum WindowFn {
    /// `torch.hann_window`.
    #[default]
    #[serde(rename = "hann_window")]
    Hann,
    /// `torch.hamming_window`.
    #[serde(rename = "hamming_window")]
    Hamming,
    /// `torch.blackman_window`.
    #[serde(rename = "blackman_window")]
    Blackman,
    /// `torch.bartlett_window`.
    #[serde(rename = "bartlett_window")]
    Bartlett,
    /// `torch.ones`.
    #[serde(rename = "ones")]
    Rectangular,
}

/// What a frame's spectrum is divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SpectrumNorm {
    /// The root of the window's energy. In a spec it is also `true`.
    Window,
    /// The root of `n_fft`.
    FrameLength,
}

fn normalized<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<SpectrumNorm>, D::Error> {
    match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::Bool(is_on) => Ok(is_on.then_some(SpectrumNorm::Window)),
        name => serde_json::from_value(name).map_err(de::Error::custom),
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct WindowArguments {
    periodic: Option<bool>,
}

/// torchaudio's `MelSpectrogram`. It turns `[..., samples]` into `[..., n_mels, frames]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MelSpectrogram {
    sample_rate: u32,
    n_fft: usize,
    win_length: Option<usize>,
    hop_length: Option<usize>,
    f_min: f64,
    f_max: Option<f64>,
    pad: usize,
    n_mels: usize,
    window_fn: WindowFn,
    power: f64,
    #[serde(deserialize_with = "normalized")]
    normalized: Option<SpectrumNorm>,
    wkwargs: Option<WindowArguments>,
    center: bool,
    pad_mode: SignalPadding,
    onesided: Option<bool>,
    norm: Option<MelNorm>,
    mel_scale: MelScale,
    #[serde(skip)]
    transform: Prepared<MelTransform>,
}

impl MelSpectrogram {
    /// 128 bands of the power of sound at 16 kHz, in frames of 400 samples that overlap by half.
    pub fn new() -> Self {
        Self {
            sample_rate: 16_000,
            n_fft: 400,
            win_length: None,
            hop_length: None,
            f_min: 0.0,
            f_max: None,
            pad: 0,
            n_mels: 128,
            window_fn: WindowFn::Hann,
            power: 2.0,
            normalized: None,
            wkwargs: None,
            center: true,
            pad_mode: SignalPadding::Reflect,
            onesided: None,
            norm: None,
            mel_scale: MelScale::Htk,
            transform: Prepared::default(),
        }
    }

    setters! {
        /// The clip's rate, in Hz.
        sample_rate: u32,
        /// The samples in a frame.
        n_fft: usize,
        /// The samples in the window, which is centred in the frame. By default, `n_fft`.
        win_length: usize,
        /// The samples from one frame to the next. By default, half of `win_length`.
        hop_length: usize,
        /// Where the first band begins, in Hz.
        f_min: f64,
        /// Where the last band ends. By default, at half of the rate.
        f_max: f64,
        /// The zeros that are added at each end of the clip.
        pad: usize,
        /// The bands.
        n_mels: usize,
        /// The shape of the window.
        window_fn: WindowFn,
        /// What magnitudes are raised to.
        power: f64,
        /// What spectra are divided by. By default, nothing.
        normalized: SpectrumNorm,
        /// Whether the first frame has its middle at the first sample, and not its start.
        center: bool,
        /// What centred frames hold beyond the clip's ends.
        pad_mode: SignalPadding,
        /// How filters are scaled. By default, to a height of 1.
        norm: MelNorm,
        /// How frequencies are turned into mels.
        mel_scale: MelScale,
    }

    /// Whether the window is periodic, as it is by default, or symmetric.
    #[must_use]
    pub fn periodic(self, periodic: bool) -> Self {
        Self { wkwargs: Some(WindowArguments { periodic: Some(periodic) }), ..self }
    }

    fn window_size(&self) -> usize {
        self.win_length.unwrap_or(self.n_fft)
    }

    fn hop(&self) -> usize {
        self.hop_length.unwrap_or(self.window_size() / 2)
    }

    fn range(&self) -> [f64; 2] {
        [self.f_min, self.f_max.unwrap_or(f64::from(self.sample_rate / 2))]
    }

    /// The samples of padding before the first frame's first sample of the clip.
    fn margin(&self) -> usize {
        if self.center { self.n_fft / 2 } else { 0 }
    }

    /// The frames of a clip of `samples`, or else why it is too short.
    fn frames(&self, samples: usize) -> Result<usize, String> {
        let (length, margin) = (samples + 2 * self.pad, self.margin());
        let least = match self.pad_mode {
            _ if !self.center => self.n_fft,
            SignalPadding::Reflect => margin + 1,
            SignalPadding::Circular | SignalPadding::Symmetric => margin,
            SignalPadding::Constant | SignalPadding::Replicate => 1,
        };
        match length >= least {
            true => Ok(1 + (length + 2 * margin - self.n_fft) / self.hop()),
            false => {
                Err(format!("it has {length} samples, and a spectrogram takes {least} or more"))
            }
        }
    }

    fn window(&self) -> Vec<f32> {
        let size = self.window_size();
        let is_periodic = self.wkwargs.and_then(|given| given.periodic).unwrap_or(true);
        let period = size - usize::from(!is_periodic);
        let triangle = |at| 1.0 - (2.0 * at as f32 / period as f32 - 1.0).abs();
        let own = match self.window_fn {
            WindowFn::Hann => cosine_window(HANN, size, period),
            WindowFn::Hamming => cosine_window(HAMMING, size, period),
            WindowFn::Blackman => cosine_window([0.42, 0.5, 0.08], size, period),
            WindowFn::Bartlett if size > 1 => (0..size).map(triangle).collect(),
            WindowFn::Bartlett | WindowFn::Rectangular => vec![1.0; size],
        };
        let energy = match self.normalized {
            None => 1.0,
            Some(SpectrumNorm::Window) => own.iter().map(|&x| f64::from(x * x)).sum(),
            Some(SpectrumNorm::FrameLength) => self.n_fft as f64,
        };
        let mut window = vec![0.0; (self.n_fft - size) / 2];
        window.extend(own.iter().map(|&weight| (f64::from(weight) / energy.sqrt()) as f32));
        window
    }

    fn transform(&self) -> MelTransform {
        let filters = Filters::mel(MelBands {
            bins: self.n_fft / 2 + 1,
            bands: self.n_mels,
            rate: self.sample_rate,
            range: self.range(),
            scale: self.mel_scale,
            norm: self.norm,
            precision: Precision::Single,
        });
        MelTransform::new(self.window(), self.n_fft, self.power as f32, filters)
    }
}

default_is_new!(MelSpectrogram);

impl Op for MelSpectrogram {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        check_within("sample_rate", self.sample_rate as usize, 2, u32::MAX as usize)?;
        check_within("n_fft", self.n_fft, 2, MAX_FRAME)?;
        check_within("win_length", self.window_size(), 1, self.n_fft)?;
        check_within("hop_length", self.hop(), 1, MAX_SAMPLES)?;
        check_within("pad", self.pad, 0, MAX_SAMPLES)?;
        check_within("n_mels", self.n_mels, 1, MAX_BANDS)?;
        let ([low, high], power) = (self.range(), self.power);
        require(0.0 <= low && low < high && high.is_finite(), || {
            format!("f_min and f_max must be a range from 0 Hz on, not ({low}, {high})")
        })?;
        require(power > 0.0 && power.is_finite(), || {
            format!("power must be above 0, not {power}")
        })?;
        require(self.onesided != Some(false), || "onesided cannot be false".to_owned())?;
        let mut shape = clip_shape(input)?.to_vec();
        let frames = shape.pop().flatten().map(|samples| self.frames(samples));
        shape.extend([Some(self.n_mels), frames.transpose().map_err(Error::spec)?]);
        Ok(ValueType::Array { dtype: DType::F32, shape })
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (array, scratch) = (value.as_array()?, sample.scratch);
        let (&length, others) = array.shape().split_last().expect("it has an axis");
        let (frames, hop) = (self.frames(length).map_err(too_short)?, self.hop());
        let shape = scratch.filled(others.len() + 2, frames)?;
        shape[..others.len()].copy_from_slice(others);
        shape[others.len()] = self.n_mels;
        let size = Array::bytes_for(DType::U8, shape).unwrap_or(usize::MAX);
        let (all, features) = (array.values::<f32>()?, uncleared_floats(size, scratch)?);
        let mut group = self.transform.get(|| self.transform()).group(scratch)?;
        for (channel, features) in features.chunks_exact_mut(self.n_mels * frames).enumerate() {
            let signal = Signal {
                samples: &all[channel * length..][..length],
                zeros_before: self.pad,
                length: length + 2 * self.pad,
                padding: self.pad_mode,
            };
            sample.simd.vectorised(
                #[inline(always)]
                || {
                    for first in (0..frames).step_by(LANES) {
                        group.load(&signal, (first * hop) as isize - self.margin() as isize, hop);
                        group.taper();
                        for (row, band) in features.chunks_exact_mut(frames).zip(group.bands()) {
                            band.store(&mut row[first..]);
                        }
                    }
                },
            );
        }
        Ok(Array::new(shape, features)?.into())
    }
}

impl BuiltIn for MelSpectrogram {
    fn roles(&self) -> Roles<'_> {
        super::roles(self.sample_rate)
    }
}
