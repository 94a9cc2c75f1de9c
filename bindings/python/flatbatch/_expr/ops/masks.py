"""Ops for views, masks and padding."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ..._errors import checks_arguments
from ..._json import dtype_name
from .base import Ops

if TYPE_CHECKING:
    from ..expr import Expr


class MaskOps(Ops):
    __slots__ = ()

    @checks_arguments
    def views(self, n: int) -> Expr:
        """Runs the ops after it ``n`` times, each with its own draws, giving ``[n, B, ...]``."""
        return self._then("views", n=n)

    @checks_arguments
    def instance_masks(
        self,
        instance_channel: int = 0,
        class_channel: int | None = None,
        ignore_index: int | None = None,
        reduce_labels: bool = False,
        dtype: Any = "float32",
    ) -> Expr:
        """Splits an image of ids into ``["masks"]`` and ``["labels"]``, as MaskFormer takes them.

        There is one ``[H, W]`` mask for each id but ``ignore_index``, in ascending order. Its label
        is its value in ``class_channel``, or else its id. ``reduce_labels`` leaves out id 0, and
        takes 1 from the other ids and the labels.
        """
        return self._then(
            "instance_masks",
            instance_channel=instance_channel,
            class_channel=class_channel,
            ignore_index=ignore_index,
            reduce_labels=reduce_labels,
            dtype=dtype_name(dtype),
        )

    def pixel_mask(self) -> Expr:
        """Int64 ones, ``[H, W]`` like the image. Padded like it, they mark its real pixels."""
        return self._then("pixel_mask")

    @checks_arguments
    def pad_to(
        self,
        length: int | None = None,
        value: float | None = None,
        axis: int = -1,
        multiple_of: int | None = None,
    ) -> Expr:
        """Pads the end of an axis with ``value``, to ``length`` or else to the batch's longest.

        A longer value is a bad record. Calls on two axes combine. An image is ``[C, H, W]``.
        ``value`` is 0 by default. ``multiple_of`` rounds the length up, and after
        ``tokenize(padding="longest")`` pads with the tokenizer's id and on its side.
        """
        number = value.item() if value is not None and hasattr(value, "item") else value
        is_nonfinite = isinstance(number, float) and not math.isfinite(number)
        given = str(number) if is_nonfinite else number
        return self._then("pad_to", length=length, value=given, axis=axis, multiple_of=multiple_of)
