"""Ops on arrays of numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._errors import checks_arguments
from ..._json import constant, dtype_name
from .base import Ops

if TYPE_CHECKING:
    from ..expr import Expr


class ArrayOps(Ops):
    __slots__ = ()

    @checks_arguments
    def cast(self, dtype: Any, shape: int | Sequence[int] | None = None) -> Expr:
        """Converts to ``dtype``, as NumPy's ``astype`` does. What does not fit is an error.

        Bytes are read as little-endian values, text is parsed, and an image becomes an array of
        ``[C, H, W]``. A ``shape`` makes the column dense. It may hold one -1.
        """
        return self._then("cast", dtype=dtype_name(dtype), shape=shape)

    @checks_arguments
    def standardize(
        self, mean: float | Sequence[float], std: float | Sequence[float], dtype: Any = "float32"
    ) -> Expr:
        """``(x - mean) / std`` of a number or an array, such as features or a spectrogram.

        Each is one number, or one for each position along the last axis. For images, use
        ``normalize``.
        """
        return self._then("standardize", mean=mean, std=std, dtype=dtype_name(dtype))

    def shape(self) -> Expr:
        """The extents of an array, or an image's channels, height and width, as int64."""
        return self._then("shape")

    @checks_arguments
    def multi_hot(self, n: int) -> Expr:
        """``n`` float32 values: 1 at a label, or at each of a list of them, and 0 elsewhere."""
        return self._then("multi_hot", n=n)

    @checks_arguments
    def random_replace(self, value: Any, p: float) -> Expr:
        """With probability ``p``, gives ``value`` instead: a number, text, bytes or an array.

        One number fills the whole array or image.
        """
        return self._then("random_replace", value=constant(value, "random_replace"), p=p)
