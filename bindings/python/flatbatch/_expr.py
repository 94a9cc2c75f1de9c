"""Expressions: a field, and the ops that follow it. They only describe the work."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from ._errors import SpecError, UnknownOpError, checks_arguments, unknown
from ._json import plain

Size = int | Sequence[int]
Interpolation = Literal["bilinear", "bicubic", "nearest"]
PaddingMode = Literal["constant", "edge", "reflect", "symmetric"]
PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}


def field(name: str, *alternatives: str) -> Expr:
    """Starts an expression from the first of these fields that the records have."""
    names = (name, *alternatives)
    if not all(isinstance(each, str) for each in names):
        raise SpecError(f"a field's name is a string, not {names!r}.")
    return Expr(names, None, {})


class Expr:
    """How a column's values are made. Each op gives a new expression.

    An expression that is used twice is computed once for each sample, random draws included; two
    calls draw independently. Image ops have torchvision's arguments, defaults and pixels.
    """

    __module__ = "flatbatch"
    __slots__ = ("_fields", "_input", "_op")

    def __init__(self, fields: tuple[str, ...], before: Expr | None, op: dict[str, Any]) -> None:
        self._fields, self._input, self._op = fields, before, op

    def _then(self, op: str, **arguments: Any) -> Expr:
        arguments = plain(arguments, op)
        if isinstance(arguments.get("interpolation"), int):
            number = arguments["interpolation"]
            arguments["interpolation"] = PILLOW_FILTERS.get(number, f"Pillow's filter {number}")
        return Expr(self._fields, self, {"op": op, **arguments})

    def __repr__(self) -> str:
        if self._input is None:
            return f"field({', '.join(map(repr, self._fields))})"
        arguments = (f"{name}={value!r}" for name, value in self._op.items() if name != "op")
        return f"{self._input!r}.{self._op['op']}({', '.join(arguments)})"

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            ops = (op for op in vars(Expr) if not op.startswith("_"))
            raise UnknownOpError(unknown("op", name, ops))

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

    @checks_arguments
    def resize(
        self,
        size: Size,
        interpolation: Interpolation = "bilinear",
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> Expr:
        """Resizes to ``(height, width)``, or so that the shorter side is ``size``.

        ``max_size`` limits the longer side. As on Pillow images, ``antialias`` is always on.
        """
        return self._then("resize", size=size, interpolation=interpolation, max_size=max_size)

    @checks_arguments
    def center_crop(self, size: Size) -> Expr:
        """Cuts the middle, padding with black where the image is too small."""
        return self._then("center_crop", size=size)

    @checks_arguments
    def crop(self, top: int, left: int, height: int, width: int) -> Expr:
        """Cuts a fixed window, padding with black where it reaches outside."""
        return self._then("crop", top=top, left=left, height=height, width=width)

    @checks_arguments
    def pad(self, padding: Size, fill: Size = 0, padding_mode: PaddingMode = "constant") -> Expr:
        """Pads by one number, ``(across, down)`` or ``(left, top, right, bottom)``."""
        return self._then("pad", padding=padding, fill=fill, padding_mode=padding_mode)

    @checks_arguments
    def random_crop(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Size = 0,
        padding_mode: PaddingMode = "constant",
    ) -> Expr:
        """Cuts a window of a fixed size at a random place, after padding if asked."""
        return self._then(
            "random_crop",
            size=size,
            padding=padding,
            pad_if_needed=pad_if_needed,
            fill=fill,
            padding_mode=padding_mode,
        )

    @checks_arguments
    def random_resized_crop(
        self,
        size: Size,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> Expr:
        """Cuts a window with a random share of the area and aspect ratio, and resizes it.

        As on Pillow images, ``antialias`` is always on.
        """
        return self._then(
            "random_resized_crop", size=size, scale=scale, ratio=ratio, interpolation=interpolation
        )

    @checks_arguments
    def random_horizontal_flip(self, p: float = 0.5) -> Expr:
        """Swaps left and right, with probability ``p``."""
        return self._then("random_horizontal_flip", p=p)

    @checks_arguments
    def random_vertical_flip(self, p: float = 0.5) -> Expr:
        """Swaps top and bottom, with probability ``p``."""
        return self._then("random_vertical_flip", p=p)

    @checks_arguments
    def to_float(self, dtype: Any = "float32") -> Expr:
        """Divides by 255, giving float32, float16 or bfloat16."""
        return self._then("to_float", dtype=dtype)

    @checks_arguments
    def normalize(
        self, mean: float | Sequence[float], std: float | Sequence[float], dtype: Any = "float32"
    ) -> Expr:
        """Divides by 255, unless ``to_float`` has, and gives ``(x - mean) / std``."""
        return self._then("normalize", mean=mean, std=std, dtype=dtype)
