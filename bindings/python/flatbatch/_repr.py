"""Calls and values as text for a ``repr``, with long ones abridged."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any

MAX_ITEMS = 6
MAX_TEXT = 80


def call_text(name: str, function: Callable[..., Any], arguments: Mapping[str, Any]) -> str:
    """A call without the arguments that equal their defaults. Required ones go unnamed."""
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
        return f"{{{join_abridged(pairs, len(value))}}}"
    if isinstance(value, list):
        return f"[{join_abridged(map(abridged, value), len(value))}]"
    if type(value) is str and len(value) > MAX_TEXT:
        return repr(f"{value[: MAX_TEXT // 2]}...{value[-MAX_TEXT // 2 :]}")
    return repr(value)


def join_abridged(words: Iterable[str], count: int, most: int = MAX_ITEMS) -> str:
    """Joins ``count`` words with commas. Beyond ``most``, only the first few and a count."""
    shown = count if count <= most else most // 2
    rest = [f"... {count - shown:,} more"] if shown < count else []
    return ", ".join([*islice(words, shown), *rest])
