"""What names the stored results of a ``map`` that has a ``key``."""

import functools
import hashlib
import pathlib
import types
from contextlib import suppress
from typing import Any

PLAIN = type(None), bool, int, float, complex, str, bytes, pathlib.PurePath
# How far into a function's settings, and into theirs, it looks.
MAX_DEPTH = 6


def version_of(fn: Any, key: str) -> str:
    """A hash of ``key``, and of what tells ``fn`` from other functions with the same key.

    That is its code, and the plain values that it was made with. Many will have the key "v1".
    """
    return hashlib.sha256(repr((key, _describe(fn, MAX_DEPTH))).encode()).hexdigest()


def _describe(value: Any, depth: int) -> Any:
    def each(*values: Any) -> list[Any]:
        return [_describe(one, depth - 1) for one in values]

    if isinstance(value, PLAIN):
        return value
    if depth == 0:
        return None
    if isinstance(value, (tuple, frozenset)):
        return each(*value) if isinstance(value, tuple) else sorted(map(repr, each(*value)))
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, each(*value.co_consts)
    if isinstance(value, functools.partial):
        return each(value.func, value.args, *sorted(value.keywords.items()))
    if isinstance(value, types.MethodType):
        return each(value.__func__, value.__self__)
    if isinstance(value, types.FunctionType):
        captured = []
        for cell in value.__closure__ or ():
            with suppress(ValueError):
                captured.append(cell.cell_contents)
        keywords = sorted((value.__kwdefaults__ or {}).items())
        return each(value.__code__, value.__defaults__, *keywords, *captured)
    if isinstance(value, (type, types.ModuleType)):
        return value.__name__
    members = getattr(value, "__dict__", {})
    public = sorted(item for item in members.items() if not item[0].startswith("_"))
    call = getattr(type(value), "forward", None) or getattr(type(value), "__call__", None)  # noqa: B004
    code = call.__code__ if isinstance(call, types.FunctionType) else None
    # A built-in function has only its name.
    return type(value).__qualname__, each(getattr(value, "__name__", None), code, *public)
