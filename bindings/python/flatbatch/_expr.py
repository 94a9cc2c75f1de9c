"""Expressions: a field, and the ops that follow it. They only describe the work."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._errors import SpecError, UnknownOpError, unknown
from ._json import plain
from ._ops.floats import FloatOps
from ._ops.geometry import GeometryOps
from ._ops.read import ReadOps

PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}


def field(name: str, *alternatives: str) -> Expr:
    """Starts an expression from the first of these fields that each record has."""
    names = (name, *alternatives)
    if not all(isinstance(each, str) for each in names):
        raise SpecError(f"a field's name is a string, not {names!r}.")
    return Expr(names, None, {})


class Expr(
    ReadOps,
    GeometryOps,
    FloatOps,
):
    """How a column's values are made. Each op gives a new expression.

    An expression that is used twice is computed once for each sample, random draws included; two
    calls draw independently. Image ops have torchvision's arguments, defaults and pixels.
    """

    __module__ = "flatbatch"
    __slots__ = ("_fields", "_input", "_op")
    # Without this, Python would iterate for ever through ``__getitem__``.
    __iter__ = None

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
            ops = (op for op in dir(Expr) if not op.startswith("_"))
            raise UnknownOpError(unknown("op", name, ops))
