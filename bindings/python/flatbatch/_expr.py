"""Expressions: a field, and the ops that follow it. They only describe the work."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ._errors import SpecError, UnknownOpError, checks_arguments, unknown
from ._json import plain
from ._ops.array import ArrayOps
from ._ops.audio import AudioOps
from ._ops.code import CodeOps
from ._ops.colour import ColourOps
from ._ops.floats import FloatOps
from ._ops.geometry import GeometryOps
from ._ops.masks import MaskOps
from ._ops.read import ReadOps
from ._ops.text import TextOps
from ._repr import written

PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}


def field(name: str, *alternatives: str) -> Expr:
    """Starts an expression from the first of these fields that each record has."""
    names = (name, *alternatives)
    if not all(isinstance(each, str) for each in names):
        raise SpecError(f"a field's name is a string, not {names!r}.")
    return Expr({"field": names[0] if len(names) == 1 else names})


def expression(given: Expr | str, taker: str) -> Expr:
    """``given``, where a string stands for the field of that name."""
    if not isinstance(given, (Expr, str)):
        raise SpecError(f"{taker} takes expressions or fields' names, not {given!r:.80}.")
    return field(given) if isinstance(given, str) else given


def inputs(exprs: Iterable[Expr | str], taker: str) -> Expr:
    """Starts an expression from several others. The next op gets them as parts, in order."""
    return Expr({"inputs": [expression(each, taker) for each in exprs]})


def stack(exprs: Iterable[Expr | str]) -> Expr:
    """Views from different chains, as a column of ``[n, B, ...]``. Later ops apply to each."""
    if isinstance(exprs, str) or not isinstance(exprs, Iterable):
        raise SpecError(f"stack takes a list of expressions, not {exprs!r:.80}.")
    return Expr({"stack": [expression(each, "stack") for each in exprs]})


@checks_arguments
def block_mask(
    grid: int | Sequence[int],
    views: int = 2,
    ratio: Sequence[float] = (0.1, 0.5),
    p: float = 0.5,
) -> Expr:
    """iBOT's patch masks, drawn a batch at a time, for ``views`` grids of patches a sample.

    The share ``p`` of them is masked, in blocks, at evenly spaced ratios. ``["masks"]`` is bool
    ``[views * B, patches]``, ``["indices"]`` has the flat places of the masked patches, and
    ``["weights"]`` has 1 over the number in its mask for each of those.
    """
    arguments = {"grid": grid, "views": views, "ratio": ratio, "p": p}
    return Expr({"block_mask": plain(arguments, "block_mask")})


class Expr(
    ReadOps,
    GeometryOps,
    ColourOps,
    FloatOps,
    MaskOps,
    AudioOps,
    TextOps,
    ArrayOps,
    CodeOps,
):
    """How a column's values are made. Each op gives a new expression.

    An expression that is used twice is computed once for each sample, random draws included; two
    calls draw independently. Image ops have torchvision's arguments, defaults and pixels.
    """

    __module__ = "flatbatch"
    __slots__ = ("_input", "_op")
    # Without this, Python would iterate for ever through ``__getitem__``.
    __iter__ = None

    def __init__(self, op: dict[str, Any], before: Expr | None = None) -> None:
        # With nothing before it, ``op`` is the start of a spec's entry.
        self._op, self._input = op, before

    def _sources(self) -> Iterator[Expr]:
        """The expressions that this one is made from."""
        for given in (self._input, *self._op.values()):
            listed = given if isinstance(given, list) else [given]
            yield from (each for each in listed if isinstance(each, Expr))

    def _then(self, op: str, **arguments: Any) -> Expr:
        arguments = plain(arguments, op)
        if isinstance(arguments.get("interpolation"), int):
            number = arguments["interpolation"]
            arguments["interpolation"] = PILLOW_FILTERS.get(number, f"Pillow's filter {number}")
        return Expr({"op": op, **arguments}, self)

    @checks_arguments
    def follow(self, expr: Expr, mask: bool = False) -> Expr:
        """Repeats the geometry that ``expr`` drew, and none of its other ops.

        It moves a second image with the same filter, a mask (``mode="raw"``, or any with
        ``mask=True``) without blending, float ``[n, 4]`` boxes as xyxy, or a second clip or array.
        """
        leader = expression(expr, "follow")
        return Expr({"op": "follow", "expr": leader, "mask": bool(mask)}, self)

    def __repr__(self) -> str:
        return written(self)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            ops = (op for op in dir(Expr) if not op.startswith("_"))
            raise UnknownOpError(unknown("op", name, ops))
