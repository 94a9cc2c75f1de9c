"""Expressions written out as the Python that makes them, with long arguments abridged."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._expr import Expr

MOST_ITEMS = 6
LONGEST_TEXT = 80


def written(expr: Expr) -> str:
    from ._expr import Expr, block_mask

    before, arguments = expr._input, dict(expr._op)
    if before is None:
        ((start, given),) = arguments.items()
        if start == "block_mask":
            return _call(start, block_mask, given)
        listed = given if isinstance(given, tuple) else [given]
        return f"{start}({', '.join(map(repr, listed))})"
    op = arguments.pop("op")
    if op == "get":
        return f"{before!r}[{arguments['key']!r}]"
    if op == "map":
        first, *others = before._op["inputs"]
        return f"{first!r}.map({', '.join(map(repr, [arguments['fn'], *others]))})"
    return f"{before!r}.{_call(op, getattr(Expr, op), arguments)}"


def _call(name: str, function: Callable[..., Any], arguments: Mapping[str, Any]) -> str:
    """A call without the arguments that are as their defaults. Required ones go unnamed."""
    parameters, words = inspect.signature(function).parameters, []
    for key, value in arguments.items():
        default = parameters[key].default if key in parameters else None
        if default is inspect.Parameter.empty:
            words.append(abridged(value))
        elif value != (list(default) if isinstance(default, tuple) else default):
            words.append(f"{key}={abridged(value)}")
    return f"{name}({', '.join(words)})"


def abridged(value: Any) -> str:
    """``repr``, but with only the start of a long string, list or dict."""
    if isinstance(value, dict):
        pairs = (f"{abridged(key)}: {abridged(item)}" for key, item in value.items())
        return f"{{{first_of(pairs, len(value))}}}"
    if isinstance(value, list):
        return f"[{first_of(map(abridged, value), len(value))}]"
    if type(value) is str and len(value) > LONGEST_TEXT:
        return repr(f"{value[: LONGEST_TEXT // 2]}...{value[-LONGEST_TEXT // 2 :]}")
    return repr(value)


def first_of(words: Iterable[str], count: int, most: int = MOST_ITEMS) -> str:
    """Some of ``count`` words, with commas, and how many are left out."""
    shown = count if count <= most else most // 2
    rest = [f"... {count - shown:,} more"] if shown < count else []
    return ", ".join([*islice(words, shown), *rest])
