"""Ops that turn pixels into floats."""

from __future__ import annotations

import warnings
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
        normalized = self._then("normalize", mean=mean, std=std, dtype=dtype)
        if _is_on_the_scale_of_bytes(normalized):
            warnings.warn(
                f"normalize takes a mean and a std on the scale of 0 to 1, and {mean} seems to be "
                "on that of 0 to 255.\nDivide both by 255.",
                stacklevel=3,
            )
        return normalized


def _is_on_the_scale_of_bytes(normalized: Expr) -> bool:
    """A raw image or an array may hold floats of any size, so only decoded pixels count."""
    mean = normalized._op["mean"]
    means = mean if isinstance(mean, (list, tuple)) else [mean]
    step: Expr | None = normalized
    while step is not None and step._op.get("op") not in ("decode_image", "map"):
        step = step._input
    if step is None or step._op["op"] == "map" or step._op.get("mode") == "raw":
        return False
    return any(isinstance(each, (int, float)) and each > 2 for each in means)
