"""Ops on clips. Apart from decoding, they take any array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from ..._errors import checks_arguments
from .base import Ops

if TYPE_CHECKING:
    from ..expr import Expr


class AudioOps(Ops):
    __slots__ = ()

    @checks_arguments
    def decode_audio(self, sample_rate: int | None = None, channels: int | None = None) -> Expr:
        """Decodes a clip to float32 of ``[channels, samples]``.

        It reads WAV, FLAC, MP3, Ogg (Vorbis and Opus), M4A, WebM, AIFF, AU, CAF and NIST SPHERE.

        Args:
            sample_rate: The rate to resample to, in Hz. By default, each file's own.
            channels: 1 gives the mean of a file's channels, and a larger number repeats a mono
                file. By default, each file's own.
        """
        return self._then("decode_audio", sample_rate=sample_rate, channels=channels)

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
