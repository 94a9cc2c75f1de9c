"""Notices a user's code that draws from a random generator which it made before the fork.

Every worker has a copy of that in the same state, so all of them, in every pass, draw the same.
"""

import functools
import itertools
import pickle
import random
import sys
import types
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

# The search is a sample: so many objects in all, and members of each.
MAX_OBJECTS, MAX_MEMBERS = 1000, 40
LEAVES = str, bytes, int, float, type(None), type, types.ModuleType, np.ndarray


class OwnGenerators:
    """The generators that ``root`` leads to, by their names, and their states now."""

    def __init__(self, root: Any) -> None:
        self._found = [(name, each, _state(each)) for name, each in _search(root)]

    def forget_changed(self) -> None:
        self._found = [entry for entry in self._found if _state(entry[1]) == entry[2]]

    def first_changed(self) -> str:
        return next((name for name, each, state in self._found if _state(each) != state), "")


def _search(root: Any) -> Iterator[tuple[str, Any]]:
    kinds: tuple[type, ...] = random.Random, np.random.RandomState, np.random.Generator
    seeded = [vars(random)["_inst"], vars(np.random.mtrand)["_rand"]]
    if torch := sys.modules.get("torch"):
        kinds, seeded = (*kinds, torch.Generator), [*seeded, torch.default_generator]
    waiting, seen = deque([("", root)]), set(map(id, seeded))
    while waiting and len(seen) < MAX_OBJECTS:
        name, value = waiting.popleft()
        if issubclass(type(value), LEAVES) or id(value) in seen:
            continue
        seen.add(id(value))
        if issubclass(type(value), kinds):
            yield name or type(value).__name__, value
        else:
            with suppress(Exception):
                waiting += itertools.islice(_members(name, value), MAX_MEMBERS)


def _members(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    kind = type(value)
    if kind in (list, tuple) or issubclass(kind, dict):
        yield from (
            (name, each) for each in (value if kind in (list, tuple) else dict.values(value))
        )
    elif kind is functools.partial:
        yield from ((name, each) for each in (value.func, value.args, value.keywords))
    elif kind is types.MethodType:
        yield from ((name, value.__self__), (name, value.__func__))
    elif kind is types.FunctionType:
        code, module = value.__code__, value.__globals__
        yield name, value.__defaults__
        yield from ((each, module[each]) for each in code.co_names if each in module)
        cells = zip(code.co_freevars, value.__closure__ or (), strict=True)
        yield from ((each, cell.cell_contents) for each, cell in cells)
    else:
        yield from ((name, vars(kind).get(each)) for each in ("__getitem__", "__call__", "forward"))
        members = object.__getattribute__(value, "__dict__").items()
        yield from ((f"{kind.__name__}.{each}", member) for each, member in members)


def _state(generator: Any) -> bytes:
    with suppress(Exception):
        if hasattr(generator, "manual_seed"):
            return bytes(generator.get_state().numpy())
        return pickle.dumps(generator)
    return b""
