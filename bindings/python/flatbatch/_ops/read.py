"""Ops that get at what a field holds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from .._errors import checks_arguments
from .base import Ops

if TYPE_CHECKING:
    from .._expr import Expr


class ReadOps(Ops):
    __slots__ = ()

    @checks_arguments
    def decode_image(
        self,
        mode: Literal["rgb", "gray", "rgba", "raw"] = "rgb",
        exif: bool = False,
        draft: bool = False,
        *,
        max_pixels: int | None = 178_956_970,
        checkpoints: bool = True,
        dtype: Any = None,
    ) -> Expr:
        """Decodes JPEG, PNG, WebP, BMP, GIF, TIFF or PNM, told apart by content.

        Args:
            mode: ``"raw"`` keeps stored values, such as palette indices and 16-bit samples, and
                is always resized with nearest.
            exif: Turn the picture as its EXIF orientation says.
            draft: Let a JPEG that is then shrunk be decoded at 1/2, 1/4 or 1/8 size, giving up
                exact pixels.
            max_pixels: An image with more is a bad record. ``None`` lifts the limit.
            checkpoints: Keep JPEG checkpoints in the cache folder. They never change a pixel.
            dtype: ``"uint8"`` or ``"uint16"``, for ``"raw"``. By default, what the dataset's
                first images need.
        """
        return self._then(
            "decode_image",
            mode=mode,
            exif=exif,
            draft=draft,
            max_pixels=max_pixels,
            checkpoints=checkpoints,
            dtype=dtype,
        )

    def __getitem__(self, key: str) -> Expr:
        """One named part of a value."""
        return self._then("get", key=key)
