"""Ops on clips. Apart from decoding, they take any array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from ..._errors import SpecError, checks_arguments
from .base import Ops

if TYPE_CHECKING:
    from ..expr import Expr


class AudioOps(Ops):
    __slots__ = ()

    @checks_arguments
    def decode_audio(
        self,
        sample_rate: int | None = None,
        channels: int | None = None,
        offset: float | str | Expr | None = None,
        duration: float | str | Expr | None = None,
    ) -> Expr:
        """Decodes a clip to float32 of ``[channels, samples]``.

        It reads WAV, FLAC, MP3, Ogg (Vorbis and Opus), M4A, WebM, AIFF, AU, CAF and NIST SPHERE.

        Args:
            sample_rate: The rate to resample to, in Hz. By default, each file's own.
            channels: 1 gives the mean of a file's channels, and a larger number repeats a mono
                file. By default, each file's own.
            offset: Where the clip begins, in seconds: a number, a field's name or an expression.
                Where it is missing, at the start. Only that segment is decoded.
            duration: Its length, likewise. Where it is missing, the clip goes on to the end.
        """
        segment = {"offset": offset, "duration": duration}
        return self._then_with("decode_audio", segment, sample_rate=sample_rate, channels=channels)

    @checks_arguments
    def fix_length(
        self, samples: int, crop: Literal["random", "start", "center"] = "random", axis: int = -1
    ) -> Expr:
        """Cuts one axis of an array to ``samples``, or pads its end with zeros."""
        return self._then("fix_length", samples=samples, crop=crop, axis=axis)

    @checks_arguments
    def random_gain(self, db: float | Sequence[float], p: float = 1) -> Expr:
        """Scales by decibels drawn uniformly from ``-db`` to ``db``, or from ``(low, high)``."""
        return self._then("random_gain", db=db, p=p)

    @checks_arguments
    def gaussian_noise(self, sigma: float | Sequence[float], p: float = 1) -> Expr:
        """Adds normal noise. With ``(low, high)``, each clip draws its own ``sigma``."""
        return self._then("gaussian_noise", sigma=sigma, p=p)

    @checks_arguments
    def add_noise(self, noise: Expr | str, snr_db: float | Sequence[float], p: float = 1) -> Expr:
        """Mixes in a second clip, which begins at a random sample and is cut or looped to fit.

        Args:
            noise: A clip at the same rate, usually a decoded field of ``fb.random_record``.
            snr_db: How many decibels the noise is below this clip, or ``(low, high)`` to draw from.
            p: The chance that a clip gets noise.
        """
        if not isinstance(noise, (Ops, str)):
            raise SpecError(
                f"add_noise: noise is {noise!r:.60}, not an expression or a field's name.\n"
                'Pass a clip, such as fb.random_record(data).field("audio").decode_audio(16000, 1).'
            )
        return self._then_with("add_noise", {"noise": noise}, snr_db=snr_db, p=p)

    @checks_arguments
    def random_speed(self, factors: Sequence[float], orig_freq: int = 16000) -> Expr:
        """torchaudio's ``SpeedPerturbation``: resamples by one of ``factors``, such as 0.9 or 1.1.

        Args:
            factors: Each has the same chance. At 1.1, the clip is shorter and its pitch higher.
            orig_freq: The clip's rate. A factor is rounded down to a multiple of 1 over it.
        """
        return self._then("random_speed", factors=factors, orig_freq=orig_freq)
