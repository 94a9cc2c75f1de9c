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
    def random_photometric_distort(
        self,
        brightness: tuple[float, float] = (0.875, 1.125),
        contrast: tuple[float, float] = (0.5, 1.5),
        saturation: tuple[float, float] = (0.5, 1.5),
        hue: tuple[float, float] = (-0.05, 0.05),
        p: float = 0.5,
    ) -> Expr:
        """SSD's distortion: changes each of these, and shuffles the channels, each by chance ``p``.

        The first three are ranges of factors, and ``hue`` is one of shares of the colour circle.
        """
        return self._then(
            "random_photometric_distort",
            brightness=brightness,
            contrast=contrast,
            saturation=saturation,
            hue=hue,
            p=p,
        )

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
    def random_invert(self, p: float = 0.5) -> Expr:
        """With probability ``p``, replaces each level ``x`` with ``255 - x``."""
        return self._then("random_invert", p=p)

    @checks_arguments
    def random_posterize(self, bits: int, p: float = 0.5) -> Expr:
        """With probability ``p``, keeps only the upper ``bits`` of each level, from 0 to 8."""
        return self._then("random_posterize", bits=bits, p=p)

    @checks_arguments
    def random_autocontrast(self, p: float = 0.5) -> Expr:
        """With probability ``p``, stretches each channel's levels from black to white."""
        return self._then("random_autocontrast", p=p)

    @checks_arguments
    def random_equalize(self, p: float = 0.5) -> Expr:
        """With probability ``p``, flattens each channel's histogram."""
        return self._then("random_equalize", p=p)

    @checks_arguments
    def random_adjust_sharpness(self, sharpness_factor: float, p: float = 0.5) -> Expr:
        """With probability ``p``, sharpens: a factor of 0 blurs, 1 does nothing and 2 sharpens."""
        return self._then("random_adjust_sharpness", sharpness_factor=sharpness_factor, p=p)

    @checks_arguments
    def random_erasing(
        self,
        p: float = 0.5,
        scale: tuple[float, float] = (0.02, 0.33),
        ratio: tuple[float, float] = (0.3, 3.3),
        value: float | Sequence[float] | Literal["random"] = 0,
        inplace: bool = False,
        *,
        max_count: int = 1,
        per_pixel: bool = True,
    ) -> Expr:
        """With probability ``p``, paints over a rectangle. It may come after ``normalize``.

        ``value`` is one number, one for each channel, or ``"random"`` for standard normal noise.
        ``inplace`` changes nothing.

        The last two are timm's. There are from 1 to ``max_count`` rectangles, which share the area.
        Without ``per_pixel``, ``"random"`` draws one colour for each.
        """
        # Their defaults are left out, so that the spec is one that earlier versions read.
        timm: dict[str, int] = {} if max_count == 1 else {"max_count": max_count}
        if per_pixel is not True:
            timm["per_pixel"] = per_pixel
        return self._then("random_erasing", p=p, scale=scale, ratio=ratio, value=value, **timm)

    @checks_arguments
    def rand_augment(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = "nearest",
        fill: Size | None = None,
        *,
        v1: bool = False,
    ) -> Expr:
        """Makes ``num_ops`` changes of one magnitude, each picked from RandAugment's fourteen.

        ``v1`` solarizes as torchvision's first interface does: at some magnitudes, a level lower.
        """
        return self._then(
            "rand_augment",
            num_ops=num_ops,
            magnitude=magnitude,
            num_magnitude_bins=num_magnitude_bins,
            interpolation=interpolation,
            fill=0 if fill is None else fill,
            **_version(v1),
        )

    @checks_arguments
    def trivial_augment_wide(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = "nearest",
        fill: Size | None = None,
        *,
        v1: bool = False,
    ) -> Expr:
        """Makes one of RandAugment's changes, with a random magnitude from a wider range."""
        return self._then(
            "trivial_augment_wide",
            num_magnitude_bins=num_magnitude_bins,
            interpolation=interpolation,
            fill=0 if fill is None else fill,
            **_version(v1),
        )

    @checks_arguments
    def auto_augment(
        self,
        policy: Literal["imagenet", "cifar10", "svhn"] = "imagenet",
        interpolation: Interpolation = "nearest",
        fill: Size | None = None,
        *,
        v1: bool = False,
    ) -> Expr:
        """Picks one of the policy's 25 pairs of changes, and makes each by its own chance."""
        return self._then(
            "auto_augment",
            policy=policy,
            interpolation=interpolation,
            fill=0 if fill is None else fill,
            **_version(v1),
        )

    @checks_arguments
    def timm_rand_augment(
        self,
        config_str: str = "rand-m9-mstd0.5-inc1",
        interpolation: Interpolation | Literal["random"] = "random",
        fill: Size = 128,
    ) -> Expr:
        """timm's RandAugment, from the string that its ``--aa`` takes.

        With ``"random"``, each warp is bilinear or bicubic. timm's training script fills with the
        mean colour, which is ``(124, 116, 104)`` for ImageNet.
        """
        return self._then(
            "timm_rand_augment", config_str=config_str, interpolation=interpolation, fill=fill
        )


def _version(v1: bool) -> dict[str, bool]:
    """The default is left out, so that the spec is one that earlier versions read."""
    return {} if v1 is False else {"v1": v1}
