"""The samplers and the batchers. They only describe an order, which the library computes."""

from __future__ import annotations

from collections.abc import Mapping, Set
from ctypes import byref
from typing import Any, ClassVar

import numpy as np

from .._dataset.dataset import Dataset
from .._errors import SpecError, checks_arguments
from .._expr.expr import Expr, as_expr
from .._json import as_json
from .._native import lib
from .._native.packing import Packed, as_array, refuse_masked
from .._pipeline.spec import Beside


class Native:
    """A sampler or a batcher of the library's own."""

    _kind: ClassVar[str]

    def __init__(self, **arguments: Any) -> None:
        self._arguments = arguments

    def _entry(self) -> dict[str, Any]:
        """What a spec has for it. Its key is an expression, or an array beside the spec."""
        name, entry = type(self).__name__, {"kind": self._kind}
        for argument, given in self._arguments.items():
            convert = _key if argument in ("key", "weights", "expr") else as_json
            entry[argument] = convert(given, f"{name}: {argument}")
        return entry

    def __repr__(self) -> str:
        arguments = (f"{name}={given!r:.60}" for name, given in self._arguments.items())
        return f"{type(self).__name__}({', '.join(arguments)})"


class NativeSampler(Native):
    """Chooses which records an epoch draws. It shuffles, with no need of ``shuffle=True``."""


class NativeBatcher(Native):
    """Chooses which of an epoch's records share a batch."""


class WeightedSampler(NativeSampler):
    """Draws records with replacement, afresh each epoch, in proportion to their weights.

    Args:
        weights: A field's name, an expression that draws nothing, or an array with a number for
            each record. It is read when the loader is made.
    """

    __module__, _kind = "flatbatch", "weighted"

    @checks_arguments
    def __init__(self, weights: Any) -> None:
        super().__init__(weights=weights)


class BalancedSampler(NativeSampler):
    """Draws a class, and then one of its records, with replacement.

    Args:
        key: Each record's class, a whole number or text: a field's name, an expression that draws
            nothing, or an array.
        power: A class's chance goes with its size to this power. At 0 all classes are as likely,
            and at 1 all records are.
    """

    __module__, _kind = "flatbatch", "balanced"

    @checks_arguments
    def __init__(self, key: Any, power: float = 0.0) -> None:
        super().__init__(key=key, power=power)


class GroupSampler(NativeSampler):
    """Runs of ``k`` different records of one class, with no class twice in a batch.

    Args:
        key: Each record's class, as for ``BalancedSampler``. All classes are as likely.
        k: The records in a run. ``batch_size`` must be a multiple of it.
    """

    __module__, _kind = "flatbatch", "group"

    @checks_arguments
    def __init__(self, key: Any, k: int) -> None:
        super().__init__(key=key, k=k)


class RepeatSampler(NativeSampler):
    """Each record ``n`` times running, with other random draws, in an epoch of the usual length.

    The shuffle carries on from one epoch to the next, so ``n`` epochs see every record.
    """

    __module__, _kind = "flatbatch", "repeat"

    @checks_arguments
    def __init__(self, n: int) -> None:
        super().__init__(n=n)


class LengthBatcher(NativeBatcher):
    """Puts rows of like length in one batch, so that little is wasted on padding.

    Args:
        key: A field's name or an expression that draws nothing, which gives a number, or an array
            whose last axis is its length. Or an array with each record's length.
        max_total: A batch takes as many rows, up to ``batch_size``, as keep their number times the
            longest within this. A record that is too long alone is a batch alone.
    """

    __module__, _kind = "flatbatch", "length"

    @checks_arguments
    def __init__(self, key: Any, max_total: float | None = None) -> None:
        super().__init__(key=key, max_total=max_total)


class ShapeBatcher(NativeBatcher):
    """Puts rows in one batch that agree in the shape of ``expr``, such as an aspect bucket.

    A column that is ``expr``, is made from it, or follows it, is a dense tensor whose shape varies
    from batch to batch. ``expr`` may draw random numbers, but not its shape.
    """

    __module__, _kind = "flatbatch", "shape"

    @checks_arguments
    def __init__(self, expr: Expr | str) -> None:
        super().__init__(expr=as_expr(expr, "ShapeBatcher"))


def _key(given: Any, name: str) -> Any:
    if isinstance(given, (str, Expr)):
        return as_expr(given, name)
    if isinstance(given, (Mapping, Set)):
        raise SpecError(
            f"{name} is a {type(given).__name__}, whose items are not in the dataset's order.\n"
            "Give a list with a value for each record, such as [weight[c] for c in labels]."
        )
    refuse_masked(given, name)
    try:
        array = as_array(given if hasattr(given, "__array__") else list(given))
        if array.dtype.kind in "OUST" and name.startswith(("Balanced", "Group")):
            array = np.unique(array, return_inverse=True)[1]
    except (TypeError, ValueError):
        array = np.zeros(())
    if array.ndim != 1 or array.dtype.kind not in "biufV":
        raise SpecError(
            f"{name} is {given!r:.60}, not a field's name, an expression, or an array with a "
            "number for each record."
        )
    # A plain array is not copied.
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    packed = Packed(name, lib.DENSE, array)
    data = Dataset(lib.dataset_borrow, byref(packed.column.values))
    data._key = array
    return Beside(data, field="value")
