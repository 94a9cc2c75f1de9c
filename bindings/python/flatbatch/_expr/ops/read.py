"""Ops that read, decode and parse fields."""

from __future__ import annotations

import os
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Literal

from ..._errors import SpecError, checks_arguments
from ..._json import constant, dtype_name
from .base import Ops

if TYPE_CHECKING:
    from ..expr import Expr


class ReadOps(Ops):
    __slots__ = ()

    @checks_arguments
    def read_file(self, root: str | os.PathLike[str] | None = None, suffix: str = "") -> Expr:
        """The bytes of the file that a path, a URL or a whole number names.

        Args:
            root: The folder or URL that names start from. By default the dataset's own, such as
                that of its table, or the working folder if it has none.
            suffix: What is added to each name, such as ``".jpg"``.
        """
        folder = os.path.expanduser(root) if isinstance(root, (str, os.PathLike)) else root
        return self._then("read_file", root=folder, suffix=suffix)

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
        """Decodes JPEG, PNG, WebP, AVIF, BMP, GIF, TIFF or PNM, told apart by content.

        Args:
            mode: ``"raw"`` keeps stored values, such as palette indices and 16-bit samples, and
                is always resized with nearest.
            exif: Turn the picture as its EXIF orientation says.
            draft: Let a JPEG that is then shrunk be decoded at 1/2, 1/4 or 1/8 size, giving up
                exact pixels.
            max_pixels: An image with more is a bad record. ``None`` lifts the limit.
            checkpoints: Keep JPEG checkpoints in the cache folder. They never change a pixel.
            dtype: For ``"raw"``: any integer type, or float16, float32 or float64. By default,
                what the dataset's first images need.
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

    def decode_npy(self) -> Expr:
        """The array in a ``.npy`` file. It is ragged until ``cast`` gives it a shape."""
        return self._then("decode_npy")

    def parse_json(self) -> Expr:
        """Reads JSON, for ``["key"]`` and ``[0]`` to take values from.

        A value gets its type from the dataset's first records, unless ``cast`` follows it.
        """
        return self._then("parse_json")

    @checks_arguments
    def parse_list(self, dtype: Any) -> Expr:
        """The numbers in text such as ``"[1, 2]"``, ``"1,2"`` or ``"1 2"``, as a ragged array."""
        return self._then("parse_list", dtype=dtype_name(dtype))

    def __getitem__(self, key: str | int | slice | tuple[int | slice | EllipsisType, ...]) -> Expr:
        """One named part of a value, a value out of JSON, or a row or a slice of an array.

        Slices are NumPy's, as in ``[1:]`` and ``[-24:, 0]``. The batch's own axis does not count.
        """
        if not isinstance(key, (slice, tuple)):
            return self._then("get", key=key)
        first, *others = _slices(key if isinstance(key, tuple) else (key,))
        expr = self._then("slice", **first)
        for arguments in others:
            expr = expr._then("slice", **arguments)
        return expr

    @checks_arguments
    def random_choice(self, separator: str | None = None) -> Expr:
        """One item of a JSON list, such as of captions, or one row of an array.

        With ``separator``, it is one of the pieces of a text, such as its lines. An empty list
        gives a missing value.
        """
        return self._then("random_choice", separator=separator)

    @checks_arguments
    def fill_missing(self, value: Any) -> Expr:
        """Gives ``value`` where there is none: a number, text, bytes or an array."""
        return self._then("fill_missing", value=constant(value, "fill_missing"))


def _slices(keys: tuple[Any, ...]) -> list[dict[str, Any]]:
    """The arguments of a ``slice`` op for each axis that ``keys`` name, and of at least one."""
    ops, axis, is_from_end = [], 0, False
    for place, key in enumerate(keys):
        if key is ... and not is_from_end:
            is_from_end = True
            continue
        if isinstance(key, slice):
            given = {"start": key.start, "stop": key.stop, "step": key.step}
        elif hasattr(key, "__index__") and not isinstance(key, bool):
            given = {"index": key}
        else:
            raise SpecError(f"a slice takes whole numbers, ranges and one ..., not {key!r:.60}.")
        given["axis"] = place - len(keys) if is_from_end else axis
        ops.append({name: value for name, value in given.items() if value is not None})
        # An index drops its axis.
        axis += isinstance(key, slice)
    return ops or [{"axis": 0}]
