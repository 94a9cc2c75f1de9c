"""Ops that make and change spectrograms, with the arguments of torchaudio and transformers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from ..._errors import SpecError, checks_arguments
from .base import Ops

if TYPE_CHECKING:
    from ..expr import Expr


def _window_name(window_fn: Callable[..., Any] | str) -> str:
    if isinstance(window_fn, str):
        return window_fn
    if getattr(window_fn, "__module__", None) != "torch":
        raise SpecError(
            f"mel_spectrogram: window_fn is {window_fn!r:.60}, not one of torch's own.\n"
            "Pass one such as torch.hamming_window, or its name."
        )
    return window_fn.__name__


class SpeechOps(Ops):
    __slots__ = ()

    @checks_arguments
    def whisper_log_mel(self, n_mels: int = 80) -> Expr:
        """``WhisperFeatureExtractor``'s ``[n_mels, 3000]``, from a mono clip at 16 kHz.

        As there, a clip is padded or cut to 30 seconds. large-v3 and turbo take 128 bands.
        """
        return self._then("whisper_log_mel", n_mels=n_mels)

    @checks_arguments
    def mel_spectrogram(
        self,
        sample_rate: int = 16000,
        n_fft: int = 400,
        win_length: int | None = None,
        hop_length: int | None = None,
        f_min: float = 0.0,
        f_max: float | None = None,
        pad: int = 0,
        n_mels: int = 128,
        window_fn: Callable[..., Any] | str = "hann_window",
        power: float = 2.0,
        normalized: bool | Literal["window", "frame_length"] = False,
        wkwargs: Mapping[str, Any] | None = None,
        center: bool = True,
        pad_mode: Literal["reflect", "constant", "replicate", "circular"] = "reflect",
        onesided: bool | None = None,
        norm: Literal["slaney"] | None = None,
        mel_scale: Literal["htk", "slaney"] = "htk",
    ) -> Expr:
        """torchaudio's ``MelSpectrogram``: ``[..., samples]`` becomes ``[..., n_mels, frames]``.

        ``window_fn`` is torch's ``hann_window``, ``hamming_window``, ``blackman_window``,
        ``bartlett_window`` or ``ones``, or its name. ``wkwargs`` may hold ``periodic``.
        """
        return self._then(
            "mel_spectrogram",
            sample_rate=sample_rate,
            n_fft=n_fft,
            win_length=win_length,
            hop_length=hop_length,
            f_min=f_min,
            f_max=f_max,
            pad=pad,
            n_mels=n_mels,
            window_fn=_window_name(window_fn),
            power=power,
            normalized=normalized,
            wkwargs=wkwargs,
            center=center,
            pad_mode=pad_mode,
            onesided=onesided,
            norm=norm,
            mel_scale=mel_scale,
        )

    @checks_arguments
    def amplitude_to_db(
        self, stype: Literal["power", "magnitude"] = "power", top_db: float | None = None
    ) -> Expr:
        """torchaudio's ``AmplitudeToDB``. No value lies more than ``top_db`` below the largest."""
        return self._then("amplitude_to_db", stype=stype, top_db=top_db)

    @checks_arguments
    def kaldi_fbank(
        self,
        *,
        blackman_coeff: float = 0.42,
        channel: int = -1,
        dither: float = 0.0,
        energy_floor: float = 1.0,
        frame_length: float = 25.0,
        frame_shift: float = 10.0,
        high_freq: float = 0.0,
        htk_compat: bool = False,
        low_freq: float = 20.0,
        min_duration: float = 0.0,
        num_mel_bins: int = 23,
        preemphasis_coefficient: float = 0.97,
        raw_energy: bool = True,
        remove_dc_offset: bool = True,
        round_to_power_of_two: bool = True,
        sample_frequency: float = 16000.0,
        snip_edges: bool = True,
        subtract_mean: bool = False,
        use_energy: bool = False,
        use_log_fbank: bool = True,
        use_power: bool = True,
        vtln_high: float = -500.0,
        vtln_low: float = 100.0,
        vtln_warp: float = 1.0,
        window_type: Literal["povey", "hamming", "hanning", "rectangular", "blackman"] = "povey",
        scale: float = 1.0,
    ) -> Expr:
        """torchaudio's ``compliance.kaldi.fbank``: one channel becomes ``[frames, num_mel_bins]``.

        Samples are multiplied by ``scale`` first. Pass 32768 for the values of Kaldi itself.
        """
        return self._then(
            "kaldi_fbank",
            blackman_coeff=blackman_coeff,
            channel=channel,
            dither=dither,
            energy_floor=energy_floor,
            frame_length=frame_length,
            frame_shift=frame_shift,
            high_freq=high_freq,
            htk_compat=htk_compat,
            low_freq=low_freq,
            min_duration=min_duration,
            num_mel_bins=num_mel_bins,
            preemphasis_coefficient=preemphasis_coefficient,
            raw_energy=raw_energy,
            remove_dc_offset=remove_dc_offset,
            round_to_power_of_two=round_to_power_of_two,
            sample_frequency=sample_frequency,
            snip_edges=snip_edges,
            subtract_mean=subtract_mean,
            use_energy=use_energy,
            use_log_fbank=use_log_fbank,
            use_power=use_power,
            vtln_high=vtln_high,
            vtln_low=vtln_low,
            vtln_warp=vtln_warp,
            window_type=window_type,
            scale=scale,
        )

    @checks_arguments
    def spec_augment(
        self,
        n_time_masks: int,
        time_mask_param: int,
        n_freq_masks: int,
        freq_mask_param: int,
        iid_masks: bool = True,
        p: float = 1.0,
        zero_masking: bool = False,
        *,
        time_axis: Literal[-1, -2] | None = None,
    ) -> Expr:
        """torchaudio's ``SpecAugment``: masks runs of frames and of bands with the mean value.

        Args:
            n_time_masks: The masks on the frames.
            time_mask_param: Each one's width is drawn uniformly from below this.
            n_freq_masks: The masks on the bands.
            freq_mask_param: Each one's width is drawn uniformly from below this.
            iid_masks: Give each channel masks of its own.
            p: The largest share of an axis that one mask covers. It is not a chance.
            zero_masking: Mask with 0.
            time_axis: The axis of frames. By default it is -2 after ``kaldi_fbank``, and else -1.
        """
        return self._then(
            "spec_augment",
            n_time_masks=n_time_masks,
            time_mask_param=time_mask_param,
            n_freq_masks=n_freq_masks,
            freq_mask_param=freq_mask_param,
            iid_masks=iid_masks,
            p=p,
            zero_masking=zero_masking,
            time_axis=time_axis,
        )
