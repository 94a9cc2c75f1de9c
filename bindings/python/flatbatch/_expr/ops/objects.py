"""Ops on an image's objects, and on their boxes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from ..._errors import checks_arguments
from .base import Ops

if TYPE_CHECKING:
    from ..expr import Expr

Coordinates = Literal["xyxy", "xywh", "cxcywh"]


class ObjectOps(Ops):
    __slots__ = ()

    @checks_arguments
    def sanitize(self, min_size: float = 1, min_area: float = 1, drop: str | None = None) -> Expr:
        """Drops the objects whose boxes are too small, from all the parts of ``fb.objects``.

        A box is kept if its width and height reach ``min_size``, and its area ``min_area``.
        ``drop`` names a part, such as ``"iscrowd"``, that also drops an object unless it is 0.
        """
        return self._then("sanitize", min_size=min_size, min_area=min_area, drop=drop)

    @checks_arguments
    def box_format(
        self, format: Coordinates, normalize: bool = False, source: Coordinates = "xyxy"
    ) -> Expr:
        """Converts boxes from the coordinates ``source`` to ``format``.

        ``normalize`` divides them by the width and the height of the image that they followed.
        """
        return self._then("box_format", format=format, normalize=normalize, source=source)
