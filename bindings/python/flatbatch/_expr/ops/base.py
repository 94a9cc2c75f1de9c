"""The base of the classes that ``Expr`` inherits its ops from."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..expr import Expr


class Ops:
    __slots__ = ()

    def _then(self, op: str, **arguments: Any) -> Expr:
        """This expression, and then the op that the spec calls ``op``."""
        raise NotImplementedError

    def _then_with(self, op: str, exprs: dict[str, Any], **arguments: Any) -> Expr:
        """The same, where the arguments in ``exprs`` may be expressions. ``None`` is left out."""
        raise NotImplementedError

    def _paired_with(self, other: Expr | str, caller: str) -> Expr:
        """This expression and ``other``, as the two inputs of an op."""
        raise NotImplementedError


def check_antialias(antialias: bool | None) -> None:
    """Warns of ``antialias=False``, as torchvision does for a Pillow image."""
    if antialias is not None and not antialias:
        warnings.warn(
            "antialias=False has no effect: a resize is always antialiased, as Pillow's is.",
            stacklevel=4,
        )
