"""Ops that change the colours of pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from ..._errors import checks_arguments
from .base import Ops
from .geometry import Interpolation, Interval, Size

if TYPE_CHECKING:
    from ..expr import Expr


class ColourOps(Ops):
    __slots__ = ()

    @checks_arguments
    def color_jitter(
        self,
        brightness: Interval | None = None,
        contrast: Interval | None = None,
        saturation: Interval | None = None,
        hue: Interval | None = None,
        p: float = 1,
    ) -> Expr:
        """With probability ``p``, changes each of these by a random amount, in a random order.

        Each is a range ``(low, high)``, or how far to go on either side of no change. The first
        three are factors, and ``hue`` is a share of the colour circle, up to 0.5.
        """
        ranges = {
            "brightness": brightness,
            "contrast": contrast,
            "saturation": saturation,
            "hue": hue,
        }
        given = {name: value for name, value in ranges.items() if value is not None}
        return self._then("color_jitter", **given, p=p)

    @checks_arguments
    def gaussian_blur(self, kernel_size: Size, sigma: Interval = (0.1, 2.0), p: float = 1) -> Expr:
        """With probability ``p``, blurs by ``sigma`` pixels, or by a number from that range.

        ``kernel_size`` is one odd number, or ``(width, height)``.
        """
        return self._then("gaussian_blur", kernel_size=kernel_size, sigma=sigma, p=p)

    @checks_arguments
    def grayscale(self, num_output_channels: int = 1) -> Expr:
        """Keeps only the luma, in one channel or in three that are alike."""
        return self._then("grayscale", num_output_channels=num_output_channels)

    @checks_arguments
    def random_grayscale(self, p: float = 0.1) -> Expr:
        """With probability ``p``, replaces each colour with its luma."""
        return self._then("random_grayscale", p=p)

    @checks_arguments
    def random_solarize(self, threshold: float, p: float = 0.5) -> Expr:
        """With probability ``p``, inverts the levels from ``threshold``, such as 128, up to 255."""
        return self._then("random_solarize", threshold=threshold, p=p)

    @checks_arguments
    def random_erasing(
        self,
        p: float = 0.5,
        scale: tuple[float, float] = (0.02, 0.33),
        ratio: tuple[float, float] = (0.3, 3.3),
        value: float | Sequence[float] | Literal["random"] = 0,
        inplace: bool = False,
    ) -> Expr:
        """With probability ``p``, paints over a rectangle. It may come after ``normalize``.

        ``value`` is one number, one for each channel, or ``"random"`` for standard normal noise.
        ``inplace`` changes nothing.
        """
        return self._then("random_erasing", p=p, scale=scale, ratio=ratio, value=value)

    @checks_arguments
    def rand_augment(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = "nearest",
        fill: Size | None = None,
    ) -> Expr:
        """Makes ``num_ops`` changes of one magnitude, each picked from RandAugment's fourteen."""
        return self._then(
            "rand_augment",
            num_ops=num_ops,
            magnitude=magnitude,
            num_magnitude_bins=num_magnitude_bins,
            interpolation=interpolation,
            fill=0 if fill is None else fill,
        )

    @checks_arguments
    def trivial_augment_wide(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = "nearest",
        fill: Size | None = None,
    ) -> Expr:
        """Makes one of RandAugment's changes, with a random magnitude from a wider range."""
        return self._then(
            "trivial_augment_wide",
            num_magnitude_bins=num_magnitude_bins,
            interpolation=interpolation,
            fill=0 if fill is None else fill,
        )
