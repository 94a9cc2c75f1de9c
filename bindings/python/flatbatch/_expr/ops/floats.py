"""Ops that turn pixels into floats."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._errors import checks_arguments
from .base import Ops

if TYPE_CHECKING:
    from ..expr import Expr


class FloatOps(Ops):
    __slots__ = ()

    @checks_arguments
    def to_float(self, dtype: Any = "float32") -> Expr:
        """Divides by 255, giving float32, float16 or bfloat16."""
        return self._then("to_float", dtype=dtype)

    @checks_arguments
    def normalize(
        self, mean: float | Sequence[float], std: float | Sequence[float], dtype: Any = "float32"
    ) -> Expr:
        """Divides by 255, unless ``to_float`` has, and gives ``(x - mean) / std``.

        ``mean`` and ``std`` are on the scale of 0 to 1: one number, or one for each channel.
        """
        return self._then("normalize", mean=mean, std=std, dtype=dtype)
