"""Resizes that keep the aspect ratio and work out the size for each image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from ..._errors import SpecError, checks_arguments
from .base import Ops, check_antialias
from .geometry import ResizeFilter, Size

if TYPE_CHECKING:
    from ..expr import Expr

# The least and the greatest side of kohya's buckets, unless it is given others.
BUCKET_SIDES = (256, 1024)


@checks_arguments
def aspect_buckets(
    resolution: int = 1024, step: int = 64, min_size: int | None = None, max_size: int | None = None
) -> list[tuple[int, int]]:
    """kohya's buckets, each ``(height, width)``, for ``resize_to_bucket``.

    They have up to ``resolution`` squared pixels, and sides that are multiples of ``step``. The
    sides go from ``min_size`` to ``max_size``: by default from 256 to 1024, or from half to twice a
    resolution outside that range. For SDXL's own sizes, pass ``max_size=2048``.
    """
    for given in (resolution, step, min_size, max_size):
        if not isinstance(given, int | None):
            raise SpecError(f"aspect_buckets takes whole numbers, not {given!r:.60}.")
    least, most = BUCKET_SIDES
    if not least <= resolution <= most:
        least, most = resolution // 2, resolution * 2
    least = max(least, step) if min_size is None else min_size
    most = most if max_size is None else max_size
    if not 1 <= step <= least <= resolution <= most:
        raise SpecError(
            "aspect_buckets: step, min_size, resolution and max_size must rise in that order from "
            f"1, but are {step}, {least}, {resolution} and {most}."
        )
    least, most = least // step * step, -(-most // step) * step
    sizes = {(resolution // step * step, resolution // step * step)}
    for width in range(least, most + 1, step):
        height = min(most, resolution**2 // width // step * step)
        if height >= least:
            sizes |= {(height, width), (width, height)}
    return sorted(sizes, key=lambda size: size[::-1])


class ScaleOps(Ops):
    __slots__ = ()

    @checks_arguments
    def random_resize(
        self,
        min_size: int,
        max_size: int,
        interpolation: ResizeFilter = "bilinear",
        antialias: bool | None = True,
    ) -> Expr:
        """Resizes so that the shorter side is from ``min_size`` up to, but not, ``max_size``.

        As on Pillow images, ``antialias`` is always on.
        """
        check_antialias(antialias)
        return self._then(
            "random_resize", min_size=min_size, max_size=max_size, interpolation=interpolation
        )

    @checks_arguments
    def random_shortest_size(
        self,
        min_size: Size,
        max_size: int | None = None,
        interpolation: ResizeFilter = "bilinear",
        antialias: bool | None = True,
    ) -> Expr:
        """Gives the shorter side one of the lengths ``min_size``. ``max_size`` limits the other.

        As on Pillow images, ``antialias`` is always on.
        """
        check_antialias(antialias)
        return self._then(
            "random_shortest_size",
            min_size=list(min_size) if isinstance(min_size, range) else min_size,
            max_size=max_size,
            interpolation=interpolation,
        )

    @checks_arguments
    def scale_jitter(
        self,
        target_size: Size,
        scale_range: Sequence[float] = (0.1, 2.0),
        interpolation: ResizeFilter = "bilinear",
        antialias: bool | None = True,
    ) -> Expr:
        """Fits the image into ``target_size``, and then scales it by a factor from ``scale_range``.

        As in torchvision, and unlike every other size, the pair is ``(width, height)``.
        As on Pillow images, ``antialias`` is always on.
        """
        check_antialias(antialias)
        return self._then(
            "scale_jitter",
            target_size=target_size,
            scale_range=scale_range,
            interpolation=interpolation,
        )

    @checks_arguments
    def letterbox(
        self, size: Size, fill: Size = 114, interpolation: ResizeFilter = "bilinear"
    ) -> Expr:
        """Fits the whole image into ``size``, and pads both sides evenly, as YOLO does."""
        return self._then("letterbox", size=size, fill=fill, interpolation=interpolation)

    @checks_arguments
    def resize_to_bucket(
        self,
        sizes: Sequence[Sequence[int]],
        crop: Literal["center", "random"] = "center",
        interpolation: ResizeFilter = "lanczos",
    ) -> Expr:
        """Scales to cover the ``(height, width)`` of nearest aspect ratio, and cuts the rest."""
        return self._then("resize_to_bucket", sizes=sizes, crop=crop, interpolation=interpolation)
